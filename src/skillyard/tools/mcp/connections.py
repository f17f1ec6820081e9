"""The connections of an open session. Each is made at its first use, and again if it has ended."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skillyard.tools.mcp.connection import Connection


class Connections:
    def __init__(self) -> None:
        self._open: dict[str, tuple[object, Connection]] = {}
        self._opening = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def get(
        self, name: str, terms: object, connect: Callable[[], Awaitable["Connection"]]
    ) -> "Connection":
        """Return a server's connection. It is made again if `terms`, its settings, have changed."""
        async with self._opening[name]:
            if name in self._open:
                old_terms, connection = self._open[name]
                if old_terms == terms and not connection.link.is_over.is_set():
                    return connection
                await connection.aclose()
            self._open[name] = terms, await connect()
            return self._open[name][1]

    async def aclose(self) -> None:
        await asyncio.gather(*(connection.aclose() for _, connection in self._open.values()))
