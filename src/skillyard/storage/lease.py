"""The right to append to a session's runs, which lasts until another owner raises the fence."""

import asyncio
import threading
from collections.abc import Sequence
from contextlib import nullcontext

import msgspec

from skillyard.storage.appending import Append
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Database


class Lease:
    """`lost` is set some time after appends have begun to fail."""

    def __init__(
        self,
        database: Database,
        blobs: Blobs,
        scope: str,
        session_id: str,
        fence: int,
        lost: threading.Event,
    ) -> None:
        self.database, self.blobs, self.scope = database, blobs, scope
        self.session_id, self.fence, self.lost = session_id, fence, lost
        self._in_order = nullcontext() if database.keeps_order else asyncio.Lock()

    async def insert(
        self,
        run_id: str,
        facts: Sequence[msgspec.Struct],
        at: int,
        step: str | None,
        *,
        durable: bool,
    ) -> int:
        """Append `facts` to a run, in one transaction. Gives the first one's seq."""
        append = Append(self.scope, self.session_id, run_id, facts, at, step, self.fence)
        change = await append.encoded(self.blobs)
        async with self._in_order:
            return await self.database.write(change, durable=durable)
