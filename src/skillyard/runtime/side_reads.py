"""Lets reads be answered during a long call of the same session.

A session has one run at a time, so such a read becomes another call of the run that is under way.
It passes the same gate, and a skill that it loads stays loaded.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from itertools import count
from typing import Any, Generic, TypeVar

from skillyard.core.aio import background_loop, in_background_loop, uncancellable

Run = TypeVar("Run")
T = TypeVar("T")
KEY = "read."
"""How the key of each such read begins."""


class SideReads(Generic[Run]):
    """The reads beside one call. Its run is on the background loop, and they come from another."""

    def __init__(self) -> None:
        self.is_over = False
        self._run: Run | None = None
        self._begun, self._numbers = asyncio.Event(), count(1)
        self._tasks: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def taken_by(self, run: Run) -> AsyncIterator[None]:
        """Let reads join `run`, which must not end before they have."""
        self._run = run
        self._begun.set()
        try:
            yield
        finally:
            self.is_over = True
            if self._tasks:
                await uncancellable(asyncio.wait(self._tasks))

    def close(self) -> None:
        """Turn away the reads that still wait, as they do if the call's run never began."""
        self.is_over = True
        background_loop().call_soon_threadsafe(self._begun.set)

    async def join(self, read: Callable[[Run, str], Awaitable[T]]) -> T | None:
        """Call `read` with the run and a key, once that has begun. Return None if it is over."""

        async def joined() -> T | None:
            await self._begun.wait()
            if self.is_over or not self._run:
                return None
            task = asyncio.ensure_future(read(self._run, f"{KEY}{next(self._numbers)}"))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            return await asyncio.shield(task)

        return await in_background_loop(joined())
