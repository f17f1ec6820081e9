"""Reads an export's lines as records, and knows which line a fault is on.

Checks each record of an export against those before it, and stages it.

The file may be a stranger's. One that does not fit raises `ValueError`.
"""

import errno
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import msgspec
from msgspec.structs import replace

from skillyard.admin.bot_archive.files import check_path
from skillyard.admin.bot_archive.review import Review
from skillyard.admin.bot_archive.staging import Staging
from skillyard.admin.skill_bundles import blobs_of
from skillyard.bots import schedules
from skillyard.bots.manifest import check_id, read_manifest
from skillyard.bots.memory import Memory
from skillyard.bots.zones import zone_named
from skillyard.core import events as e
from skillyard.core import export_format as f
from skillyard.core import upgrade
from skillyard.core.clock import Every
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.jobs import Turn
from skillyard.core.limits import MIB
from skillyard.core.results import Artifact
from skillyard.core.text import shorten, well_formed
from skillyard.core.upgrade import read_plan
from skillyard.storage.transfer import DiskSet

_LINE_BYTES = 64 * MIB
_AGAIN = "Nothing was imported. Export the bot again."
_PARTS = "manifest", "memory", "session run event", "schedule", "folder file link", "end"
_PART_OF = {name: number for number, names in enumerate(_PARTS) for name in names.split()}


class _Version(msgspec.Struct):
    """What the first line of every version has."""

    format: str
    version: int


class _Planned(msgspec.Struct):
    """The one part of a record whose shape may be an older one."""

    plan: msgspec.Raw = f.NO_DATA


class Reader:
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
            check_id("bot", header.bot)
        self.counts["header"] += 1
        return header

    def records(self) -> Iterator[f.Record]:
        """Those after the header. The last is the end, if all are there."""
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
        """A `ValueError` within is the file's fault, as is a name that the disk does not take."""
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


class Checker:
    def __init__(
        self, bot: str, memory: Memory, staging: Staging, review: Review, ids: DiskSet
    ) -> None:
        self.manifest: bytes | None = None
        self._bot, self._memory, self._staging, self._review = bot, memory, staging, review
        self._ids, self._schedules = ids, set[str]()
        self._last: f.Record | None = None
        self._part = 0
        self._run: f.Run | None = None
        """The one whose events are not all there yet."""
        self._seq, self._status = 0, ""

    def take(self, record: f.Record) -> None:
        staging = self._staging
        self._check_place(record)
        match record:
            case f.Chunk():
                staging.add_chunk(record.data)
            case f.Blob():
                staging.add_blob(record.sha256)
            case f.Folder():
                staging.files.folder(record)
            case f.File():
                staging.files.file(record, staging.take_chunks(record.sha256))
            case f.Link():
                staging.files.link(record)
            case f.End():
                staging.files.finish()
            case f.Header():
                raise ValueError("there is a second header")
            case _:
                staging.add_row(self._row(record))

    def _check_place(self, record: f.Record) -> None:
        name, last, self._last = f.type_of(record), self._last, record
        if (part := _PART_OF.get(name, self._part)) < self._part:
            raise ValueError(f"this {name} record is out of order")
        self._part = part
        if self._staging.has_chunks and name not in ("chunk", "blob", "file"):
            raise ValueError("the chunks before it are of no blob or file")
        if self._run and name not in ("chunk", "blob", "event"):
            raise ValueError(f"events of {self._run.id} are missing")
        if isinstance(last, f.Session) and not (
            isinstance(record, f.Run) and record.session == last.id
        ):
            raise ValueError(f"the first run of {last.id} is missing")

    def _row(self, record: f.Row) -> f.Row:
        match record:
            case f.Manifest():
                manifest = read_manifest(record.data, "the manifest")
                if self.manifest is not None or manifest.name != self._bot:
                    raise ValueError(f"this is not the one manifest of '{self._bot}'")
                self.manifest, self._review.manifest = record.data, manifest
            case f.Memory():
                self._memory.check(record.key, record.text)
            case f.Session() | f.Run() if not self._ids.add(record.id):
                raise ValueError(f"{record.id} came before")
            case f.Run():
                if record.session not in self._ids:
                    raise ValueError(f"its session {record.session} did not come before")
                self._run, self._seq, self._status = record, 0, "running"
                return self._review.run(record)
            case f.Event():
                self._event(record)
            case f.Schedule():
                return self._schedule(record)
        return record

    def _event(self, event: f.Event) -> None:
        run, self._seq = self._run, self._seq + 1
        if not run or event.seq != self._seq:
            raise ValueError("this is not the next event of a run")
        if event.v > e.VERSION or event.event not in e.STORED:
            problem = f"the event {shorten(event.event, 60)!r} is a newer Skillyard's."
            raise bad_input("export_invalid", problem, "Upgrade Skillyard.")
        if bool(len(event.data)) == bool(event.blob):
            raise ValueError("an event has either data or a blob")
        data = self._staging.read_blob(event.blob) if event.blob else bytes(event.data)
        fact = upgrade.read(event.v, event.event, data.decode())
        if isinstance(fact, e.RunStarted) != (event.seq == 1):
            raise ValueError("a run has run.started as its first event, and only there")
        if isinstance(fact, e.RunStarted) and not (fact.bot and fact.bot.name == self._bot):
            raise ValueError(f"the run is not one of '{self._bot}'")
        _check_names(fact)
        for sha256 in blobs_of(fact, self._staging.snapshot):
            self._staging.require_blob(sha256)
        self._review.fact(run, fact)
        self._status = _status_after(fact) or self._status
        if event.seq == run.events or isinstance(fact, e.RunEnded):
            if (event.seq, self._status) != (run.events, run.status):
                raise ValueError(f"{run.id} differs from its events, in their number or its status")
            self._run = None

    def _schedule(self, schedule: f.Schedule) -> f.Schedule:
        check_id("id", schedule.id)
        if schedule.id in self._schedules:
            raise ValueError(f"the schedule '{schedule.id}' came before")
        self._schedules.add(schedule.id)
        plan, timing = schedule.plan, schedule.plan.timing
        if schedule.last_run and schedule.last_run not in self._ids:
            raise ValueError(f"its last run {schedule.last_run} did not come before")
        if not isinstance(plan.run.job, Turn):
            raise ValueError("its job is not a turn")
        msgspec.convert(plan.session, f.SessionId | None)
        if isinstance(timing, Every) and timing.seconds < 1:
            raise ValueError("its interval is under a second")
        zone_named(timing.zone)  # this and the next two raise for a time that cannot be worked out
        schedules.describe(timing)
        schedules.shown(schedules.next_after(timing, schedule.next_at or 0) or 0, timing.zone)
        is_whole = plan.session is None or plan.session in self._ids
        return replace(schedule, paused=self._review.pause_for(schedule, is_whole))


def _status_after(fact: object) -> str | None:
    match fact:
        case e.RunQueued():
            return "queued"
        case e.RunWaiting():
            return "waiting"
        case e.RunResumed():
            return "running"
        case e.RunEnded():
            return fact.status
    return None


def _check_names(fact: object) -> None:
    """Those that a later turn makes or removes a file by."""
    match fact:
        case e.RunStarted():
            for given in fact.inputs:
                if given.sha256:
                    check_path(given.path)
        case Artifact():
            check_path(fact.path)
        case e.SkillPinned() | e.SkillLoaded() | e.SkillReset():
            for name in (fact.name, getattr(fact, "folder_name", fact.name)):
                if "/" in name or "\0" in name or name in ("", ".", ".."):
                    raise ValueError(f"{shorten(name, 80)!r} is not a skill's name")
