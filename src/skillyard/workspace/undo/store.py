"""Opens, closes and stores a session's records. They are in its folder, and are deleted with it.

A record opens with a snapshot before a run's first write. It closes when the run ends, waits or is
found dead. A run that goes on opens it again.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from skillyard.core.aio import interruptible
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.settings import Settings
from skillyard.workspace.git.repository import read_small
from skillyard.workspace.guard import Guard
from skillyard.workspace.undo import identify, ignored
from skillyard.workspace.undo.contents import Contents, FindSandbox
from skillyard.workspace.undo.first_scan import FirstScan, Glance
from skillyard.workspace.undo.record import Record
from skillyard.workspace.undo.scan import Scan
from skillyard.workspace.undo.snapshot import (
    Edit,
    Snapshot,
    edits_between,
    object_name,
)

MOST_RECORDS = 50
_FOLDERS_AT_A_GLANCE = 500
_LAST = "last"  # the session's last snapshot
_WRITTEN = "git-written"  # what the session's copy of git has written to the real one


async def _no_sandbox() -> None:
    return None


class RecordStore:
    """The records of the session that has this `folder`, as one run with `settings` sees them."""

    def __init__(
        self, folder: Path, run_id: str, settings: Settings, find_sandbox: FindSandbox = _no_sandbox
    ) -> None:
        self._session, self._files = folder, SafeDir(folder / "undo")
        self._run_id, self._settings = run_id, settings
        self.contents = Contents(self._files.root, find_sandbox)
        self._ignored = self._files.root / f"ignored-{run_id}"
        self._last: Snapshot = {}
        self._partials: list[str] = []

    def read(self, name: str | None = None) -> Record | None:
        return self._files.read_value(name or self._run_id, Record)

    def run_ids(self) -> set[str]:
        """Name the session's runs that have a record."""
        return {path.name for path in self._files.root.glob("run_*")}

    def write(self, record: Record) -> None:
        self._files.write_value(self._run_id, record, durable=True)

    def glance(self, guard: Guard) -> None:
        """Refuse a folder that is plainly too large to record, after a short look."""
        scan = Glance(guard, None)
        scan.walk(_FOLDERS_AT_A_GLANCE)
        identify.check_size(identify.untracked_sizes(scan), scan.roots[0], self._settings.limits)

    async def open(self, guard: Guard, record: Record | None) -> Record:
        """Record the folder as it is now. `record` is the run's closed one, if it has any."""
        scan = FirstScan(guard, record.rules if record else None)
        await interruptible(scan.walk)
        record = record or Record([], scan.rules)
        record.hidden |= {os.fsencode(guard.root / path) for path in guard.hidden}
        with writing_to(self._files.root):
            self.contents.prepare()
            self.contents.discard_scratch()
            (self._session / _WRITTEN).unlink(missing_ok=True)
            if self._settings.undo:
                last = self.read(_LAST)
                limits, hidden = self._settings.limits, set(map(os.fsdecode, record.hidden))
                await identify.keep_before(
                    scan, self.contents, (last and last.before) or {}, hidden, limits
                )
                record.incomplete |= await interruptible(
                    ignored.keep, guard, record.rules.ignored, self._ignored
                )
            else:
                identify.by_stamp(scan)
        record.roots = list(dict.fromkeys([*record.roots, *map(os.fsencode, scan.roots)]))
        record.objects |= {name for each in scan.found if (name := object_name(each.path))}
        record.before = scan.snapshot
        await interruptible(self.write, record)
        await interruptible(_wait_for_a_new_stamp, scan.snapshot)
        return record

    def beat(self) -> None:
        """Note that the run is alive."""
        with suppress(OSError):
            os.utime(self._files.root / self._run_id)

    def last_beat(self) -> int:
        """Return when the run was last known to be alive, in nanoseconds."""
        return (self._files.root / self._run_id).stat().st_mtime_ns

    def so_far(self, record: Record, died_at: int | None = None) -> Record:
        """Return a record as it would be if it were closed now."""
        if record.before is None:
            return record
        scan = Scan(record.folders, record.rules, record.before)
        scan.walk()
        if self._settings.undo:
            exposed, limits = self._exposed(scan.roots[0]), self._settings.limits
            hidden = set(map(os.fsdecode, record.hidden))
            with writing_to(self._files.root):
                identify.keep_after(scan, self.contents, hidden, exposed, limits)
        else:
            identify.by_stamp(scan)
        self._last, self._partials = scan.snapshot, scan.partials
        return record.closed_with(self._the_runs(record, scan.snapshot, died_at))

    def made_since_last(self) -> list[str]:
        """Name the files made or changed since a held session's last scan, and keep a new scan."""
        if not ((last := self.read(_LAST)) and last.before):
            return []
        scan = Scan(last.folders, last.rules, last.before)
        scan.walk()
        identify.by_stamp(scan)
        self._files.write_value(_LAST, replace(last, before=scan.snapshot))
        return list(last.closed_with(edits_between(last.before, scan.snapshot)).made())

    async def close(self, record: Record, *, is_held: bool) -> None:
        """Store what `so_far` gave, and drop all that neither it nor another record needs.

        A session that `is_held` keeps its last snapshot, so that its next run copies nothing twice.
        """
        with writing_to(self._files.root):
            if self._settings.undo and self.contents.takes_space():
                await self.contents.extract(record.old_ids())
            await interruptible(self._close, record, is_held)

    def _close(self, record: Record, is_held: bool) -> None:
        area = SafeDir(Path(record.folders[0]), self._session.name)
        area.discard_partials(os.path.relpath(path, area.root) for path in self._partials)
        ignored.rescue(area.root, self._ignored, self._run_id)
        objects = record.objects
        if all(map(self.contents.has, record.old_ids())):
            record.objects = {n for e in record.edits if (n := object_name(os.fsdecode(e.path)))}
        self.write(record)
        last = self._last if is_held else {}
        self._files.write_value(_LAST, Record(record.roots[:1], record.rules, before=last))
        self._prune({id for each in last.values() for id in each.ids}, objects if last else set())

    def _prune(self, ids: set[bytes], objects: set[str]) -> None:
        listing = self._files.listing("")
        self._files.discard_partials(listing)
        runs = [name for name in listing if name.startswith("run_")]
        runs.sort(key=lambda name: -listing[name].st_mtime_ns)
        count = 0
        for name in runs:
            record = self.read(name)
            if name != self._run_id and not (record and record.edits and count < MOST_RECORDS):
                self._files.unlink(name)
            elif record:
                count += bool(record.edits)
                ids.update(state.id for edit in record.edits for state in edit.files if state)
                objects = objects | record.objects
        self.contents.prune(ids, objects)

    def _the_runs(self, record: Record, after: Snapshot, died_at: int | None) -> Iterator[Edit]:
        """Yield the edits since the record was opened, except what git did in other work trees."""
        written, inside = list[bytes](), record.roots[0] + b"/"
        with suppress(FileNotFoundError):
            written = (self._session / _WRITTEN).read_bytes().split(b"\0")
        elsewhere = tuple(_of_other_work_trees(record))
        for edit in edits_between(record.before or {}, after):
            is_inside = (edit.path + b"/").startswith(inside)
            if not (is_inside or edit.path in written or self._settings.sandbox == "none"):
                continue
            if edit.new and (edit.path + b"/").startswith(elsewhere):
                continue
            if edit.old and edit.new and object_name(os.fsdecode(edit.path)):
                continue
            new = edit.files[1]
            yield replace(edit, is_late=bool(died_at and new and new.stamp > died_at))

    def _exposed(self, root: str) -> set[str]:
        return {os.path.normpath(os.path.join(root, path)) for path in self._settings.expose}


def has_undo_records(session: Path) -> bool:
    """Whether some run of the session with this folder made changes that are not undone."""
    files = SafeDir(session / "undo")
    records = (files.read_value(path.name, Record) for path in files.root.glob("run_*"))
    return any(record and record.edits and not record.is_undone for record in records)


def _of_other_work_trees(record: Record) -> Iterator[bytes]:
    """Yield the git folders and branches of other work trees, where only the user is at work."""
    for head in Path(record.folders[0]).glob(".git/worktrees/*/HEAD"):
        if (folder := os.fsencode(head.parent)) in (record.before or ()):
            branch = read_small(head).removeprefix(b"ref: ").strip()
            yield folder + b"/"
            yield from (
                b"%s/%s/%s/" % (record.roots[0], p, branch) for p in (b".git", b".git/logs")
            )


def _wait_for_a_new_stamp(snapshot: Snapshot) -> None:
    """Wait until a write would get a later stamp than any so far: the files' clock is coarse."""
    newest = max((max(each.stamp, *each.stamps, 0) for each in snapshot.values()), default=0)
    tick = 0.02 if newest % 1_000_000_000 else 2
    time.sleep(min(tick, max(0, newest / 1e9 + tick - time.time())))
