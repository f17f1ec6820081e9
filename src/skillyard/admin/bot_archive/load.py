"""Imports a bot: the whole file is checked and staged first, then one transaction adds it."""

import asyncio
import errno
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from skillyard.admin.bot_archive.check import Checker
from skillyard.admin.bot_archive.review import Review
from skillyard.admin.bot_archive.staging import Staging
from skillyard.admin.bot_archive.transfer import Transferred, bot_locked, report, work_through
from skillyard.bots.manifest import original_of
from skillyard.bots.memory import Memory
from skillyard.core import export_format as f
from skillyard.core.aio import uncancellable
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import VERSION, RunChanged, RunStarted
from skillyard.core.fs.faults import writing_to
from skillyard.core.limits import MIB
from skillyard.core.text import shorten, well_formed
from skillyard.core.upgrade import read_plan
from skillyard.runtime.bot_lookup import find_bot, has_data, manifest_of
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.pin_skills import skill_source
from skillyard.runtime.services import Services
from skillyard.storage import event_rows, transfer
from skillyard.storage.database import Connection
from skillyard.storage.transfer import DiskSet
from skillyard.workspace.folders import bot_folder, scratch_folder
from skillyard.workspace.store import workspace_store

_LINE_BYTES = 64 * MIB
_AGAIN = "Nothing was imported. Export the bot again."


async def load(services: Services, source: PathLike | IO[bytes]) -> Transferred:
    ledger = services.ledger
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the export"
    with _opened(source) as file:
        reader = _Reader(file, name)
        bot = (await asyncio.to_thread(reader.header)).bot
        async with bot_locked(ledger, bot):
            if await has_data(services, bot):
                raise transfer.bot_exists(bot)
            has_manifest = await manifest_of(services, original_of(bot))
            here = await find_bot(services, bot) if has_manifest else None
            review = Review(services, bot, here)
            async with scratch_folder(bot_folder(ledger.blobs, ledger.scope, bot)) as scratch:
                with (
                    writing_to(scratch),
                    closing(Staging(scratch)) as staging,
                    closing(DiskSet()) as ids,
                ):
                    await _load(services, bot, reader, review, staging, ids)
    return report(bot, reader.counts, review.paused, review.warnings())


async def _load(
    services: Services, bot: str, reader: "_Reader", review: Review, staging: Staging, ids: DiskSet
) -> None:
    ledger, here, limits = services.ledger, review.manifest, services.settings.limits
    database, scope = ledger.database, ledger.scope.key

    def steps() -> Iterator[None]:
        with reader.naming_the_line():
            yield from map(checker.take, reader.records())

    def check_no_conflict(db: Connection) -> None:
        transfer.check_no_conflict(db, scope, bot, ids)

    def add_rows(db: Connection) -> None:
        check_no_conflict(db)
        transfer.insert(db, scope, bot, rows())

    checker = Checker(bot, Memory(database, scope, bot, limits), staging, review, ids)
    await work_through(steps())
    if here and review.manifest and here.digest != review.manifest.digest:
        fix = f"Use another SKILLYARD_HOME, or first run `skillyard bot remove {bot}`."
        raise bad_input("bot_exists", f"The bot '{bot}' is here with another manifest.", fix)
    await uncancellable(database.read(check_no_conflict))  # so that a refusal leaves no blob behind
    await work_through(staging.store_blobs(ledger.blobs))
    if checker.manifest is not None:
        await asyncio.to_thread(ledger.blobs.put, checker.manifest)
    rows = await _reviewed_rows(services, review, staging)
    store = workspace_store(ledger)
    review.notes += await store.add_bot(bot, staging.workspace, review.under_way, add_rows, limits)


async def _reviewed_rows(
    services: Services, review: Review, staging: Staging
) -> Callable[[], Iterator[f.Row]]:
    """Return a reader of the staged rows, with the review's changes and this machine's skills.

    An ended run keeps the skill bundle that it names, since nothing reads that.
    """
    blobs = services.ledger.blobs
    skills = skill_source(blobs)

    async def adopted(run: RunStarted) -> RunStarted:
        limits = services.settings.limits
        return await uncancellable(asyncio.to_thread(skills.adopt, run, limits, review.notes))

    plans = {key: replace(each, run=await adopted(each.run)) for key, each in review.plans.items()}
    starts = review.ended_starts | {key: await adopted(run) for key, run in review.starts.items()}
    encoded = {key: await event_rows.encode(run, blobs) for key, run in starts.items()}

    changes = {  # or one would bring back what the review took away
        key: await event_rows.encode(RunChanged(run.settings, run.own_model), blobs)
        for key, run in starts.items()
    }

    def rows() -> Iterator[f.Row]:
        reviewed = {}
        for row in staging.rows():
            match row:
                case f.Run():
                    reviewed = {
                        "run.started": encoded.get(row.id),
                        "run.changed": changes.get(row.id),
                    }
                case f.Event() if start := reviewed.get(row.event):
                    data = msgspec.Raw(start[0]) if start[0] else f.NO_DATA
                    row = replace(row, v=VERSION, data=data, blob=start[1])
                case f.Schedule():
                    row = replace(row, plan=plans[row.id])
            yield row

    return rows


def _opened(source: PathLike | IO[bytes]) -> AbstractContextManager[IO[bytes]]:
    if not isinstance(source, str | os.PathLike):
        return nullcontext(source)
    try:
        return Path(source).expanduser().open("rb")
    except OSError as error:
        message = f"Cannot read {source}: {error.strerror}."
        raise bad_input("file_unreadable", message, "Check the path.") from None


class _Version(msgspec.Struct):
    """The part of the header that every version of the format has."""

    format: str
    version: int


class _Planned(msgspec.Struct):
    """The one part of a record whose shape may be an older one."""

    plan: msgspec.Raw = f.NO_DATA


class _Reader:
    """Reads an export's lines as records, and knows which line a fault is on."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.counts = Counter[str]()
        self._file, self._name, self._number = file, well_formed(name), 0
        self._decoder = msgspec.json.Decoder[f.Record](f.Record)

    def header(self) -> f.Header:
        with self.naming_the_line():
            line = self._line()
            try:
                found = msgspec.json.decode(line, type=_Version)
            except msgspec.DecodeError:
                found = None
            if not found or found.format != f.FORMAT:
                fix = "Give a file that `skillyard bot export` wrote."
                raise bad_input("export_invalid", "this is not a bot's export.", fix)
            if found.version != f.VERSION:
                message = f"it is of version {found.version}, and this Skillyard reads {f.VERSION}."
                raise bad_input("export_invalid", message, "Upgrade Skillyard.")
            header = msgspec.json.decode(line, type=f.Header)
            original_of(header.bot)
        self.counts["header"] += 1
        return header

    def records(self) -> Iterator[f.Record]:
        """Yield the records after the header. The end record comes only if its counts are right."""
        while not isinstance(record := self._next(), f.End):
            self.counts[f.type_of(record)] += 1
            yield record
        for name in sorted({*record.counts, *self.counts}):
            if (said := record.counts.get(name, 0)) != self.counts[name]:
                what = f"records of type {shorten(name, 40)!r}"
                raise ValueError(f"there should be {said:,} {what}, not {self.counts[name]:,}")
        yield record
        if self._line():
            raise ValueError("something follows the end record")

    @contextmanager
    def naming_the_line(self) -> Iterator[None]:
        """Report a `ValueError`, or a name that the disk refuses, as a fault of this line."""
        try:
            yield
        except SkillyardError as error:
            raise self._invalid(error.message, error.fix) from None
        except (ValueError, msgspec.DecodeError, OverflowError, RecursionError) as error:
            raise self._invalid(f"{str(error).replace('`$.', '`')}.", _AGAIN) from None
        except OSError as error:
            if error.errno not in (errno.ENAMETOOLONG, errno.EILSEQ, errno.ENOENT):
                raise
            raise self._invalid(f"{error.strerror}.", _AGAIN) from None

    def _next(self) -> f.Record:
        if not (line := self._line()):
            raise ValueError("the file is cut short: it has no end record")
        try:
            if plan := msgspec.json.decode(line, type=_Planned).plan:
                record = msgspec.json.decode(line) | {"plan": read_plan(bytes(plan))}
                line = msgspec.json.encode(record) + b"\n"
            return self._decoder.decode(line)
        except msgspec.DecodeError:
            if line.endswith(b"\n"):
                raise
            raise ValueError("the file is cut short in this line") from None

    def _line(self) -> bytes:
        self._number += 1
        if len(line := self._file.readline(_LINE_BYTES + 1)) > _LINE_BYTES:
            raise ValueError(f"it is over {_LINE_BYTES // MIB} MiB long")
        return line

    def _invalid(self, problem: str, fix: str) -> SkillyardError:
        where = f"In {self._name}, line {self._number}"
        return bad_input("export_invalid", f"{where}: {shorten(problem, 400)}", fix)
