"""Checks each record of an export against those before it, and stages it.

The file may be a stranger's. A record that does not fit raises `ValueError`.
"""

import msgspec
from msgspec.structs import replace

from skillyard.admin.bot_archive.review import Review
from skillyard.admin.bot_archive.staging import Staging, check_path
from skillyard.admin.used_blobs import blobs_of
from skillyard.bots import schedules
from skillyard.bots.manifest import check_id, read_manifest
from skillyard.bots.memory import Memory
from skillyard.bots.zones import zone_named
from skillyard.core import events as e
from skillyard.core import export_format as f
from skillyard.core import upgrade
from skillyard.core.clock import Every
from skillyard.core.errors import bad_input
from skillyard.core.jobs import Turn
from skillyard.core.metadata import checked_metadata
from skillyard.core.results import Artifact
from skillyard.core.session_input import checked_message, checked_title
from skillyard.core.states import stored_status_after
from skillyard.core.text import shorten
from skillyard.storage.transfer import DiskSet

_PARTS = "manifest", "memory", "session run event message", "schedule", "folder file link", "end"
_PART_OF = {name: number for number, names in enumerate(_PARTS) for name in names.split()}


class Checker:
    """Takes an export's records in their order."""

    def __init__(
        self, bot: str, memory: Memory, staging: Staging, review: Review, ids: DiskSet
    ) -> None:
        self.manifest: bytes | None = None
        self._bot, self._memory, self._staging, self._review = bot, memory, staging, review
        self._ids, self._schedules = ids, set[str]()
        self._part = 0
        self._run: f.Run | None = None
        """The run whose events are being read."""
        self._seq, self._status = 0, ""

    def take(self, record: f.Record) -> None:
        staging = self._staging
        self._check_order(record)
        match record:
            case f.Chunk():
                staging.add_chunk(record.data)
            case f.Blob():
                staging.add_blob(record.sha256)
            case f.Folder():
                staging.add_folder(record)
            case f.File():
                staging.add_file(record)
            case f.Link():
                staging.add_link(record)
            case f.End():
                staging.finish()
            case f.Header():
                raise ValueError("there is a second header")
            case _:
                staging.add_row(self._row(record))

    def _check_order(self, record: f.Record) -> None:
        name = f.type_of(record)
        if (part := _PART_OF.get(name, self._part)) < self._part:
            raise ValueError(f"this {name} record is out of order")
        self._part = part
        if self._staging.has_chunks and name not in ("chunk", "blob", "file"):
            raise ValueError("the chunks before it are of no blob or file")
        if self._run and name not in ("chunk", "blob", "event"):
            raise ValueError(f"events of {self._run.id} are missing")

    def _row(self, record: f.Row) -> f.Row:
        if isinstance(record, f.Memory | f.Session | f.Message | f.Run):
            checked_metadata(record.metadata)
        match record:
            case f.BotManifest():
                manifest = read_manifest(record.data, "the manifest")
                if self.manifest is not None or manifest.name != self._bot:
                    raise ValueError(f"this is not the one manifest of '{self._bot}'")
                self.manifest, self._review.manifest = record.data, manifest
            case f.Memory():
                self._memory.check(record.key, record.text)
            case f.Session() | f.Run() if not self._ids.add(record.id):
                raise ValueError(f"{record.id} came before")
            case f.Session():
                return replace(record, title=checked_title(record.title))
            case f.Run() | f.Message() if record.session not in self._ids:
                raise ValueError(f"its session {record.session} did not come before")
            case f.Message():
                checked_message(record.role, record.text)
            case f.Run():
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
        if isinstance(fact, e.RunStarted) and fact.metadata != run.metadata:
            raise ValueError(f"{run.id} differs from its events, in its metadata")
        _check_names(fact)
        for sha256 in blobs_of(fact, self._staging.snapshot):
            self._staging.require_blob(sha256)
        self._review.fact(run, fact)
        self._status = stored_status_after(fact) or self._status
        # Only a run that failed on a limit can have events after its end.
        is_over = isinstance(fact, e.RunEnded) and not (fact.error and fact.error.code == "limit")
        if event.seq == run.events or is_over:
            if (event.seq, self._status) != (run.events, run.status):
                raise ValueError(f"{run.id} differs from its events, in their number or its status")
            self._review.end(run, fact)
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
        checked_metadata(plan.run.metadata)
        msgspec.convert(plan.session, f.SessionId | None)
        if isinstance(timing, Every) and timing.seconds < 1:
            raise ValueError("its interval is under a second")
        zone_named(timing.zone)  # this and the next two raise for a time that cannot be worked out
        schedules.describe(timing)
        schedules.shown(schedules.next_after(timing, schedule.next_at or 0) or 0, timing.zone)
        has_session = plan.session is None or plan.session in self._ids
        return replace(schedule, paused=self._review.pause_for(schedule, has_session))


def _check_names(fact: object) -> None:
    """Check the names that a later turn would use as paths."""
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
