"""`gc`: removes what a crash left behind, and what nothing refers to. It spans every scope."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache

import msgspec

from skillyard.core import chat_history
from skillyard.core.errors import SkillyardError
from skillyard.core.events import CommandPrinted, RunStarted, SkillPinned, facts_of
from skillyard.core.fs.faults import unless_damaged
from skillyard.core.paths import cache_dir
from skillyard.core.results import Artifact
from skillyard.core.scope import Scope
from skillyard.packages import cache as package_cache
from skillyard.skills import skill_bundle
from skillyard.skills.snapshot import Snapshot, restore
from skillyard.storage import ephemeral, evals, schedules, uploads, workspace_manifests
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Held, select
from skillyard.storage.ledger import Ledger
from skillyard.workspace import set_aside
from skillyard.workspace.folders import remove_folders
from skillyard.workspace.guard.hidden import sweep_notes
from skillyard.workspace.snapshot import blobs_in
from skillyard.workspace.store import workspace_store

_UNUSED_CACHE_S = 30 * 24 * 3600


class GcResult(msgspec.Struct, frozen=True):
    """The bytes that were freed, by what held them."""

    blobs: int
    workspaces: int
    caches: int


async def sweep(ledger: Ledger) -> GcResult:
    database, blobs = ledger.database, ledger.blobs
    workspaces = await asyncio.to_thread(ephemeral.sweep)
    async with database.deleting(rewrite=True):
        workspaces += await _sweep_folders(ledger)
        workspaces += await asyncio.to_thread(lambda: set_aside.sweep() + sweep_notes())
        with blobs.sweeping() as older_than:
            used = await recorded_blobs(ledger) | await uploads.expire(database)
            manifests = await workspace_manifests.every(database)
            bundles = await schedules.skill_bundles(database, blobs) if blobs.is_shared else set()
            listed, skills = await asyncio.to_thread(_listed_blobs, manifests, bundles, blobs)
            freed = await asyncio.to_thread(blobs.sweep, used | listed, older_than)
        caches = await asyncio.to_thread(_sweep_caches)
        caches += await asyncio.to_thread(skill_bundle.sweep, skills, blobs, older_than)
    return GcResult(freed, workspaces, caches)


async def recorded_blobs(ledger: Ledger) -> set[str]:
    """Find the blobs that the events, the bots and the evals of every scope need."""

    @cache
    def snapshot(digest: str) -> Snapshot | None:
        with unless_damaged():
            return restore(digest, ledger.blobs)
        return None

    used, events = await ledger.all_references()
    named = (sha256 for event in events for sha256 in blobs_of(event.data, snapshot))
    await asyncio.to_thread(used.update, named)
    return used | await evals.blobs_of_all(ledger.database)


def blobs_of(fact: object, snapshot: Callable[[str], Snapshot | None]) -> Iterator[str]:
    """Yield the blobs that an event needs. `snapshot` is called after a listing is yielded."""
    match fact:
        case RunStarted():
            yield from (given.sha256 for given in fact.inputs if given.sha256)
        case Artifact() | CommandPrinted():
            yield fact.sha256
        case SkillPinned():
            yield fact.digest.removeprefix("sha256:")
            if pinned := snapshot(fact.digest):
                yield from pinned.files.values()


def _listed_blobs(
    manifests: set[str], bundles: set[str], blobs: Blobs
) -> tuple[set[str], set[skill_bundle.PackedSkill]]:
    """Find the blobs of a cluster's workspaces and skill bundles, and the skills in the latter."""
    used, skills = set(bundles), set[skill_bundle.PackedSkill]()
    for sha256 in manifests:
        with unless_damaged():
            used.update(blobs_in(sha256, blobs))
    for sha256 in bundles:
        with unless_damaged():
            skills.update(skill_bundle.contents(sha256, blobs))
    for skill in skills:
        used |= {skill.digest.removeprefix("sha256:"), skill.skill_md}
        with unless_damaged():
            used.update(restore(skill.digest, blobs).files.values())
    return used, skills


async def _sweep_folders(ledger: Ledger) -> int:
    """Remove the folders of deleted sessions, and the disposable ones that nobody is using."""
    home, patterns = ledger.blobs.home, workspace_store(ledger).disposable
    # Folders before rows: a session's row is made before its folder, so none is taken for dead.
    folders, sessions = list(home.glob("sessions/*")), await ledger.all_sessions()
    freed = await remove_folders(each for each in folders if each.name not in sessions)
    for folder in [folder for pattern in patterns for folder in home.glob(pattern)]:
        with suppress(Held):  # a folder is named after its user's lock
            async with ledger.database.hold(folder.stem):
                if not await _works_in_users_folder(ledger, folder.name):
                    freed += await remove_folders([folder])
    return freed


async def _works_in_users_folder(ledger: Ledger, session_id: str) -> bool:
    """Such a session is never saved, so no other machine has its files."""
    query = "SELECT scope FROM sessions WHERE id = ?"
    for (scope,) in await select(ledger.database, query, session_id):
        own = Ledger(ledger.database, ledger.blobs, Scope.from_key(scope))
        history = await own.history(session_id, whole=False)
        return any(started.workspace for started in facts_of(history, RunStarted))
    return False


def _sweep_caches() -> int:
    freed = package_cache.sweep(_UNUSED_CACHE_S)
    for index in (cache_dir() / "index").glob("*.db"):
        with suppress(FileNotFoundError):
            if (status := index.stat()).st_mtime < time.time() - _UNUSED_CACHE_S:
                index.unlink()
                freed += status.st_size
    return freed


async def forget_typed(ledger: Ledger, sessions: Iterable[str]) -> None:
    """Remove these sessions' prompts from `chat`'s history. Errors must not stop a deletion."""
    prompts = set[str]()
    for session_id in sessions:
        with suppress(SkillyardError):
            history = await ledger.history(session_id, whole=False)
            prompts.update(started.job.title for started in facts_of(history, RunStarted))
    with suppress(OSError):
        await asyncio.to_thread(chat_history.forget, prompts)
