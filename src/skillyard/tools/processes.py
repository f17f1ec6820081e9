"""Runs the background commands of an open session. `background.py` records them in the ledger."""

import asyncio
from contextlib import suppress
from pathlib import Path

from skillyard.core.errors import SkillyardError
from skillyard.sandbox.policy import Live, Outcome, StreamName
from skillyard.sandbox.pool import Sandboxes
from skillyard.tools.commands import Command
from skillyard.tools.output import Unread

_CHECK_S = 0.5
_BURST_S = 0.1


class Process:
    """One background command. It starts at once, and its `task` gives how it ended."""

    def __init__(self, command: Command, sandboxes: Sandboxes, step: str | None) -> None:
        self.command, self.step = command, step
        most = command.policy.limits.unread_bytes
        self.stdout, self.stderr = (Unread(most, "not kept (unread_bytes)") for _ in range(2))
        self.stopped = ""
        """Why we stopped it, if we did."""
        self._stop, self._has_news = asyncio.Event(), asyncio.Event()
        self.task = asyncio.create_task(self._run(sandboxes))
        self.task.add_done_callback(lambda _: self._has_news.set())

    async def wait(self, seconds: float) -> None:
        """Wait until it has unread output or has ended, and a moment more for what follows."""
        self._has_news.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                if not (self.stdout or self.stderr or self.task.done()):
                    await self._has_news.wait()
                await asyncio.wait([self.task], timeout=_BURST_S)

    async def stop(self, reason: str) -> None:
        if not self.task.done():
            self.stopped = reason
            self._stop.set()
            await asyncio.wait([self.task])

    async def _run(self, sandboxes: Sandboxes) -> Outcome | SkillyardError:
        live = Live(on_output=self._keep, stop=self._stop)
        watching = asyncio.create_task(self._stop_once_deleted())
        try:
            return await sandboxes.run(self.command.argv, self.command.policy, live)
        except SkillyardError as error:
            return error
        finally:
            watching.cancel()

    async def _keep(self, name: StreamName, chunk: bytes) -> None:
        (self.stdout if name == "stdout" else self.stderr).add(chunk)
        self._has_news.set()

    async def _stop_once_deleted(self) -> None:
        """Stop the command once its session is deleted, which another process can do."""
        session = self.command.policy.tmp.parent
        while session.exists():  # noqa: ASYNC110
            await asyncio.sleep(_CHECK_S)
        self._stop.set()


async def evict(session: Path) -> Path:
    """Rename a deleted session's folder, and give its background commands time to be stopped."""
    with suppress(FileNotFoundError):
        session = session.rename(session.with_suffix(".deleted"))
        await asyncio.sleep(3 * _CHECK_S)
    return session


class Processes(dict[str, Process]):
    """The background commands whose ends are not yet in the ledger, by id."""

    async def stop(self, reason: str) -> None:
        await asyncio.gather(*(each.stop(reason) for each in self.values()))

    async def aclose(self) -> None:
        await self.stop("its session was closed")
