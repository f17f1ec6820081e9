"""Records what a run changes in the user's own folder, for `runs diff` and `runs undo`."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from skillyard.core import events as e
from skillyard.core.aio import interruptible
from skillyard.core.errors import SkillyardError
from skillyard.core.fs.faults import StorageFault
from skillyard.core.fs.tree import with_parents
from skillyard.core.jobs import Turn, WorkflowJob
from skillyard.core.results import Artifact
from skillyard.core.text import some_of, well_formed
from skillyard.runtime.history import Earlier
from skillyard.runtime.preflight import without_disabled
from skillyard.runtime.services import Services
from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.select import select_sandbox
from skillyard.storage.journal import Journal
from skillyard.tools.background import unfinished
from skillyard.workspace.folders import session_folder
from skillyard.workspace.set_aside import KEPT_DAYS
from skillyard.workspace.undo import ignored
from skillyard.workspace.undo.record import Record
from skillyard.workspace.undo.store import RecordStore
from skillyard.workspace.workspace import Workspace

_SILENCE_NS = 1_000_000_000  # how long a run may have lived on after its last sign of life


def store_of(services: Services, session_id: str, events: Sequence[e.Event]) -> RecordStore:
    settings = without_disabled(services, events[0].data.settings)

    async def find_sandbox() -> Sandbox | None:
        with suppress(SkillyardError):  # A run that has only the file tools needs none.
            return await select_sandbox(settings.sandbox, settings.plugins)
        return None

    folder = session_folder(services.ledger.blobs, session_id)
    return RecordStore(Path(os.path.realpath(folder)), events[0].run_id, settings, find_sandbox)


def death_of(events: Sequence[e.Event], store: RecordStore) -> int:
    """Return the time, in nanoseconds, after which a killed run can have written nothing."""
    open_keys = {each.key for each in e.facts_of(events, e.Prepared) if not each.repeatable}
    open_keys -= {each.key for each in e.facts_of(events, e.Settled)}
    ends = [each for each in events if isinstance(each.data, e.Settled | e.ProcessEnded)]
    if open_keys or unfinished(events) or not ends:
        return store.last_beat() + _SILENCE_NS
    return int((datetime.fromisoformat(ends[-1].at).timestamp() + 0.001) * 1e9)


class Recorder:
    """Opens a run's record before its first write, and closes it when the run ends or waits."""

    def __init__(self, services: Services, journal: Journal, workspace: Workspace) -> None:
        self._journal, self._is_held = journal, bool(services.held)
        self._guard = workspace.guard
        self._store = store_of(services, journal.session_id, journal.events)
        self._record = self._store.read()
        self._seen: Record | None = None
        self._is_ours = False
        """Whether this process opened the record. Otherwise one that is open is a dead owner's."""
        self._opening = asyncio.Lock()
        self._refusal: SkillyardError | None = None

    async def begin(self, earlier: Earlier) -> None:
        """Get ready for the run's job, before any token is spent."""
        journal, started = self._journal, self._journal.started
        await self.close()
        journal.before_write = self._open
        if any(e.facts_of(journal.events, e.InputStaged)):
            return
        if isinstance(started.job, Turn):
            await journal.append(*await asyncio.to_thread(self._undone, earlier))
        if any(each.sha256 for each in started.inputs):
            await self._open()
        elif self._needs_a_glance(earlier):
            await interruptible(self._store.glance, self._guard)

    def beat(self) -> None:
        if self._is_ours:
            self._store.beat()

    def check(self) -> None:
        """Note that the run is alive, and end it if its folder could not be recorded."""
        self.beat()
        if self._refusal:
            raise self._refusal

    async def made(self, earlier: Earlier) -> list[str]:
        """Name the files that the run has made or changed. It must have stopped writing."""
        self._seen = await self._so_far()
        made = set(self._seen.made() if self._seen else ())
        # What a background command wrote between runs is delivered too.
        if unfinished(earlier.events):
            made.update(await interruptible(self._store.made_since_last))
        return sorted(made)

    async def end(self, delivered: Sequence[Artifact]) -> list[msgspec.Struct]:
        """Close the record once the run's files are delivered. Return facts for the ledger."""
        files = self._seen.made() if self._seen else {}
        is_in_place = self._journal.started.out_dir in (None, str(self._guard.root))
        if is_in_place and not all(files.get(each.path) for each in delivered):
            self._seen = None  # Delivery has brought a file into the folder, or replaced a link.
        try:
            return [*await self.close(), *await asyncio.to_thread(self._warn_of_ignored)]
        except StorageFault as fault:  # Its record stays open, and an undo can still close it.
            return [e.Warned(f"The run's changes could not be listed. {fault.message}")]

    async def close(self) -> list[e.FilesChanged]:
        """Store the edits so far, and return the fact for the ledger."""
        if not (record := self._seen or await self._so_far()):
            return []
        if record is not self._record:
            await self._store.close(record, is_held=self._is_held)
            self._record, self._is_ours = record, False
        undoable = bool(record.edits) and self._journal.started.settings.undo
        return [e.FilesChanged(tuple(record.changes()), undoable)]

    def _warn_of_ignored(self) -> list[e.Warned]:
        """Say which ignored files the run removed, and whether they were rescued."""
        if not self._record:
            return []
        root, run_id, notes = self._guard.root, self._journal.run_id, []
        if rescued := ignored.rescued(run_id):
            notes.append(
                f"The run deleted or moved {some_of(rescued)}, which git ignores. Undo brings that"
                f" back. It is kept for {KEPT_DAYS} days in {ignored.rescued_folder(run_id)}."
            )
        folders = {folder for path in rescued for folder in with_parents(path)[:-1]}
        if cut := sorted(f for f in folders if os.fsencode(root / f) in self._record.incomplete):
            notes.append(
                f"Only a part of {some_of(cut)} was kept: undo cannot bring back any other files"
                " that the run deleted there."
            )
        paths = (Path(os.fsdecode(path)) for path in sorted(self._record.rules.ignored))
        gone = (p.relative_to(root) for p in paths if root in p.parents and not os.path.lexists(p))
        if lost := [str(p) for p in gone if not (ignored.rescued_folder(run_id) / p).exists()]:
            notes.append(
                f"The run deleted or moved {some_of(lost)}. git ignores that, and undo cannot"
                " bring it back."
            )
        return [e.Warned(well_formed(note)) for note in notes]

    async def _so_far(self) -> Record | None:
        if not self._record or self._record.before is None:
            return self._record
        died_at = None if self._is_ours else death_of(self._journal.events, self._store)
        return await interruptible(self._store.so_far, self._record, died_at)

    async def _open(self) -> None:
        async with self._opening:
            if self._refusal:
                raise self._refusal
            try:
                if not self._is_ours:
                    self._record = await self._store.open(self._guard, self._record)
                    self._is_ours = True
            except SkillyardError as error:
                self._refusal = None if isinstance(error, StorageFault) else error
                raise

    def _needs_a_glance(self, earlier: Earlier) -> bool:
        """Whether to check, before tokens are spent, that the folder is not too large to record."""
        settings, job = self._journal.started.settings, self._journal.started.job
        was_recorded = any(e.facts_of(earlier.events, e.FilesChanged))
        if settings.read_only or not settings.undo or was_recorded:
            return False
        return job.needs_model if isinstance(job, WorkflowJob) else isinstance(job, Turn)

    def _undone(self, earlier: Earlier) -> list[e.RunUndone]:
        """Find the session's runs that were undone, and that the model has not been told of."""
        told = e.facts_of([*earlier.events, *self._journal.events], e.RunUndone)
        untold = self._store.run_ids() - {each.run_id for each in told}
        return [
            e.RunUndone(run_id, started.job.title, tuple(record.kept))
            for run_id, started in earlier.starts.items()
            if run_id in untold and (record := self._store.read(run_id)) and record.is_undone
        ]
