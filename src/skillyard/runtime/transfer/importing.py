"""Brings an exported bot in: all is checked and staged first, then one transaction adds it."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO

from skillyard.assistant.memory import Memory
from skillyard.core.errors import bad_input
from skillyard.runtime.bots import find_bot, has_data, manifest_of
from skillyard.runtime.folders import bot_folder, session_folder
from skillyard.runtime.host import Host
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.transfer.arriving import Arrival
from skillyard.runtime.transfer.checking import Checker
from skillyard.runtime.transfer.pacing import alone_with, scratch_for, work_through
from skillyard.runtime.transfer.reading import Reader
from skillyard.runtime.transfer.report import Transferred, report
from skillyard.runtime.transfer.review import Review
from skillyard.runtime.transfer.staging import Staging
from skillyard.sandbox import artifacts
from skillyard.sandbox.beneath import remove_tree
from skillyard.sandbox.workspace import Workspace
from skillyard.storage import transfer
from skillyard.storage.database import Connection
from skillyard.storage.disk_set import DiskSet
from skillyard.storage.faults import StorageFault, writing_to
from skillyard.storage.finishing import finishing
from skillyard.storage.ledger import Ledger


async def load(host: Host, source: PathLike | IO[bytes]) -> Transferred:
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            reader = Reader(stack.enter_context(_open(source)), os.fspath(source))
        else:
            reader = Reader(source, "the export")
        bot = (await asyncio.to_thread(reader.header)).bot
        async with alone_with(host.ledger, bot):
            if await has_data(host, bot):
                raise transfer.has_data(bot)
            here = await find_bot(host, bot) if await manifest_of(host, bot) else None
            review = Review(host, bot, here)
            async with scratch_for(host.ledger, bot) as scratch:
                with (
                    writing_to(scratch),
                    closing(Staging(scratch)) as staging,
                    closing(DiskSet()) as ids,
                ):
                    await _load(host, bot, reader, review, staging, ids)
    return report(bot, reader.counts, review.paused, review.warnings())


async def _load(
    host: Host, bot: str, reader: Reader, review: Review, staging: Staging, ids: DiskSet
) -> None:
    ledger, here = host.ledger, review.manifest
    database, scope = ledger.database, ledger.scope.key

    def check_room(db: Connection) -> None:
        transfer.check_room(db, scope, bot, ids)

    def steps() -> Iterator[None]:
        with reader.naming_the_line():
            yield from map(checker.take, reader.records())

    memory = Memory(database, scope, bot, host.settings.limits)
    checker = Checker(bot, memory, staging, review, ids)
    await work_through(steps())
    if here and review.manifest and here.digest != review.manifest.digest:
        fix = f"Use another SKILLYARD_HOME, or first run `skillyard bot remove {bot}`."
        raise bad_input("bot_exists", f"The bot '{bot}' is here with another manifest.", fix)
    await finishing(database.read(check_room))  # so that a refusal leaves no blob behind
    await work_through(staging.store_blobs(ledger.blobs))
    if checker.manifest is not None:
        await asyncio.to_thread(ledger.blobs.put, checker.manifest)
    arrival = Arrival(host, review)
    await arrival.store(staging)

    def add(db: Connection) -> None:
        check_room(db)
        transfer.insert(db, scope, bot, arrival.rows(staging.rows()))
        if ledger.blobs.is_shared:
            arrival.put_folders(db, bot)

    if ledger.blobs.is_shared:
        await database.write(add, durable=True)
    else:
        await finishing(_commit_here(ledger, bot, staging, add, review.under_way))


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
