"""Copies a home: first its files and blobs, then a check of them, then all rows at once."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import cast

import msgspec

from skillyard.admin.cluster_copy import Copied, CopiedTable
from skillyard.admin.cluster_copy.prepare import Preparation
from skillyard.admin.used_blobs import recorded_blobs
from skillyard.core.aio import uncancellable
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.results import OnProgress, Progress
from skillyard.core.scope import Scope
from skillyard.core.text import some_of
from skillyard.core.trust import TrustFile, TrustStore
from skillyard.runtime.services import Services
from skillyard.storage import queue
from skillyard.storage.blobs import GRACE_S, Blob, Blobs
from skillyard.storage.cluster import loading
from skillyard.storage.cluster.bucket import Bucket
from skillyard.storage.cluster.loading import Changes
from skillyard.storage.cluster.postgres import PostgresDatabase
from skillyard.storage.database import Connection, Database, select
from skillyard.storage.ledger import Ledger
from skillyard.storage.sqlite import SqliteDatabase

_AT_ONCE = 8


async def copy(services: Services, home: Path, say: OnProgress) -> Copied:
    """Copy `home`. Until the one commit, the cluster only gains blobs that nothing refers to."""
    bucket = cast(Bucket, services.ledger.blobs)
    attempt = cast(PostgresDatabase, services.ledger.database).transactions.attempt
    changes, warnings = Changes(), list[str]()
    if (trust := TrustFile(home).read()) != TrustStore():
        changes.trust.append((1, msgspec.json.encode(trust).decode()))

    def check_empty(db: Connection) -> int:
        attempt(partial(loading.check_empty, db), writes=False)
        return _data_version(db)

    def load(db: Connection) -> tuple[bool, dict[str, loading.Tally]]:
        expected = loading.tally_source(db, changes)
        if _data_version(db) != version:
            fix = "Stop what uses it, and copy again."
            raise _busy(f"{home} was written to during the copy.", fix)
        return attempt(partial(loading.load, db, changes, expected), writes=True), expected

    async with _open_home(home, bucket) as (ledger, relay):
        version = await ledger.database.read(check_empty)
        sent = await _send_blobs(ledger, relay, say, warnings)
        preparation = Preparation(ledger, bucket, services.settings.limits, changes, warnings)
        say(Progress("Saving workspaces"))
        await preparation.save_workspaces()
        say(Progress("Packing skills"))
        await preparation.pack_skills()
        await asyncio.to_thread(sent.update, preparation.new_blobs())
        sizes = {sha256: bucket.size(sha256) for sha256 in sent}
        await _in_parallel("Checking blobs", sizes, bucket.confirm, say)
        say(Progress("Copying and checking rows"))
        is_new, tallies = await uncancellable(ledger.database.read(load))
    return Copied(
        source=str(home),
        already_there=not is_new,
        tables={name: CopiedTable(*tally) for name, tally in tallies.items()},
        blobs=len(sizes),
        blob_bytes=sum(sizes.values()),
        warnings=list(dict.fromkeys(warnings)),
    )


class _Relay(Blobs):
    """Reads blobs from the home, and writes them to the cluster."""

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
        """Send a blob. Returns False if it is missing or altered in the home."""
        try:
            with self._path(sha256).open("rb") as file:
                return self.put_stream(file).sha256 == sha256
        except FileNotFoundError:
            return False


async def _send_blobs(
    ledger: Ledger, relay: _Relay, say: OnProgress, warnings: list[str]
) -> set[str]:
    """Send every blob in use. A lost one only gives a warning, since no retry would find it."""
    uploads = await select(ledger.database, "SELECT sha256 FROM uploads")
    wanted = await recorded_blobs(ledger) | {sha256 for (sha256,) in uploads}
    lost: list[str] = []

    def send(sha256: str) -> None:
        if not relay.send(sha256):
            lost.append(sha256)

    await _in_parallel(
        "Copying blobs", {sha256: relay.size(sha256) for sha256 in wanted}, send, say
    )
    if lost:
        warnings.append(f"These blobs are missing or altered in the home: {some_of(sorted(lost))}.")
    return wanted.difference(lost)


async def _in_parallel(
    label: str, sizes: dict[str, int], work: Callable[[str], None], say: OnProgress
) -> None:
    loop, pending = asyncio.get_running_loop(), iter(sizes.items())
    done, total = 0, sum(sizes.values())

    async def some() -> None:
        nonlocal done
        for sha256, size in pending:
            await loop.run_in_executor(threads, work, sha256)
            done += size
            say(Progress(label, done, total))

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        tasks = [asyncio.create_task(some()) for _ in range(_AT_ONCE)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()


@asynccontextmanager
async def _open_home(home: Path, bucket: Blobs) -> AsyncIterator[tuple[Ledger, _Relay]]:
    """Open an idle home, and hold the lock that `gc` takes, so that no run can start there."""
    if not (home / "ledger.db").is_file():
        fix = "Give --from the folder that has ledger.db."
        raise bad_input("home_not_found", f"There is no ledger in {home}.", fix)
    blobs = _Relay(home, bucket)
    database = await asyncio.to_thread(SqliteDatabase, home)
    with closing(database), blobs.sweeping() as older_than:
        if await database.is_held(queue.WORKER):
            raise _busy(f"A worker or a server is running on {home}.", "Stop it first.")
        if older_than < time.time() - GRACE_S / 2 or await _has_owned_run(database):
            raise _busy(f"A run is under way in {home}.", "Let it end, or interrupt it.")
        yield Ledger(database, blobs, Scope()), blobs


def _data_version(db: Connection) -> int:
    """Return a number that changes when another process commits."""
    [(number,)] = db.execute("PRAGMA data_version")
    return int(number)


async def _has_owned_run(database: Database) -> bool:
    return any([await run.is_owned(database) for run in await queue.of_every_scope(database)])


def _busy(message: str, fix: str) -> SkillyardError:
    return SkillyardError("home_busy", message, fix)
