"""`gc`: frees what a crash left, what nothing refers to, unused caches, and old sessions.

Each step takes `dry_run`, with which it only counts the bytes that it would free.
"""

import asyncio
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import msgspec

from skillyard.admin.deleting import Expired, Reason, expire
from skillyard.admin.used_blobs import listed_blobs, recorded_blobs
from skillyard.bots.times import parse_span
from skillyard.core.clock import now_ms
from skillyard.core.events import RunStarted, facts_of
from skillyard.core.fs.locks import is_locked, try_lock
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.paths import cache_dir, data_dir
from skillyard.core.scope import Scope
from skillyard.models.local.starter import STARTER
from skillyard.packages import cache as package_cache
from skillyard.skills import skill_bundle
from skillyard.storage import ephemeral, schedules, sweeping, uploads, workspace_manifests
from skillyard.storage.database import Held
from skillyard.storage.ledger import Ledger
from skillyard.workspace import set_aside
from skillyard.workspace.folders import remove_folders
from skillyard.workspace.guard.hidden import outdated_notes
from skillyard.workspace.snapshot import has_unsaved
from skillyard.workspace.store import workspace_store

_UNUSED_CACHE_S = 30 * 24 * 3600
_CACHES = ("index/*", "needs/*", "prices/*", "models/*")


class GcResult(msgspec.Struct, frozen=True):
    """What `gc` removed, or in a dry run would remove. The first four fields are bytes."""

    blobs: int
    workspaces: int
    caches: int
    events: int
    """The size of the deleted sessions' events in the database."""
    sessions: list[str]
    """The sessions that were deleted."""
    undoable: list[str]
    """Those of them with a run that could still have been undone."""
    kept: dict[Reason, list[str]]
    """The sessions that were old enough and stay, by the reason."""
    other_scopes: int
    """How many old sessions were passed over, since they are of another scope."""


async def sweep(
    ledger: Ledger, older_than: str | None, *, all_scopes: bool, dry_run: bool
) -> GcResult:
    before = None if older_than is None else now_ms() - 1000 * parse_span(str(older_than), "age")
    workspaces = await asyncio.to_thread(ephemeral.sweep, dry_run=dry_run)
    async with nullcontext() if dry_run else ledger.database.deleting(rewrite=True):
        old = Expired()
        if before is not None:
            old = await expire(ledger, before, all_scopes=all_scopes, dry_run=dry_run)
        workspaces += old.folder_bytes + await _sweep_folders(ledger, set(old.sessions), dry_run)
        blobs, caches = await _sweep_blobs(ledger, set(old.sessions), dry_run)
        caches += await remove_folders(await asyncio.to_thread(_unused_caches), dry_run=dry_run)
        caches += await asyncio.to_thread(package_cache.sweep, _UNUSED_CACHE_S, dry_run=dry_run)
        if not dry_run:
            await asyncio.to_thread(_sweep_locks)
    sessions = old.sessions, old.undoable, old.kept, old.other_scopes
    return GcResult(blobs, workspaces, caches, old.event_bytes, *sessions)


async def _sweep_blobs(ledger: Ledger, deleted: set[str], dry_run: bool) -> tuple[int, int]:
    """Remove the blobs that nothing needs, and the skills that were unpacked from them."""
    database, blobs = ledger.database, ledger.blobs
    if not dry_run:
        await uploads.expire(database)
    with blobs.sweeping() as older_than:
        used = await recorded_blobs(ledger, deleted) | await uploads.unexpired_blobs(database)
        manifests = await workspace_manifests.every(database, deleted)
        bundles = await schedules.skill_bundles(database, blobs) if blobs.is_shared else set()
        listed, skills = await asyncio.to_thread(listed_blobs, manifests, bundles, blobs)
        freed = await asyncio.to_thread(blobs.sweep, used | listed, older_than, dry_run=dry_run)
    unpacked = await asyncio.to_thread(skill_bundle.unneeded_folders, skills, blobs, older_than)
    return freed, await remove_folders(unpacked, dry_run=dry_run)


async def _sweep_folders(ledger: Ledger, counted: set[str], dry_run: bool) -> int:
    """Remove the folders that have no session, that are outdated, or that are only a cache."""
    home, database = ledger.blobs.home, ledger.database
    # Folders before rows: a session's row is made before its folder, so none is taken for dead.
    folders, scopes = list(home.glob("sessions/*")), await sweeping.session_scopes(database)
    dead = {each for each in folders if each.name not in scopes}
    outdated = await asyncio.to_thread(lambda: [*set_aside.outdated(home), *outdated_notes()])
    freed = await remove_folders([*dead, *outdated], dry_run=dry_run)
    disposable = {each for name in workspace_store(ledger).disposable for each in home.glob(name)}
    for folder in disposable - dead:
        if folder.name in counted or await _is_only_copy(ledger, folder, scopes):
            continue
        with suppress(Held):  # a folder is named after the lock that its user holds
            async with database.hold(folder.stem):
                freed += await remove_folders([folder], dry_run=dry_run)
    return freed


async def _is_only_copy(ledger: Ledger, folder: Path, scopes: dict[str, str]) -> bool:
    """Whether a folder has files that a cluster did not save.

    Those are the ones past its limits, and all of a session that works in a user's folder.
    """
    if not folder.suffix and await asyncio.to_thread(has_unsaved, SafeDir(folder / "workspace")):
        return True
    if (session_id := folder.name) not in scopes:
        return False
    own = Ledger(ledger.database, ledger.blobs, Scope.from_key(scopes[session_id]))
    history = await own.history(session_id, whole=False)
    return any(started.workspace for started in facts_of(history, RunStarted))


def _unused_caches() -> list[Path]:
    """List the long unused entries of the cache. The starter model stays, since it is large."""
    unused, since = [], time.time() - _UNUSED_CACHE_S
    is_downloading = is_locked(STARTER.path.with_suffix(".lock"))
    for path in (each for pattern in _CACHES for each in cache_dir().glob(pattern)):
        if path == STARTER.path or (is_downloading and path.stem == STARTER.path.stem):
            continue
        with suppress(FileNotFoundError):
            status = path.stat()  # listing a folder, as a dry run does, would count as a use
            if max(status.st_mtime, status.st_atime if path.is_file() else 0) < since:
                unused.append(path)
    return unused


def _sweep_locks() -> None:
    """Remove the lock files that nobody holds. A killed process left them, or an older release."""
    home = data_dir()
    for path in (*home.glob("locks/*"), *home.glob("blobs.lock"), *package_cache.lock_files()):
        if lock := try_lock(path, temporary=True):
            lock.close()
