"""In a cluster, a workspace follows its session from machine to machine.

It is saved after each command or write, before that effect settles, and restored by whoever goes
on. So the folders on a machine are only a cache.
"""

import asyncio
from collections.abc import Iterator

import msgspec

from skillyard.core import events as e
from skillyard.core.aio import uncancellable
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.limits import Limits, format_size
from skillyard.core.text import some_of, well_formed
from skillyard.storage import workspace_manifests
from skillyard.storage.blobs import Blobs
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.workspace import artifacts, snapshot
from skillyard.workspace import inputs as staging
from skillyard.workspace.workspace import Workspace


class WorkspaceManifest(msgspec.Struct, frozen=True):
    """A session's, or a bot's, which has only its workspace."""

    version: int = 1
    folders: dict[str, list[snapshot.Item]] = {}
    made: list[bytes] = []
    """The files that are the work of the session's last run."""
    bot: str | None = None
    """The bot's manifest as the session last saw it."""
    given: dict[str, e.Input] = {}
    """The inputs that its workspace has had."""


def read_manifest(sha256: str | None, blobs: Blobs) -> WorkspaceManifest:
    return (
        msgspec.msgpack.decode(blobs.get(sha256), type=WorkspaceManifest)
        if sha256
        else WorkspaceManifest()
    )


def put_manifest(manifest: WorkspaceManifest, blobs: Blobs) -> str:
    return blobs.put(msgspec.msgpack.encode(manifest)).sha256


async def files_of_bot(ledger: Ledger, bot: str) -> list[snapshot.Item]:
    sha256 = await workspace_manifests.of_bot(ledger.database, ledger.scope.key, bot)
    manifest = await asyncio.to_thread(read_manifest, sha256, ledger.blobs)
    return manifest.folders.get("workspace", [])


def not_saved(opening: str, left_out: list[str], limits: Limits) -> str:
    return (
        f"{opening} without {well_formed(some_of(left_out))}. A workspace is saved up to"
        f" {limits.saved_files:,} readable files (limits.saved_files) and"
        f" {format_size(limits.saved_bytes)} (limits.saved_bytes)."
    )


def blobs_in(sha256: str, blobs: Blobs) -> Iterator[str]:
    yield sha256
    for items in read_manifest(sha256, blobs).folders.values():
        yield from (item.sha256 for item in items if item.sha256)


def travels(started: e.RunStarted, blobs: Blobs) -> bool:
    """A folder of the user's own stays where it is, and the rest of its session with it."""
    return blobs.is_shared and not started.workspace


class WorkspaceSync:
    """It does nothing for a run that does not travel."""

    def __init__(self, ledger: Ledger, journal: Journal, workspace: Workspace) -> None:
        self._ledger, self.journal, self.workspace = ledger, journal, workspace
        self._session = self._bot = WorkspaceManifest()
        self._bot_sha256: str | None = None
        self._is_restored = False

    async def restore(self) -> None:
        database, started = self._ledger.database, self.journal.started
        if not travels(started, self._ledger.blobs):
            return
        session = await workspace_manifests.of_session(database, self.journal.session_id)
        if started.bot:
            scope = self._ledger.scope.key
            self._bot_sha256 = await workspace_manifests.of_bot(database, scope, started.bot.name)
        await self.warn_of(await uncancellable(asyncio.to_thread(self._restore, session)))
        self._is_restored = True

    async def warn_of(self, moved: dict[str, str]) -> None:
        if moved:
            await self.journal.warn(staging.warning_about(moved))

    async def save(self) -> None:
        """No command may be at work."""
        if not self._is_restored:
            return
        left_out: list[str] = []
        limits = self.journal.started.settings.limits
        if saved := await uncancellable(asyncio.to_thread(self._save, limits, left_out)):
            await self.journal.append(saved)
        if left_out:
            await self.journal.warn(not_saved("Another worker would go on", left_out, limits))

    def _restore(self, session: str | None) -> dict[str, str]:
        workspace, blobs = self.workspace, self._ledger.blobs
        self._session = read_manifest(session, blobs)
        self._bot = read_manifest(self._bot_sha256, blobs)
        workspace.skills.loans(workspace.files).take_back()
        for name, area in areas_of(workspace).items():
            snapshot.restore(area, blobs, (self._session.folders | self._bot.folders).get(name, []))
        staging.note_given(workspace, self._session.given | self._bot.given)
        moved = {}
        if any(e.facts_of(self.journal.events, e.InputStaged)):
            made, inputs = set(self._session.made), self.journal.started.inputs
            if self._session.bot != self._bot_sha256:  # another turn may have brought a namesake
                own = {i.path for i in inputs if artifacts.name_in(workspace.files, i.path) in made}
                moved = staging.stage(workspace, inputs, but=own)
            artifacts.mark(workspace, but=made)
        return moved

    def _save(self, limits: Limits, left_out: list[str]) -> e.WorkspaceSaved | None:
        blobs, changed = self._ledger.blobs, None
        own, shared = survey(self.workspace, limits, left_out)
        given = staging.given_so_far(self.workspace)
        if (bot := WorkspaceManifest(folders=shared, given=given if shared else {})) != self._bot:
            changed = put_manifest(bot, blobs)
        made = artifacts.made(self.workspace)
        session = WorkspaceManifest(
            folders=own, made=made, bot=changed or self._bot_sha256, given={} if shared else given
        )
        if session == self._session:
            return None
        sha256 = put_manifest(session, blobs)
        self._session, self._bot, self._bot_sha256 = session, bot, session.bot
        return e.WorkspaceSaved(sha256, changed)


def survey(
    workspace: Workspace, limits: Limits, left_out: list[str]
) -> tuple[dict[str, list[snapshot.Item]], dict[str, list[snapshot.Item]]]:
    """Store its files. Gives the session's folders, and the bot's."""
    ours = {
        "workspace": workspace.skills.loans(workspace.files).untouched().keys(),
        "skills": workspace.skills.pinned.keys(),
    }
    own = {
        name: items
        for name, area in areas_of(workspace).items()
        if (items := snapshot.save(area, workspace.blobs, limits, ours.get(name, ()), left_out))
    }
    is_shared = workspace.shared and "workspace" in own
    return own, {"workspace": own.pop("workspace")} if is_shared else {}


def areas_of(workspace: Workspace) -> dict[str, SafeDir]:
    areas = (workspace.files, workspace.skills, workspace.tmp, SafeDir(workspace.home))
    return {area.root.name: area for area in areas}
