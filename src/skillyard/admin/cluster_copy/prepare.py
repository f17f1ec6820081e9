"""Stores what a cluster needs and one machine does not: workspace manifests and skill bundles."""

import asyncio
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from skillyard.bots.manifest import DEFAULT
from skillyard.bots.schedules import EACH_RUN
from skillyard.core.aio import uncancellable
from skillyard.core.events import RunStarted
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.safe_dir import SafeDir, remove_tree
from skillyard.core.fs.write import private_folder
from skillyard.core.limits import Limits
from skillyard.core.results import UNFINISHED
from skillyard.core.scope import Scope
from skillyard.core.upgrade import read_plan
from skillyard.runtime.pin_skills import BundledSkills
from skillyard.runtime.request import for_a_worker
from skillyard.skills import skill_bundle
from skillyard.skills.snapshot import restore
from skillyard.storage import event_rows
from skillyard.storage.blobs import Blobs
from skillyard.storage.cluster.loading import Changes
from skillyard.storage.database import select
from skillyard.storage.ledger import Ledger
from skillyard.tools.session_skills import Disclosure
from skillyard.workspace import artifacts, input_copies, snapshot
from skillyard.workspace.folders import bot_folder, bot_lock_name, folder_owners, session_folder
from skillyard.workspace.snapshot import WorkspaceManifest
from skillyard.workspace.workspace import Workspace

# Each session, with the run that worked in it last: the first unfinished one, or else the newest.
_SESSIONS = f"""
    SELECT scope, bot, session_id, id FROM runs WHERE number IN (
        SELECT COALESCE(
            min(number) FILTER (WHERE status IN {UNFINISHED}), max(number)
        ) FROM runs GROUP BY session_id
    ) ORDER BY number
"""
_BOTS = """
    SELECT scope, bot FROM sessions WHERE bot != '' UNION SELECT scope, name FROM bots
    UNION SELECT scope, bot FROM memories UNION SELECT scope, bot FROM schedules
"""
_UNFINISHED_STARTS = f"""
    SELECT number, id, background, {event_rows.COLUMNS} FROM runs JOIN events ON run = number
    WHERE seq = 1 AND status IN {UNFINISHED} ORDER BY number
"""
_SCHEDULES = "SELECT scope, bot, id, plan FROM schedules WHERE next_at IS NOT NULL ORDER BY 1, 2, 3"
_SCOPES = "SELECT scope FROM sessions UNION SELECT scope FROM tokens"


class _Session(NamedTuple):
    id: str
    bot_lock: str
    workspace: Workspace


class Preparation:
    """Saves workspaces and packs skills into the bucket, and notes the new rows in `changes`."""

    def __init__(
        self, source: Ledger, bucket: Blobs, limits: Limits, changes: Changes, warnings: list[str]
    ) -> None:
        self._source, self._bucket, self._limits = source, bucket, limits
        self._changes, self._warnings, self._skills = changes, warnings, BundledSkills(bucket)

    async def save_workspaces(self) -> None:
        """Save each session and bot, as if a cluster's worker had left it."""
        rows = await select(self._source.database, _SESSIONS)
        sessions = [found for row in rows if (found := await self._session(*row))]
        saved: dict[str, str] = {}
        for lock, (scope, bot) in (await self._bots()).items():
            users = [each.workspace for each in sessions if each.bot_lock == lock]
            if sha256 := await uncancellable(asyncio.to_thread(self._save_bot, lock, bot, users)):
                self._changes.bot_folders.append((scope, bot, sha256))
                saved[lock] = sha256
        for each in sessions:
            sha256 = await asyncio.to_thread(self._save_session, each, saved.get(each.bot_lock))
            self._changes.session_folders.append((each.id, sha256))

    async def pack_skills(self) -> None:
        """Give each unfinished run and each schedule a bundle of its skills."""
        source, bucket, changes = self._source, self._bucket, self._changes
        for number, run_id, background, *row in await select(source.database, _UNFINISHED_STARTS):
            started = event_rows.decode(run_id, row, source.blobs).data
            started = await asyncio.to_thread(self._packed, run_id, started, run_id, ())
            started = for_a_worker(started, run_id, bucket) if background else started
            changes.starts[number] = await event_rows.encode(started, bucket)
        for scope, bot, name, text in await select(source.database, _SCHEDULES):
            plan, who = read_plan(text), f"The schedule '{name}' of '{bot}'"
            run = await asyncio.to_thread(self._packed, who, plan.run, EACH_RUN, plan.files)
            changes.plans[scope, bot, name] = msgspec.json.encode(replace(plan, run=run)).decode()

    def new_blobs(self) -> Iterator[str]:
        changes = self._changes
        yield from filter(None, (blob for _, blob in changes.starts.values()))
        for *_, manifest in (*changes.session_folders, *changes.bot_folders):
            yield from snapshot.blobs_in(manifest, self._bucket)
        for bundle in set(self._skills.adopted.values()):
            yield from skill_bundle.blobs_in(bundle, self._bucket)

    def _packed(self, who: str, run: RunStarted, run_id: str, files: Collection[str]) -> RunStarted:
        if run.parent:  # an eval has packed its skills already
            return run
        warn = self._warnings.append
        if gone := [root for root in run.skill_roots if not os.path.isdir(root)]:
            warn(f"{who} lacks the skills in {', '.join(gone)}: there is none here.")
        own = [run.workspace, for_a_worker(run, run_id, self._bucket).out_dir, *files]
        if named := ", ".join(filter(None, dict.fromkeys(own))):
            warn(f"{who} uses {named}, which every worker that may take it must have.")
        if gone and len(gone) == len(run.skill_roots):
            return replace(run, skill_bundle=None)
        return self._skills.adopt(run, self._limits, self._warnings)

    async def _session(self, key: str, bot: str, session_id: str, run_id: str) -> _Session | None:
        scope, blobs = Scope.from_key(key), self._source.blobs
        if not (folder := session_folder(blobs, session_id)).is_dir():
            return None
        ledger = Ledger(self._source.database, blobs, scope)
        [first] = await ledger.trace(run_id, 0, 1)
        if first.data.workspace:
            await asyncio.to_thread(self._keep_here, folder)
            return None
        workspace = Workspace(folder, None, blobs, bot_folder(blobs, scope, bot) if bot else None)
        if any(workspace.skills.root.iterdir()):
            for pin in Disclosure(await ledger.history(session_id, whole=False)).pinned.values():
                workspace.skills.add(pin.name, restore(pin.digest, blobs).files)
        return _Session(session_id, bot_lock_name(scope, bot), workspace)

    async def _bots(self) -> dict[str, tuple[str, str]]:
        """Map each bot's folder name, which is a hash, to its scope and name."""
        database, root = self._source.database, self._source.blobs.home / "bots"
        scopes = {Scope().key, *(scope for (scope,) in await select(database, _SCOPES))}
        named = [*await select(database, _BOTS), *((scope, DEFAULT) for scope in scopes)]
        named += await asyncio.to_thread(folder_owners, self._source.blobs)
        bots = {
            bot_lock_name(Scope.from_key(scope), bot): (scope, bot) for scope, bot in sorted(named)
        }
        self._warnings += [
            f"{folder} was not copied: its bot has no manifest, session, memory or schedule left."
            for folder in sorted(root.glob("*/workspace"))
            if folder.parent.name not in bots and any(folder.iterdir())
        ]
        return bots

    def _save_bot(self, lock: str, bot: str, users: list[Workspace]) -> str | None:
        files = SafeDir(self._source.blobs.home / "bots" / lock / "workspace")
        linked = {path for each in users for path in each.links.untouched()}
        items = self._save(files, linked, f"The bot '{bot}'") if files.root.is_dir() else []
        return WorkspaceManifest(folders={"workspace": items}).put(self._bucket) if items else None

    def _save_session(self, session: _Session, of_bot: str | None) -> str:
        workspace, made = session.workspace, artifacts.made(session.workspace)
        folders = {
            name: items
            for name, area, ours in workspace.areas()
            if not (workspace.shared and area is workspace.files)
            and (items := self._save(area, ours, f"The {name} of {session.id}"))
        }
        if dropped := input_copies.dropped(workspace):
            folders["workspace"] = [*folders.get("workspace", []), *dropped]
        if (own := artifacts.own_while_paused(workspace)) is not None:
            # What has changed in the bot's workspace since then is the work of other runs.
            made = [name for name in made if not name.startswith(b"workspace/")]
            made += [artifacts.name_in(workspace.files, path) for path in sorted(own)]
            of_bot = None
        return WorkspaceManifest(folders=folders, made=made, bot=of_bot).put(self._bucket)

    def _save(self, area: SafeDir, ours: Collection[str], whose: str) -> list[snapshot.Item]:
        blobs, limits, left_out = self._source.blobs, self._limits, list[str]()
        items = snapshot.save(area, ours, blobs, limits, left_out, use_cache=False)
        if left_out:
            self._warnings.append(snapshot.not_saved(f"{whose} is copied", left_out, limits))
        return items

    def _keep_here(self, folder: Path) -> None:
        """Copy a session's folder locally. One that works in the user's folder is never saved."""
        target = session_folder(self._bucket, folder.name)
        with writing_to(target):
            private_folder(target.parent)
            remove_tree(target)
            shutil.copytree(folder, target, symlinks=True, copy_function=_copy_if_regular)


def _copy_if_regular(source: str, target: str) -> None:
    if stat.S_ISREG(os.lstat(source).st_mode):
        shutil.copy2(source, target)
