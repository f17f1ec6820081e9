"""Runs a command under a supervisor process and collects its output, for every backend."""

import asyncio
import contextlib
import os
import selectors
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future

from skillyard.core.errors import NotStarted, SkillyardError
from skillyard.sandbox.launch import Launch
from skillyard.sandbox.policy import Outcome, Policy, Stream

PATIENCE_S = 20
"""How long the supervisor may stay silent once it should have ended the command."""
_PIPE_BYTES = 1 << 20
"""The most that a pipe holds."""


async def run_supervised(argv: Sequence[str], policy: Policy, launch: Launch) -> Outcome:
    plan = launch.plan(argv, policy)
    _refuse_links(policy)
    with contextlib.closing(_Supervisor(launch, plan, policy)) as supervisor:
        outcome = asyncio.wrap_future(supervisor.outcome)
        try:
            return await asyncio.shield(outcome)
        except asyncio.CancelledError:
            supervisor.stop()
            await asyncio.gather(outcome, return_exceptions=True)
            raise


def _refuse_links(policy: Policy) -> None:
    """Refuse a folder that an earlier command swapped for a link, which would expose its target."""
    for path in (*policy.readable, *policy.writable, policy.tmp):
        if os.path.realpath(path) != str(path):
            raise NotStarted(
                "sandbox_failed",
                f"The sandbox was to be given '{path.name}', but its path leads through a link.",
                "Give the folder by its real path, or remove the link.",
            )


class _Supervisor:
    """Our side of one supervisor process.

    It has a thread to itself, which needs nothing of the event loop and lives exactly as long as
    the process: bubblewrap's `--die-with-parent` fires when the *thread* that started it exits.
    """

    def __init__(self, launch: Launch, plan: bytes, policy: Policy) -> None:
        self.outcome: Future[Outcome] = Future()
        self.outcome.set_running_or_notify_cancel()
        self._policy = policy
        self._started = time.monotonic()
        self._printed_too_much = False
        self._has_plan = False
        """Until the supervisor has read its plan, the command cannot have started."""
        self._give_up_at = self._started + policy.timeout_s + PATIENCE_S
        self._channel, self._far_end = socket.socketpair()
        self._channel.settimeout(PATIENCE_S)
        self._thread = threading.Thread(target=self._run, args=(launch, plan), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """End the command by closing the channel, just as our own death would."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + PATIENCE_S)
        with contextlib.suppress(OSError):  # macOS objects if the far end has closed.
            self._channel.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """End the command and wait for that. This blocks only a task that was cancelled twice."""
        self.stop()
        self._thread.join()
        self._channel.close()

    def _run(self, launch: Launch, plan: bytes) -> None:
        try:
            with self._far_end:
                process = subprocess.Popen(
                    launch.supervisor_argv(),
                    stdin=self._far_end.fileno(),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=[launch.handoff.fd] if launch.handoff else [],
                    cwd="/",
                    env={},
                    start_new_session=True,
                )
            with process:
                with contextlib.suppress(OSError):  # It never started; its stderr says why.
                    self._channel.sendall(plan, getattr(socket, "MSG_NOSIGNAL", 0))
                    self._has_plan = True
                report, stdout, stderr = self._read_all(process)
            self.outcome.set_result(self._outcome_of(report, stdout, stderr))
        except OSError as error:
            self.outcome.set_exception(_failed(str(error), self._has_plan))
        except BaseException as error:
            self.outcome.set_exception(error)

    def _read_all(self, process: subprocess.Popen[bytes]) -> tuple[bytes, Stream, Stream]:
        """Read the report and the output until the channel closes. The pipes may outlive it."""
        assert process.stdout and process.stderr
        keep, most = self._policy.limits.stream_bytes, self._policy.limits.output_bytes
        report, stdout, stderr = bytearray(), Capture(keep), Capture(keep)
        with selectors.DefaultSelector() as selector:
            selector.register(self._channel, selectors.EVENT_READ, report.extend)
            selector.register(process.stdout, selectors.EVENT_READ, stdout.add)
            selector.register(process.stderr, selectors.EVENT_READ, stderr.add)
            while self._channel in selector.get_map():
                if time.monotonic() > self._give_up_at:
                    process.kill()
                    raise _failed("its supervisor stopped answering", self._has_plan)
                self._read_ready(selector, wait_s=1)
                if stdout.total + stderr.total > most and not self._printed_too_much:
                    self._printed_too_much = True
                    self.stop()
            self._read_ready(selector, wait_s=0)
        return bytes(report), stdout.stream(), stderr.stream()

    def _outcome_of(self, report: bytes, stdout: Stream, stderr: Stream) -> Outcome:
        words = report.decode().split("\0")
        pairs = list(zip(words[::2], words[1::2], strict=False))
        fields = dict(pairs)
        if "error" in fields:
            raise _failed(fields["error"], may_have_run=False)
        if "exit_code" not in fields:
            last_line = stderr.last_text().strip().rpartition("\n")[2]
            raise _failed(last_line or "its supervisor was killed", self._has_plan)
        return Outcome(
            exit_code=int(fields["exit_code"]),
            stdout=stdout,
            stderr=stderr,
            seconds=time.monotonic() - self._started,
            limit="output_bytes" if self._printed_too_much else fields.get("limit"),
            ended=tuple(value for key, value in pairs if key == "ended"),
        )

    def _read_ready(self, selector: selectors.BaseSelector, wait_s: float) -> None:
        for key, _ in selector.select(wait_s):
            try:
                chunk = os.read(key.fd, _PIPE_BYTES)
            except ConnectionResetError:  # The channel closed with our plan unread.
                chunk, self._has_plan = b"", False
            if chunk:
                key.data(chunk)
            else:
                selector.unregister(key.fd)


def _failed(cause: str, may_have_run: bool) -> SkillyardError:
    return (SkillyardError if may_have_run else NotStarted)(
        "sandbox_failed",
        f"The sandbox failed: {cause.rstrip('.')}.",
        "Run it again, or choose another backend with --sandbox.",
    )


class Capture:
    """Keeps the start and the end of a stream of any length, in bounded memory."""

    def __init__(self, keep_bytes: int) -> None:
        self._tail_bytes = keep_bytes // 2
        self._head_bytes = keep_bytes - self._tail_bytes
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    @property
    def total(self) -> int:
        return len(self._head) + self._dropped + len(self._tail)

    def add(self, chunk: bytes) -> None:
        room = self._head_bytes - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = max(0, len(self._tail) - self._tail_bytes)
        del self._tail[:excess]
        self._dropped += excess

    def stream(self) -> Stream:
        """Return what was kept. If nothing was dropped it is all in `head`, uncut."""
        if self._dropped:
            return Stream(bytes(self._head), bytes(self._tail), self._dropped)
        return Stream(bytes(self._head + self._tail))
