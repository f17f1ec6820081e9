"""The right to append to a session's runs, which lasts until another owner raises the fence."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from skillyard.storage.appending import Append
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Database


class Lease(NamedTuple):
    database: Database
    blobs: Blobs
    scope: str
    session_id: str
    fence: int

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
        return await self.database.write(await append.encoded(self.blobs), durable=durable)
