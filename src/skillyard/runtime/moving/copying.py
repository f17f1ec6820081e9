"""The copy, in order: files and blobs, their check, then all rows in one transaction."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import cast

from skillyard.core.progress import OnProgress, Progress
from skillyard.core.text import some_of
from skillyard.runtime import workspace_sync
from skillyard.runtime.cluster import Copied, CopiedTable
from skillyard.runtime.host import Host
from skillyard.runtime.moving import skill_bundles, source
from skillyard.runtime.moving.workspaces import Workspaces
from skillyard.runtime.repacking import Repacker
from skillyard.runtime.sweep import recorded_blobs
from skillyard.skills import skill_bundle
from skillyard.storage.cluster import loading
from skillyard.storage.cluster.bucket import Bucket
from skillyard.storage.cluster.postgres import PostgresDatabase
from skillyard.storage.database import Connection
from skillyard.storage.finishing import finishing
from skillyard.storage.ledger import Ledger
from skillyard.storage.rows import select

_AT_ONCE = 8


async def copy(host: Host, home: Path, say: OnProgress) -> Copied:
    """Until the commit, the cluster has only blobs that nothing refers to."""
    bucket, limits = cast(Bucket, host.ledger.blobs), host.settings.limits
    attempt = cast(PostgresDatabase, host.ledger.database).transactions.attempt
    changes, warnings = loading.Changes(), list[str]()
    repacker = Repacker(bucket, limits, warnings)

    def check_room(db: Connection) -> int:
        attempt(partial(loading.check_room, db), writes=False)
        return source.version(db)

    def load(db: Connection) -> tuple[bool, dict[str, loading.Tally]]:
        expected = loading.tally_source(db, changes)
        if source.version(db) != version:
            raise source.changed(home)
        return attempt(partial(loading.load, db, changes, expected), writes=True), expected

    def made_here() -> Iterator[str]:
        yield from filter(None, (blob for _, blob in changes.starts.values()))
        for *_, manifest in (*changes.session_folders, *changes.bot_folders):
            yield from workspace_sync.blobs_in(manifest, bucket)
        for each in set(repacker.skill_bundles.values()):
            yield from skill_bundle.blobs_in(each, bucket)

    async with source.opened(home, bucket) as (ledger, relay):
        version = await ledger.database.read(check_room)
        sent = await _send_blobs(ledger, relay, say, warnings)
        say(Progress("Saving workspaces"))
        await Workspaces(ledger, bucket, limits, warnings).save(changes)
        say(Progress("Packing skills"))
        await skill_bundles.pack(ledger, bucket, repacker, changes, warnings)
        await asyncio.to_thread(sent.update, made_here())
        sizes = {sha256: bucket.size(sha256) for sha256 in sent}
        await _each("Checking blobs", sizes, bucket.confirm, say)
        say(Progress("Copying and checking rows"))
        is_new, tallies = await finishing(ledger.database.read(load))
    return Copied(
        source=str(home),
        already_there=not is_new,
        tables={name: CopiedTable(*tally) for name, tally in tallies.items()},
        blobs=len(sizes),
        blob_bytes=sum(sizes.values()),
        warnings=list(dict.fromkeys(warnings)),
    )


async def _send_blobs(
    ledger: Ledger, relay: source.Relay, say: OnProgress, warnings: list[str]
) -> set[str]:
    """One that the home has lost cannot be had again, so it does not hold the others back."""
    uploads = await select(ledger.database, "SELECT sha256 FROM uploads")
    wanted = await recorded_blobs(ledger) | {sha256 for (sha256,) in uploads}
    lost: list[str] = []

    def send(sha256: str) -> None:
        if not relay.send(sha256):
            lost.append(sha256)

    await _each("Copying blobs", {sha256: relay.size(sha256) for sha256 in wanted}, send, say)
    if lost:
        warnings.append(f"These blobs are missing or altered in the home: {some_of(sorted(lost))}.")
    return wanted.difference(lost)


async def _each(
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
