"""Limits the work that requests do themselves, outside the worker's queue."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from skillyard.core.scope import Scope


class FairSlots:
    """A semaphore that gives a free slot to the scope that holds the fewest. Equals take turns."""

    def __init__(self, size: int) -> None:
        self._size, self._held = size, Counter[Scope]()
        self._waiting: dict[Scope, deque[asyncio.Future[None]]] = {}

    @asynccontextmanager
    async def slot(self, scope: Scope) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(scope, deque()).append(turn)
        self._hand_out()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():
                self._held -= Counter([scope])
                if scope in self._waiting:  # to the back of the line
                    self._waiting[scope] = self._waiting.pop(scope)
                self._hand_out()

    def _hand_out(self) -> None:
        while self._waiting and self._held.total() < self._size:
            scope = min(self._waiting, key=self._held.__getitem__)
            if not (turn := self._waiting[scope].popleft()).cancelled():
                turn.set_result(None)
                self._held[scope] += 1
            if not self._waiting[scope]:
                del self._waiting[scope]
