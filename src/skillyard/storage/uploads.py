"""Files that were sent to a server, to be the inputs of later runs."""

import asyncio
from typing import IO

import msgspec

from skillyard.core.clock import now_ms
from skillyard.core.errors import bad_input
from skillyard.core.text import shorten
from skillyard.storage.database import Database, change, select
from skillyard.storage.ledger import Ledger, new_id

_KEPT_MS = 24 * 3600 * 1000


class Upload(msgspec.Struct, frozen=True):
    upload_id: str
    name: str
    size: int
    sha256: str


async def store(ledger: Ledger, name: str, source: IO[bytes]) -> Upload:
    async with ledger.blobs.in_use():
        blob = await asyncio.to_thread(ledger.blobs.put_stream, source)
        upload = Upload(new_id("upl"), name, blob.size, blob.sha256)
        values = (ledger.scope.key, *msgspec.structs.astuple(upload), now_ms())
        await change(ledger.database, "INSERT INTO uploads VALUES (?, ?, ?, ?, ?, ?)", *values)
    return upload


async def find(ledger: Ledger, upload_id: str) -> Upload:
    query = "SELECT id, name, size, sha256 FROM uploads WHERE scope = ? AND id = ?"
    for row in await select(ledger.database, query, ledger.scope.key, upload_id):
        return Upload(*row)
    message = f"There is no upload '{shorten(upload_id, 80)}'."
    raise bad_input("upload_not_found", message, "POST the file to /v1/uploads, and give its id.")


async def stored_today(ledger: Ledger) -> int:
    """Count the bytes that this scope has uploaded in the last 24 hours."""
    query = "SELECT COALESCE(SUM(size), 0) FROM uploads WHERE scope = ? AND created_at >= ?"
    [(size,)] = await select(ledger.database, query, ledger.scope.key, now_ms() - _KEPT_MS)
    return int(size)


async def expire(database: Database) -> None:
    """Delete every scope's old uploads."""
    await change(database, "DELETE FROM uploads WHERE created_at < ?", now_ms() - _KEPT_MS)


async def unexpired_blobs(database: Database) -> set[str]:
    query = "SELECT sha256 FROM uploads WHERE created_at >= ?"
    return {sha256 for (sha256,) in await select(database, query, now_ms() - _KEPT_MS)}
