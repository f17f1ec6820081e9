"""Ends a request whose token is revoked while it is open: a stream, a wait or a download."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from skillyard.core.errors import SkillyardError
from skillyard.storage import tokens
from skillyard.storage.database import Database

_POLL_S = 2


class Revocations:
    """Another process may revoke a token, so the database is asked: once for all its requests."""

    def __init__(self, database: Callable[[], Database]) -> None:
        self._database = database
        self._open: dict[str, tuple[set[asyncio.Timeout], asyncio.Task[None]]] = {}

    @asynccontextmanager
    async def watching(self, token_id: str) -> AsyncIterator[asyncio.Timeout]:
        """If the token is revoked, the block is cancelled, and what this gave has `expired`."""
        if token_id not in self._open:
            self._open[token_id] = set(), asyncio.create_task(self._watch(token_id))
        deadlines, watcher = self._open[token_id]
        try:
            async with asyncio.timeout(None) as deadline:
                deadlines.add(deadline)
                yield deadline
        except TimeoutError:
            if not deadline.expired():
                raise
        finally:
            deadlines.remove(deadline)
            if not deadlines:
                del self._open[token_id]
                watcher.cancel()

    async def _watch(self, token_id: str) -> None:
        while True:
            await asyncio.sleep(_POLL_S)
            with suppress(SkillyardError):  # a database that does not answer revokes nothing
                if not await tokens.exists(self._database(), token_id):
                    for deadline in self._open[token_id][0]:
                        if not deadline.expired():
                            deadline.reschedule(0)
