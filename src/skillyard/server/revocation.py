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
    async def watching(self, secret: str) -> AsyncIterator[asyncio.Timeout]:
        """If the token is revoked, the block is cancelled, and what this gave has `expired`."""
        if secret not in self._open:
            self._open[secret] = set(), asyncio.create_task(self._watch(secret))
        deadlines, watcher = self._open[secret]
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
                del self._open[secret]
                watcher.cancel()

    async def _watch(self, secret: str) -> None:
        while True:
            await asyncio.sleep(_POLL_S)
            with suppress(SkillyardError):  # a database that does not answer revokes nothing
                if not await tokens.find(self._database(), secret):
                    for deadline in self._open[secret][0]:
                        if not deadline.expired():
                            deadline.reschedule(0)
