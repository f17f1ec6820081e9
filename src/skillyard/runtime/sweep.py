"""`gc`: removes what a crash left behind, and what nothing refers to. It spans every scope."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import Event
from skillyard.core.paths import cache_dir
from skillyard.runtime.transfer.references import blobs_of
from skillyard.sandbox import packages
from skillyard.sandbox.beneath import remove_tree
from skillyard.skills.snapshot import Snapshot, restore
from skillyard.storage import uploads
from skillyard.storage.blobs import Blobs
from skillyard.storage.ledger import Ledger

_UNUSED_CACHE_S = 30 * 24 * 3600


class Swept(msgspec.Struct, frozen=True):
    """The bytes that were freed, by what held them."""

    blobs: int
    workspaces: int
    caches: int


async def sweep(ledger: Ledger) -> Swept:
    # Folders before rows: a session's row is made before its folder, so none is taken for dead.
    root = ledger.blobs.home / "sessions"
    folders = set(os.listdir(root)) if root.is_dir() else set()
    orphans = folders - await ledger.all_sessions()
    workspaces = await asyncio.to_thread(lambda: sum(remove_tree(root / name) for name in orphans))
    with ledger.blobs.sweeping() as older_than:
        used, events = await ledger.all_references()
        used |= await uploads.expire(ledger.database)
        used |= await asyncio.to_thread(lambda: set(_references(events, ledger.blobs)))
        blobs = await asyncio.to_thread(ledger.blobs.sweep, used, older_than)
    return Swept(blobs, workspaces, await asyncio.to_thread(_caches))


def _references(events: list[Event], blobs: Blobs) -> Iterator[str]:
    @cache
    def snapshot(digest: str) -> Snapshot | None:
        with suppress(SkillyardError):  # without its listing, its files are of no use
            return restore(digest, blobs)
        return None

    return (sha256 for event in events for sha256 in blobs_of(event.data, snapshot))


def _caches() -> int:
    freed: int = packages.sweep(_UNUSED_CACHE_S)
    for index in (cache_dir() / "index").glob("*.db"):
        with suppress(FileNotFoundError):
            if (status := index.stat()).st_mtime < time.time() - _UNUSED_CACHE_S:
                index.unlink()
                freed += status.st_size
    return freed
