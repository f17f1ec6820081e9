"""An open session: what a process keeps open while it works in one session.

A plain run opens one and closes it when it ends or waits. A chat, a toolbox or an MCP session holds
one across its runs. The lease is taken for each run, so that an idle holder locks nobody out.
"""

import asyncio
import atexit
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, TypeVar

from skillyard.core.aio import background_loop, in_background_loop

T = TypeVar("T")


class OpenSession:
    """Keeps things, such as the model's connection, open on one exit stack."""

    def __init__(self) -> None:
        self.kept: dict[str, Any] = {}
        self._stack = AsyncExitStack()

    async def keep(self, name: str, opener: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """Open something at its first use, and keep it open until the session closes."""
        if name not in self.kept:
            self.kept[name] = await self._stack.enter_async_context(opener())
        kept: T = self.kept[name]
        return kept

    async def aclose(self) -> None:
        """Close all that is open. The session can be used again."""
        self.kept.clear()
        await self._stack.aclose()


class HeldSession:
    """An open session that outlives a call, for callers on any thread or event loop.

    It is closed by `close`, when it is collected, or when the process ends.
    """

    def __init__(self) -> None:
        self.open, self._in_order = OpenSession(), asyncio.Lock()
        weakref.finalize(self, _close_soon, self.open).atexit = False
        _held.add(self)

    async def call(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Do `work` on the session's loop, after the calls that came before it."""
        if asyncio.get_running_loop() is background_loop():  # it is part of a call already
            return await work()

        async def in_order() -> T:
            async with self._in_order:
                return await work()

        return await in_background_loop(in_order())

    def close(self) -> None:
        if closing := _close_soon(self.open):
            closing.result()


_held = weakref.WeakSet[HeldSession]()


def _close_soon(session: OpenSession) -> Future[None] | None:
    """Start closing it, and do not wait: the collector may call this on the loop's own thread."""
    if not session.kept:
        return None
    return asyncio.run_coroutine_threadsafe(session.aclose(), background_loop())


@atexit.register
def _close_all() -> None:
    for session in list(_held):
        session.close()
