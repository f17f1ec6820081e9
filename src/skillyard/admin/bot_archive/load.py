"""Brings an exported bot in: all is checked and staged first, then one transaction adds it.

What an import stores of its own before it commits: skill bundles, and in a cluster files.
"""

import asyncio
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from skillyard.admin.bot_archive.exclusive import alone_with, scratch_for, work_through
from skillyard.admin.bot_archive.read import Checker, Reader
from skillyard.admin.bot_archive.report import Transferred, report
from skillyard.admin.bot_archive.review import Review
from skillyard.admin.bot_archive.staging import Staging
from skillyard.admin.skill_bundles import Repacker
from skillyard.bots.memory import Memory
from skillyard.core import export_format as f
from skillyard.core.aio import uncancellable
from skillyard.core.errors import bad_input
from skillyard.core.events import VERSION
from skillyard.core.fs.faults import StorageFault, writing_to
from skillyard.core.fs.safe_dir import SafeDir, remove_tree
from skillyard.runtime.bot_lookup import find_bot, has_data, manifest_of
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.services import Services
from skillyard.storage import event_rows, transfer, workspace_manifests
from skillyard.storage.database import Connection
from skillyard.storage.ledger import Ledger
from skillyard.storage.transfer import DiskSet
from skillyard.workspace import artifacts, snapshot
from skillyard.workspace import store as workspace_sync
from skillyard.workspace.folders import bot_folder, session_folder
from skillyard.workspace.workspace import Workspace


async def load(services: Services, source: PathLike | IO[bytes]) -> Transferred:
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            reader = Reader(stack.enter_context(_open(source)), os.fspath(source))
        else:
            reader = Reader(source, "the export")
        bot = (await asyncio.to_thread(reader.header)).bot
        async with alone_with(services.ledger, bot):
            if await has_data(services, bot):
                raise transfer.has_data(bot)
            here = await find_bot(services, bot) if await manifest_of(services, bot) else None
            review = Review(services, bot, here)
            async with scratch_for(services.ledger, bot) as scratch:
                with (
                    writing_to(scratch),
                    closing(Staging(scratch)) as staging,
                    closing(DiskSet()) as ids,
                ):
                    await _load(services, bot, reader, review, staging, ids)
    return report(bot, reader.counts, review.paused, review.warnings())


async def _load(
    services: Services, bot: str, reader: Reader, review: Review, staging: Staging, ids: DiskSet
) -> None:
    ledger, here = services.ledger, review.manifest
    database, scope = ledger.database, ledger.scope.key

    def check_room(db: Connection) -> None:
        transfer.check_room(db, scope, bot, ids)

    def steps() -> Iterator[None]:
        with reader.naming_the_line():
            yield from map(checker.take, reader.records())

    memory = Memory(database, scope, bot, services.settings.limits)
    checker = Checker(bot, memory, staging, review, ids)
    await work_through(steps())
    if here and review.manifest and here.digest != review.manifest.digest:
        fix = f"Use another SKILLYARD_HOME, or first run `skillyard bot remove {bot}`."
        raise bad_input("bot_exists", f"The bot '{bot}' is here with another manifest.", fix)
    await uncancellable(database.read(check_room))  # so that a refusal leaves no blob behind
    await work_through(staging.store_blobs(ledger.blobs))
    if checker.manifest is not None:
        await asyncio.to_thread(ledger.blobs.put, checker.manifest)
    arrival = Arrival(services, review)
    await arrival.store(staging)

    def add(db: Connection) -> None:
        check_room(db)
        transfer.insert(db, scope, bot, arrival.rows(staging.rows()))
        if ledger.blobs.is_shared:
            arrival.put_folders(db, bot)

    if ledger.blobs.is_shared:
        await database.write(add, durable=True)
    else:
        await uncancellable(_commit_here(ledger, bot, staging, add, review.under_way))


async def _commit_here(
    ledger: Ledger,
    bot: str,
    staging: Staging,
    add: Callable[[Connection], None],
    under_way: set[str],
) -> None:
    folder = bot_folder(ledger.blobs, ledger.scope, bot)

    def change(db: Connection) -> None:
        add(db)
        # Last, so that the files and the rows appear as nearly together as they can.
        folder.mkdir(0o700, exist_ok=True)
        staging.workspace.replace(folder / "workspace")

    try:
        await ledger.database.write(change, durable=True)
    except Exception:
        await asyncio.to_thread(remove_tree, folder)
        raise
    for session in under_way:
        await asyncio.to_thread(_set_aside, session_folder(ledger.blobs, session), folder, ledger)


def _set_aside(session: Path, shared: Path, ledger: Ledger) -> None:
    """As if another session had taken over: what the run makes once resumed is its artifacts."""
    with suppress(OSError, StorageFault):  # the bot is in; the run would say what it cannot deliver
        workspace = Workspace(session, None, ledger.blobs, shared)
        artifacts.mark(workspace)
        artifacts.pause(workspace)


def _open(path: PathLike) -> IO[bytes]:
    try:
        return Path(path).expanduser().open("rb")
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror}."
        raise bad_input("file_unreadable", message, "Check the path.") from None


class Arrival:
    def __init__(self, services: Services, review: Review) -> None:
        self._services, self._review, self._blobs = services, review, services.ledger.blobs
        self._repacker = Repacker(self._blobs, services.settings.limits, review.notes)
        self._starts: dict[str, tuple[str | None, str | None]] = {}
        self._files = self._under_way = ""

    async def store(self, staging: Staging) -> None:
        for roots in self._review.skill_roots:
            await uncancellable(asyncio.to_thread(self._repacker.of, roots))
        for run_id, started in self._review.starts.items():
            own = self._repacker.repacked(started)
            self._starts[run_id] = await event_rows.encode(own, self._blobs)
        for run_id, started in self._review.ended_starts.items():
            self._starts[run_id] = await event_rows.encode(started, self._blobs)
        if self._blobs.is_shared:
            await uncancellable(asyncio.to_thread(self._save, SafeDir(staging.workspace)))

    def rows(self, staged: Iterable[f.Row]) -> Iterator[f.Row]:
        """An ended run keeps the skill bundle that it names: nothing reads that."""
        start = None
        for row in staged:
            match row:
                case f.Run():
                    start = self._starts.get(row.id)
                case f.Event(seq=1) if start:
                    data = msgspec.Raw(start[0]) if start[0] else f.NO_DATA
                    row = replace(row, v=VERSION, data=data, blob=start[1])
                case f.Schedule():
                    plan = self._review.plan(row.plan)
                    row = replace(row, plan=replace(plan, run=self._repacker.repacked(plan.run)))
            yield row

    def put_folders(self, db: Connection, bot: str) -> None:
        workspace_manifests.put_bot(db, self._services.ledger.scope.key, bot, self._files)
        for session in self._review.under_way:
            workspace_manifests.put_session(db, session, self._under_way)

    def _save(self, workspace: SafeDir) -> None:
        blobs, limits, left_out = self._blobs, self._services.settings.limits, list[str]()
        items = snapshot.save(workspace, blobs, limits, (), left_out)
        self._files = workspace_sync.put_manifest(
            workspace_sync.WorkspaceManifest(folders={"workspace": items}), blobs
        )
        self._under_way = workspace_sync.put_manifest(
            workspace_sync.WorkspaceManifest(bot=self._files), blobs
        )
        if left_out:
            self._review.notes.append(workspace_sync.not_saved("The bot is", left_out, limits))
