"""Where workspaces are kept between runs: in this machine's folders, or in a cluster's bucket."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from skillyard.core import events as e
from skillyard.core.aio import interruptible, uncancellable
from skillyard.core.errors import SkillyardError
from skillyard.core.fs.faults import StorageFault, writing_to
from skillyard.core.fs.safe_dir import SafeDir, remove_tree
from skillyard.core.limits import Limits
from skillyard.core.text import some_of, well_formed
from skillyard.storage import workspace_manifests
from skillyard.storage.database import Connection
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.workspace import artifacts, input_copies, inputs, snapshot
from skillyard.workspace.bot_files import LocalFiles, SavedFiles
from skillyard.workspace.folders import (
    bot_folder,
    folder_owners,
    name_owner,
    scratch_folder,
    session_folder,
)
from skillyard.workspace.skill_copies import LinkedSkillFiles
from skillyard.workspace.snapshot import WorkspaceManifest
from skillyard.workspace.workspace import Workspace

_LAST = "last"  # in a bot's folder, the id of the session that last used it
AddRows = Callable[[Connection], None]


def workspace_store(ledger: Ledger) -> "WorkspaceStore":
    return ClusterStore(ledger) if ledger.blobs.is_shared else WorkspaceStore(ledger)


class WorkspaceStore:
    """Keeps workspaces on this machine, where their folders are the only copy."""

    disposable: tuple[str, ...] = ("bots/*.moving",)
    """Patterns of the folders that `gc` may remove when nobody is using them."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._blobs = ledger, ledger.blobs

    async def open(self, journal: Journal, *, has_bot_lock: bool = True) -> "OpenWorkspace":
        """Make a run's folders ready for it on this machine."""
        return OpenWorkspace(journal, await self._with_inputs(journal, in_bot_folder=True))

    async def recover(self, journal: Journal) -> None:
        """Remove the files that the run's last owner was writing when it died."""
        await asyncio.to_thread(self._workspace_of(journal, in_bot_folder=True).recover)

    async def files_of(self, bot: str) -> LocalFiles | SavedFiles:
        return LocalFiles(self._bot_folder(bot) / "workspace")

    async def has_files(self, bot: str) -> bool:
        folder = self._bot_folder(bot) / "workspace"
        return folder.is_dir() and any(folder.iterdir())

    async def bots(self) -> list[str]:
        """Name the scope's bots that have a workspace."""
        owners = await asyncio.to_thread(folder_owners, self._blobs)
        return [bot for scope, bot in owners if scope == self._ledger.scope.key]

    @asynccontextmanager
    async def read_bot(
        self, bot: str, sessions: Collection[str]
    ) -> AsyncIterator[tuple[SafeDir, set[str]]]:
        """Yield a bot's workspace, and the skills' files that these sessions have linked in it."""
        files = SafeDir(self._bot_folder(bot) / "workspace")
        links = (LinkedSkillFiles(session_folder(self._blobs, each), files) for each in sessions)
        yield files, {path for each in links for path in each.untouched()}

    async def add_bot(
        self, bot: str, files: Path, under_way: Collection[str], add_rows: AddRows, limits: Limits
    ) -> list[str]:
        """Make `files` a new bot's workspace, in one transaction with its rows. Returns warnings.

        `under_way` names the sessions with an unfinished run that had begun to work there.
        """
        folder = self._bot_folder(bot)

        def add(db: Connection) -> None:
            add_rows(db)
            # Last, so that the files and the rows appear as nearly together as they can.
            folder.mkdir(0o700, exist_ok=True)
            name_owner(folder, self._ledger.scope, bot)
            files.replace(folder / "workspace")

        def pause(session: str) -> None:
            """Record a baseline, so that the imported files do not count as the run's artifacts."""
            with suppress(OSError, StorageFault):  # the run will report what it cannot deliver
                own = session_folder(self._blobs, session)
                artifacts.mark(workspace := Workspace(own, None, self._blobs, folder))
                artifacts.pause(workspace)

        async def commit() -> None:
            try:
                await self._ledger.database.write(add, durable=True)
            except Exception:
                await asyncio.to_thread(remove_tree, folder)
                raise
            for session in under_way:
                await asyncio.to_thread(pause, session)

        await uncancellable(commit())
        return []

    def _bot_folder(self, bot: str) -> Path:
        return bot_folder(self._blobs, self._ledger.scope, bot)

    async def _with_inputs(self, journal: Journal, *, in_bot_folder: bool) -> Workspace:
        workspace = self._workspace_of(journal, in_bot_folder=in_bot_folder)
        if input_copies.dropped(workspace):
            await interruptible(input_copies.restore, workspace)
        return workspace

    def _workspace_of(self, journal: Journal, *, in_bot_folder: bool) -> Workspace:
        started, folder = journal.started, session_folder(self._blobs, journal.session_id)
        if started.workspace:
            return Workspace(folder, Path(started.workspace), self._blobs)
        shared = self._bot_folder(started.bot.name) if started.bot and in_bot_folder else None
        return Workspace(folder, None, self._blobs, shared)


class ClusterStore(WorkspaceStore):
    """Keeps workspaces as manifests in the bucket. The folders on a machine are only a cache."""

    disposable = ("sessions/*", "bots/*")

    async def open(self, journal: Journal, *, has_bot_lock: bool = True) -> "OpenWorkspace":
        """Restore a run's folders. Without the bot's lock, its files go in the session's own."""
        if journal.started.workspace:  # the user's own folder stays put, and its session with it
            return await super().open(journal)
        bot = journal.started.bot
        opened = SyncedWorkspace(
            journal, await self._with_inputs(journal, in_bot_folder=has_bot_lock)
        )
        await opened.restore(
            await workspace_manifests.of_session(self._ledger.database, journal.session_id),
            await self._manifest_of(bot.name) if bot else None,
        )
        return opened

    async def files_of(self, bot: str) -> SavedFiles:
        root = self._bot_folder(bot) / "workspace"
        return SavedFiles(root, await self._items_of(bot), self._blobs)

    async def has_files(self, bot: str) -> bool:
        return bool(await self._items_of(bot))

    async def bots(self) -> list[str]:
        return await workspace_manifests.bots(self._ledger.database, self._ledger.scope.key)

    @asynccontextmanager
    async def read_bot(
        self, bot: str, sessions: Collection[str]
    ) -> AsyncIterator[tuple[SafeDir, set[str]]]:
        """Yield a fresh copy of a bot's workspace, since this machine's may be out of date."""
        items = await self._items_of(bot)
        async with scratch_folder(self._bot_folder(bot)) as scratch:
            files = SafeDir(scratch / "workspace")
            await uncancellable(asyncio.to_thread(snapshot.restore, files, self._blobs, items))
            yield files, set()

    async def add_bot(
        self, bot: str, files: Path, under_way: Collection[str], add_rows: AddRows, limits: Limits
    ) -> list[str]:
        blobs, left_out = self._blobs, list[str]()

        def save() -> tuple[str, str]:
            items = snapshot.save(SafeDir(files), (), blobs, limits, left_out)
            of_bot = WorkspaceManifest(folders={"workspace": items}).put(blobs)
            return of_bot, WorkspaceManifest(bot=of_bot).put(blobs)

        def add(db: Connection) -> None:
            add_rows(db)
            workspace_manifests.put_bot(db, self._ledger.scope.key, bot, of_bot)
            for session in under_way:
                workspace_manifests.put_session(db, session, of_session)

        of_bot, of_session = await uncancellable(asyncio.to_thread(save))
        await self._ledger.database.write(add, durable=True)
        return [snapshot.not_saved("The bot is", left_out, limits)] if left_out else []

    async def _manifest_of(self, bot: str) -> str | None:
        return await workspace_manifests.of_bot(self._ledger.database, self._ledger.scope.key, bot)

    async def _items_of(self, bot: str) -> list[snapshot.Item]:
        sha256 = await self._manifest_of(bot)
        manifest = await asyncio.to_thread(WorkspaceManifest.read, sha256, self._blobs)
        return manifest.folders.get("workspace", [])


class OpenWorkspace:
    """A workspace while a run works in it."""

    def __init__(self, journal: Journal, workspace: Workspace) -> None:
        self.journal, self.workspace = journal, workspace

    @property
    def is_shared(self) -> bool:
        """Whether a bot's other sessions, or a cluster's other machines, work in it too."""
        return bool(self.workspace.shared) or self.workspace.blobs.is_shared

    async def stage_inputs(self) -> None:
        """Put the run's inputs in place and mark the baseline for artifacts, once for each run."""
        if self.workspace.shared:
            await self._warn_of(await uncancellable(asyncio.to_thread(self._take_over)))
        if not self._is_staged():
            await self._warn_of(moved := await interruptible(self._stage))
            await self.save()
            await self.journal.append(e.InputStaged(moved))
        elif any(e.facts_of(self.journal.events, e.RunEnded)):  # it goes on with a higher limit
            await interruptible(self._mark_again)

    async def save(self) -> None:
        """Save what has changed, which only a cluster needs. No command may be running."""

    def _mark_again(self) -> None:
        """Record a new baseline for a run that is resumed after its end, which removed the old."""
        if not artifacts.marked_at(self.workspace):
            artifacts.mark(self.workspace)

    def _is_staged(self) -> bool:
        return any(e.facts_of(self.journal.events, e.InputStaged))

    def _stage(self) -> dict[str, str]:
        for reset in e.facts_of(self.journal.events, e.SkillReset):
            self.workspace.skills.forget(reset.name)
        # A baseline is left only if background commands went on after the last run.
        undelivered = [] if self.is_shared else artifacts.made(self.workspace)
        moved = inputs.stage(self.workspace, self.journal.started.inputs)
        artifacts.mark(self.workspace, but=set(undelivered))
        return moved

    def _take_over(self) -> dict[str, str]:
        """Take a bot's workspace from the last session, which may be waiting or have died in it.

        The bot's lock must be held. Safe to repeat after a crash. Returns the renamed files.
        """
        workspace, shared = self.workspace, self.workspace.ours[-1]
        last = own = workspace.folder.name
        with suppress(FileNotFoundError):
            last = (shared / _LAST).read_text()
        if last != own and (other := workspace.sibling(last)):
            other.recover()
            artifacts.pause(other)
            other.links.unlink()
        with writing_to(shared):
            SafeDir(shared).write(_LAST, [own.encode()], durable=True)
            if bot := self.journal.started.bot:
                name_owner(shared, self.journal.scope, bot.name)
        moved = {}
        if (changed := artifacts.own_while_paused(workspace)) is not None:
            # Another turn may have brought a file with an input's name.
            moved = inputs.stage(workspace, self.journal.started.inputs, but=changed)
        artifacts.unpause(workspace)
        return moved

    async def _warn_of(self, moved: dict[str, str]) -> None:
        if moved:
            names = some_of([f"{old} is now {new}" for old, new in moved.items()])
            await self.journal.warn(
                f"Renamed in the workspace, to make way for this run's files: {names}."
            )


class SyncedWorkspace(OpenWorkspace):
    """A workspace that is saved after each command or write, before that effect settles."""

    async def restore(self, of_session: str | None, of_bot: str | None) -> None:
        """Bring this machine's folders in line with the manifests of these hashes."""
        moved = await uncancellable(asyncio.to_thread(self._restore, of_session, of_bot))
        await self._warn_of(moved)

    async def stage_inputs(self) -> None:
        """Fail a run that has moved here without some of its files: its result could be wrong."""
        unsaved = self._session.unsaved
        if unsaved and self._is_staged() and not snapshot.has_unsaved(self.workspace.files):
            raise SkillyardError(
                "workspace_incomplete",
                f"The run cannot go on at this worker, which lacks {unsaved}.",
                "Start a new run with a higher limits.saved_files or limits.saved_bytes.",
            )
        await super().stage_inputs()

    async def save(self) -> None:
        limits, left_out = self.journal.started.settings.limits, list[str]()
        if saved := await uncancellable(asyncio.to_thread(self._save, limits, left_out)):
            await self.journal.append(saved)
        if left_out:
            warning = snapshot.not_saved("Another worker would go on", left_out, limits)
            await self.journal.warn(warning)

    def _take_over(self) -> dict[str, str]:
        """Nothing is left to do: `restore` has replaced what the last session left."""
        return {}

    def _restore(self, of_session: str | None, of_bot: str | None) -> dict[str, str]:
        workspace, blobs, moved = self.workspace, self.workspace.blobs, {}
        self._session = WorkspaceManifest.read(of_session, blobs)
        self._bot, self._bot_sha256 = WorkspaceManifest.read(of_bot, blobs), of_bot
        workspace.links.unlink()
        for name, area, _ in workspace.areas():
            snapshot.restore(area, blobs, (self._session.folders | self._bot.folders).get(name, []))
        inputs.record_given(workspace, self._session.given | self._bot.given)
        if self._is_staged():
            made, given = set(self._session.made), self.journal.started.inputs
            if self._session.bot != of_bot:  # another turn may have brought a file of the same name
                own = {i.path for i in given if artifacts.name_in(workspace.files, i.path) in made}
                moved = inputs.stage(workspace, given, but=own)
            artifacts.mark(workspace, but=made)
        return moved

    def _save(self, limits: Limits, left_out: list[str]) -> e.WorkspaceSaved | None:
        workspace, blobs = self.workspace, self.workspace.blobs
        folders, unsaved = {}, ""
        for name, area, ours in workspace.areas():
            if items := snapshot.save(area, ours, blobs, limits, skipped := list[str]()):
                folders[name] = items
            if skipped and area is workspace.files:
                unsaved = well_formed(some_of(skipped))
            left_out += skipped
        bot, given = WorkspaceManifest(), inputs.given_so_far(workspace)
        if workspace.shared and "workspace" in folders:
            bot = WorkspaceManifest(folders={"workspace": folders.pop("workspace")}, given=given)
            given = {}
        changed = bot.put(blobs) if bot != self._bot else None
        made, of_bot = artifacts.made(workspace), changed or self._bot_sha256
        session = WorkspaceManifest(
            folders=folders, made=made, bot=of_bot, given=given, unsaved=unsaved
        )
        if session == self._session:
            return None
        saved = e.WorkspaceSaved(session.put(blobs), changed)
        self._session, self._bot, self._bot_sha256 = session, bot, of_bot
        return saved
