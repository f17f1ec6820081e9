"""`gc`: removes what a crash left behind, and what nothing refers to. It spans every scope."""

import asyncio
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from skillyard import packages
from skillyard.admin.skill_bundles import blobs_of
from skillyard.core import chat_history
from skillyard.core.errors import SkillyardError
from skillyard.core.events import RunStarted, facts_of
from skillyard.core.fs.faults import unless_damaged
from skillyard.core.paths import cache_dir
from skillyard.core.scope import Scope
from skillyard.skills import skill_bundle
from skillyard.skills.snapshot import Snapshot, restore
from skillyard.storage import schedules, uploads, workspace_manifests
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Held, select
from skillyard.storage.ledger import Ledger
from skillyard.workspace import store
from skillyard.workspace.folders import remove_folders

_UNUSED_CACHE_S = 30 * 24 * 3600


class GcResult(msgspec.Struct, frozen=True):
    """The bytes that were freed, by what held them."""

    blobs: int
    workspaces: int
    caches: int


async def sweep(ledger: Ledger) -> GcResult:
    async with ledger.database.deleting(rewrite=True):
        return await _sweep(ledger)


async def _sweep(ledger: Ledger) -> GcResult:
    # Folders before rows: a session's row is made before its folder, so none is taken for dead.
    database, blobs, root = ledger.database, ledger.blobs, ledger.blobs.home / "sessions"
    orphans = set(_names_in(root)) - await ledger.all_sessions()
    workspaces = await remove_folders(root / name for name in orphans) + await _spare_folders(
        ledger
    )
    with blobs.sweeping() as older_than:
        used = await recorded_blobs(ledger) | await uploads.expire(database)
        manifests = await workspace_manifests.every(database)
        bundles = await schedules.skill_bundles(database, blobs) if blobs.is_shared else set()
        carried, skills = await asyncio.to_thread(_carried, manifests, bundles, blobs)
        freed = await asyncio.to_thread(blobs.sweep, used | carried, older_than)
    caches = await asyncio.to_thread(
        lambda: _caches() + skill_bundle.sweep(skills, blobs, older_than)
    )
    return GcResult(freed, workspaces, caches)


async def recorded_blobs(ledger: Ledger) -> set[str]:
    """Those that the events and the bots of every scope need."""

    @cache
    def snapshot(digest: str) -> Snapshot | None:
        with unless_damaged():
            return restore(digest, ledger.blobs)
        return None

    used, events = await ledger.all_references()
    named = (sha256 for event in events for sha256 in blobs_of(event.data, snapshot))
    await asyncio.to_thread(used.update, named)
    return used


def _carried(
    manifests: set[str], bundles: set[str], blobs: Blobs
) -> tuple[set[str], set[skill_bundle.Packed]]:
    """The blobs of a cluster's workspaces and skill bundles, and the skills in the latter."""
    used, skills = set(bundles), set[skill_bundle.Packed]()
    for sha256 in manifests:
        with unless_damaged():
            used.update(store.blobs_in(sha256, blobs))
    for sha256 in bundles:
        with unless_damaged():
            skills.update(skill_bundle.contents(sha256, blobs))
    for skill in skills:
        used |= {skill.digest.removeprefix("sha256:"), skill.skill_md}
        with unless_damaged():
            used.update(restore(skill.digest, blobs).files.values())
    return used, skills


async def _spare_folders(ledger: Ledger) -> int:
    """Remove those of a killed import, and in a cluster all: whoever goes on restores them.

    Each is named after the hold of whoever is using it.
    """
    freed, home = 0, ledger.blobs.home
    patterns = ("sessions/*", "bots/*") if ledger.blobs.is_shared else ("bots/*.moving",)
    for folder in [folder for pattern in patterns for folder in home.glob(pattern)]:
        with suppress(Held):
            async with ledger.database.hold(folder.stem):
                if not await _stays_here(ledger, folder.name):
                    freed += await remove_folders([folder])
    return freed


async def _stays_here(ledger: Ledger, session_id: str) -> bool:
    """Whether it works in a folder of the user's own. No other machine then has its files."""
    query = "SELECT scope FROM sessions WHERE id = ?"
    for (scope,) in await select(ledger.database, query, session_id):
        own = Ledger(ledger.database, ledger.blobs, Scope.from_key(scope))
        history = await own.history(session_id, whole=False)
        return any(started.workspace for started in facts_of(history, RunStarted))
    return False


def _names_in(folder: Path) -> list[str]:
    return os.listdir(folder) if folder.is_dir() else []


def _caches() -> int:
    freed: int = packages.sweep(_UNUSED_CACHE_S)
    for index in (cache_dir() / "index").glob("*.db"):
        with suppress(FileNotFoundError):
            if (status := index.stat()).st_mtime < time.time() - _UNUSED_CACHE_S:
                index.unlink()
                freed += status.st_size
    return freed


async def forget_typed(ledger: Ledger, sessions: Iterable[str]) -> None:
    """Take their prompts out of `chat`'s history. No damage keeps them from being deleted."""
    prompts = set[str]()
    for session_id in sessions:
        with suppress(SkillyardError):
            history = await ledger.history(session_id, whole=False)
            prompts.update(started.job.title for started in facts_of(history, RunStarted))
    with suppress(OSError):
        await asyncio.to_thread(chat_history.forget, prompts)
