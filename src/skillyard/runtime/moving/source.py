"""The embedded home that is copied: opened, kept still, and only read."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing
from pathlib import Path

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.scope import Scope
from skillyard.storage import queue
from skillyard.storage.blobs import GRACE_S, Blob, Blobs
from skillyard.storage.database import Connection, Database
from skillyard.storage.ledger import Ledger
from skillyard.storage.sqlite import SqliteDatabase


class Relay(Blobs):
    """Gives the home's blobs, and sends whatever is put to the cluster."""

    def __init__(self, home: Path, bucket: Blobs) -> None:
        super().__init__(home / "blobs")
        self._bucket = bucket

    def put(self, data: bytes) -> Blob:
        return self.put_chunks([data])

    def put_chunks(self, chunks: Iterable[bytes]) -> Blob:
        return self._bucket.put_chunks(chunks)

    def size(self, sha256: str) -> int:
        return path.stat().st_size if (path := self._path(sha256)).exists() else 0

    def send(self, sha256: str) -> bool:
        """False if the home has lost it, or has it altered."""
        try:
            with self._path(sha256).open("rb") as file:
                return self.put_stream(file).sha256 == sha256
        except FileNotFoundError:
            return False


@asynccontextmanager
async def opened(home: Path, bucket: Blobs) -> AsyncIterator[tuple[Ledger, Relay]]:
    """A run that starts there meanwhile waits, since each needs the lock that a sweep takes."""
    if not (home / "ledger.db").is_file():
        fix = "Give --from the folder that has ledger.db."
        raise bad_input("home_not_found", f"There is no ledger in {home}.", fix)
    blobs = Relay(home, bucket)
    database = await asyncio.to_thread(SqliteDatabase, home)
    with closing(database), blobs.sweeping() as older_than:
        if await database.is_held(queue.WORKER):
            raise _busy(f"A worker or a server is running on {home}.", "Stop it first.")
        if older_than < time.time() - GRACE_S / 2 or await _has_owned_run(database):
            raise _busy(f"A run is under way in {home}.", "Let it end, or interrupt it.")
        yield Ledger(database, blobs, Scope()), blobs


def version(db: Connection) -> int:
    """It changes when another process commits."""
    [(number,)] = db.execute("PRAGMA data_version")
    return int(number)


def changed(home: Path) -> SkillyardError:
    return _busy(f"{home} was written to during the copy.", "Stop what uses it, and copy again.")


async def _has_owned_run(database: Database) -> bool:
    return any([await place.is_owned(database) for place in await queue.in_line(database)])


def _busy(message: str, fix: str) -> SkillyardError:
    return SkillyardError("home_busy", message, fix)
