"""Skillyard's side of the `supervisor/` program: opens a sandbox, and runs commands in it."""

import asyncio
import os
import socket
import stat
import subprocess
import time
import weakref
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import msgspec

from skillyard.core.aio import uncancellable
from skillyard.core.errors import NotStarted, SkillyardError
from skillyard.sandbox.capture import Capture
from skillyard.sandbox.hints import with_hints
from skillyard.sandbox.intercept.listener import ProxyListener
from skillyard.sandbox.launch import Confinement, Launch, encoded
from skillyard.sandbox.mounts import TMP, tmp_placeholders
from skillyard.sandbox.policy import Live, Outcome, Policy, StreamName
from skillyard.sandbox.proxy.hosts import HostGuard
from skillyard.sandbox.readable import identity, system
from skillyard.sandbox.short_tmp import short_path

PATIENCE_S = 20
"""How long the supervisor program may stay silent when it owes an answer."""
_PIPE_BYTES = 1 << 20
"""The most that a pipe holds."""

_sockets = weakref.WeakSet[socket.socket]()


def _close_sockets() -> None:
    """Close our sockets in a fork of this process: a sandbox ends only when they have closed."""
    for each in _sockets:
        each.close()


os.register_at_fork(after_in_child=_close_sockets)


class Supervised(msgspec.Struct, frozen=True):
    """The base of the built-in backends, which say only how to confine a sandbox and a command."""

    @property
    def stays_open(self) -> bool:
        return True

    @property
    def has_namespaces(self) -> bool:
        return False

    def launch(self, policy: Policy) -> Launch:
        return Launch(confines=False)

    def confinement(self, policy: Policy) -> Confinement:
        return Confinement()

    async def run(self, argv: Sequence[str], policy: Policy) -> Outcome:
        async with self.open(policy) as sandbox:
            return await sandbox.run(argv, policy, Live())

    @asynccontextmanager
    async def open(self, policy: Policy) -> AsyncIterator["Server"]:
        launch = self.launch(policy)
        _refuse_links(policy)
        async with AsyncExitStack() as stack:
            if launch.has_namespaces:
                tmpdir = TMP
                for placeholder in tmp_placeholders(policy):
                    # Its mount point is in the command's own folder, where a link may be planted.
                    if (point := policy.tmp / placeholder.name).is_symlink():
                        point.unlink()
            elif policy.moved:
                raise needs_namespaces(policy)
            else:
                tmpdir = stack.enter_context(short_path(policy.tmp))
            server = Server(launch, self.confinement, tmpdir, HostGuard(policy.hosts))
            stack.push_async_callback(server.aclose)
            await server.set_up(policy)
            yield server


class Server:
    """One open sandbox. It talks to the server process inside, which forks the supervisors."""

    def __init__(
        self,
        launch: Launch,
        confinement: Callable[[Policy], Confinement],
        tmpdir: Path,
        guard: HostGuard,
    ) -> None:
        self._guard = guard
        self._listener: ProxyListener | None = None
        self._launch, self._confinement, self._tmpdir = launch, confinement, tmpdir
        self._views: dict[object, tuple[Confinement, bytes]] = {}
        self._idle: dict[bytes, socket.socket] = {}
        """The channel to at most one idle supervisor, by the request that made it."""
        self._control, far_end = socket.socketpair()
        self._control.settimeout(PATIENCE_S)
        _sockets.add(self._control)
        try:
            with far_end:
                self._process = subprocess.Popen(
                    launch.server_argv(),
                    stdin=far_end.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    cwd="/",
                    env={},
                    start_new_session=True,
                )
        except OSError as error:
            self._control.close()
            raise _failed(str(error), may_have_run=False) from error

    @property
    def is_open(self) -> bool:
        return self._process.poll() is None

    async def set_up(self, policy: Policy) -> None:
        """Send the server its instructions, and wait until it has confined itself.

        It may answer with the proxy's socket or a seccomp notifier, which we then serve.
        """
        with suppress(OSError):  # It never started, and its stderr says why.
            self._send(self._launch.setup(policy), [])
            if not await _readable([self._control.fileno()], PATIENCE_S):
                self._process.kill()
                raise _failed("its supervisor stopped answering", may_have_run=False)
            answer, fds, _, _ = socket.recv_fds(self._control, 1, 1)
            for fd in fds:
                self.serve(fd)
            if answer:
                return
        last_line = (await self.aclose()).strip().rpartition("\n")[2]
        raise _failed(last_line or "its supervisor was killed", may_have_run=False)

    def serve(self, fd: int) -> None:
        """Take over a proxy's socket or a notifier, and serve it until the sandbox closes."""
        self._listener = ProxyListener(fd, self._guard, self._launch.handlers)

    async def run(self, argv: Sequence[str], policy: Policy, live: Live) -> Outcome:
        if live.stdin is not None and not stat.S_ISFIFO(os.fstat(live.stdin).st_mode):
            raise ValueError("stdin must be a pipe: a command could reopen a file, and change it")
        own, request = self._view_for(policy)
        plan = self._launch.plan(argv, policy, own, self._tmpdir)
        with self._guard.watch() as decisions:
            outcome = await self._supervised(plan, request, _Command(policy, live))
        if self._listener and not self._guard.is_watched:
            await self._listener.hang_up()
        outcome = msgspec.structs.replace(outcome, connections=tuple(decisions))
        return with_hints(outcome, policy, self._launch)

    async def _supervised(self, plan: bytes, request: bytes, command: "_Command") -> Outcome:
        """Run a command under a supervisor, and keep that for the next if all went well."""
        with ExitStack() as held:
            try:
                channel = held.enter_context(self._idle_channel(request) or self._fork(request))
                outcome = await command.run(channel, plan)
            finally:
                if command.is_stuck:
                    self._process.kill()
            if not command.was_stopped and self._control.fileno() != -1:
                held.pop_all()
                self._dismiss_idle()
                self._idle[request] = channel
            return outcome

    def _idle_channel(self, request: bytes) -> socket.socket | None:
        """Take the idle supervisor, if it was made for this request and has not been killed."""
        if channel := self._idle.pop(request, None):
            try:
                channel.recv(1)
            except BlockingIOError:
                return channel
            channel.close()
        return None

    def _fork(self, request: bytes) -> socket.socket:
        """Have the server fork a supervisor, and return the channel to it."""
        with _starting(), ExitStack() as on_error:
            channel, far_end = socket.socketpair()
            on_error.enter_context(channel).setblocking(False)
            with far_end:
                self._send(request, [far_end.fileno()])
            on_error.pop_all()
        _sockets.add(channel)
        return channel

    def _dismiss_idle(self) -> None:
        while self._idle:
            self._idle.popitem()[1].close()

    def _view_for(self, policy: Policy) -> tuple[Confinement, bytes]:
        """Return a command's confinement, and the request that asks the server for its supervisor.

        A mount or a Landlock rule holds for the file that was at its path, so a replaced file needs
        a new request. The server caches rulesets by request, which is why each one is numbered.
        """
        view = (*map(identity, policy.readable), policy.read_only, system(cached=True).scanned_at)
        if view not in self._views:
            own = self._confinement(policy)
            self._views[view] = own, encoded((own.ruleset, own.mounts, len(self._views)))
        return self._views[view]

    async def aclose(self) -> str:
        """Close the sandbox by closing its socket, as our death would. Return its stderr."""
        self._control.close()
        self._dismiss_idle()
        if self._listener:
            await uncancellable(self._listener.aclose())
        return await uncancellable(asyncio.to_thread(self._wait))

    def _wait(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            return self._process.communicate(timeout=PATIENCE_S)[1].decode(errors="replace")
        self._process.kill()
        self._process.wait()
        return ""

    def _send(self, message: bytes, fds: list[int]) -> None:
        socket.send_fds(self._control, [len(message).to_bytes(4)], fds)
        self._control.sendall(message)


class _Command:
    """One command: its streams, and what its supervisor reports."""

    def __init__(self, policy: Policy, live: Live) -> None:
        self._policy, self._live = policy, live
        self._started = time.monotonic()
        self._give_up_at = self._started + policy.timeout_s + PATIENCE_S
        self._report = b""
        self._is_over = self.is_stuck = self.was_stopped = False
        self._has_plan = False
        """Whether the supervisor may have read its plan. If not, the command has not started."""
        self._pipes: dict[int, StreamName] = {}
        self._kept = {name: Capture(policy.limits.stream_bytes) for name in ("stdout", "stderr")}

    async def run(self, channel: socket.socket, plan: bytes) -> Outcome:
        """Send the plan, and read until the supervisor has reported."""
        self._channel = channel
        with ExitStack() as held:
            with _starting():
                self._send_streams(len(plan), held)
            if self._live.stop:
                stopping = asyncio.create_task(self._live.stop.wait())
                stopping.add_done_callback(lambda _: self._stop())
                held.callback(stopping.cancel)
            held.callback(self._stop_and_wait)
            with suppress(OSError):
                await asyncio.get_running_loop().sock_sendall(channel, plan)
                self._has_plan = True
            while not self._is_over:
                fds = [channel.fileno(), *self._pipes]
                if not await _readable(fds, self._give_up_at - time.monotonic()):
                    self._is_over = self.is_stuck = True
                    raise _failed("its supervisor stopped answering", self._has_plan)
                self._read_report()
                await self._read_output()
        return self._outcome()

    def _send_streams(self, plan_bytes: int, held: ExitStack) -> None:
        """Make the pipes, and send the command's ends of them with the size of the plan."""
        with ExitStack() as sent:
            fds = []
            for name in ("stdout", "stderr"):
                ours, theirs = os.pipe()
                held.callback(os.close, ours)
                sent.callback(os.close, theirs)
                os.set_blocking(ours, False)
                self._pipes[ours] = name
                fds.append(theirs)
            fds += [] if self._live.stdin is None else [self._live.stdin]
            with suppress(BrokenPipeError):  # The supervisor has exited, and its report says why.
                socket.send_fds(self._channel, [plan_bytes.to_bytes(4)], fds)

    def _stop(self) -> None:
        if not self._is_over:
            self.was_stopped = True
            self._give_up_at = min(self._give_up_at, time.monotonic() + PATIENCE_S)
            with suppress(OSError):  # It has ended.
                self._channel.shutdown(socket.SHUT_WR)

    def _stop_and_wait(self) -> None:
        """End a command that still runs. It blocks, so a second cancellation leaves no process."""
        self._stop()
        while not self._is_over:
            self._channel.settimeout(PATIENCE_S)
            self._read_report()

    def _read_report(self) -> None:
        try:
            chunk = self._channel.recv(_PIPE_BYTES)
        except BlockingIOError:
            return
        except OSError as error:  # A reset means that the channel closed with our plan unread.
            chunk, self._has_plan = b"", self._has_plan and isinstance(error, TimeoutError)
        self._report += chunk
        self._is_over = not chunk or self._report.split(b"\0")[:-1][::2][-1:] == [b"exit_code"]

    async def _read_output(self) -> None:
        """Read what the pipes hold now. Their end tells us nothing, as anyone may hold them."""
        for fd, name in list(self._pipes.items()):
            try:
                chunk = os.read(fd, _PIPE_BYTES)
            except BlockingIOError:
                continue
            self._kept[name].add(chunk)
            if not chunk:
                del self._pipes[fd]
            elif self._live.on_output:
                await self._live.on_output(name, chunk)
        if self._printed_too_much:
            self._stop()

    @property
    def _printed_too_much(self) -> bool:
        return sum(each.total for each in self._kept.values()) > self._policy.limits.output_bytes

    def _outcome(self) -> Outcome:
        words = self._report.decode().split("\0")
        pairs = list(zip(words[::2], words[1::2], strict=False))
        fields = dict(pairs)
        if "error" in fields:
            raise _failed(fields["error"], may_have_run=False)
        if "exit_code" not in fields:
            raise _failed("its supervisor was killed", self._has_plan)
        return Outcome(
            exit_code=int(fields["exit_code"]),
            stdout=self._kept["stdout"].stream(),
            stderr=self._kept["stderr"].stream(),
            seconds=time.monotonic() - self._started,
            limit="output_bytes" if self._printed_too_much else fields.get("limit"),
            ended=tuple(value for key, value in pairs if key == "ended"),
        )


async def _readable(fds: Collection[int], seconds: float) -> bool:
    """Wait until one of `fds` can be read. False if the time is up first."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    for fd in fds:
        loop.add_reader(fd, ready.set)
    try:
        async with asyncio.timeout(max(seconds, 0.1)):
            return await ready.wait()
    except TimeoutError:
        return ready.is_set()
    finally:
        for fd in fds:
            loop.remove_reader(fd)


def _refuse_links(policy: Policy) -> None:
    """Refuse a folder that an earlier command swapped for a link, which would expose its target."""
    for path in (*policy.readable, *policy.writable, *(m.host for m in policy.moved), policy.tmp):
        if os.path.realpath(path) != str(path):
            raise NotStarted(
                "sandbox_failed",
                f"The sandbox was to be given '{path.name}', but its path leads through a link.",
                "Give the folder by its real path, or remove the link.",
            )


def needs_namespaces(policy: Policy) -> NotStarted:
    host, inside = policy.moved[0].host, policy.moved[0].inside
    message = f"This sandbox has no namespaces, so it cannot show {host} as {inside}."
    return NotStarted("mount_unsupported", message, f"Use --mount {host}.", bad_input=True)


@contextmanager
def _starting() -> Iterator[None]:
    """Report an `OSError` in the block as a failure that came before the command could start."""
    try:
        yield
    except OSError as error:
        raise _failed(str(error), may_have_run=False) from error


def _failed(cause: str, may_have_run: bool) -> SkillyardError:
    return (SkillyardError if may_have_run else NotStarted)(
        "sandbox_failed",
        f"The sandbox failed: {cause.rstrip('.')}.",
        "Run it again, or choose another backend with --sandbox.",
    )
