"""Shows what a run changed in the user's own workspace, and puts it back."""

import asyncio
from collections.abc import Sequence

from skillyard.core import events as e
from skillyard.core.aio import interruptible
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.safe_dir import remove_tree
from skillyard.core.results import ACTIVE, ENDED, RunInfo, Undone
from skillyard.core.text import well_formed
from skillyard.runtime.cancel import cancel
from skillyard.runtime.inputs import own_workspace
from skillyard.runtime.preflight import redactor_for, redactor_of, scope_secrets, with_secrets_of
from skillyard.runtime.recorder import death_of, store_of
from skillyard.runtime.services import Services
from skillyard.workspace.folders import session_folder
from skillyard.workspace.set_aside import aside_folder
from skillyard.workspace.undo import ignored
from skillyard.workspace.undo.patch import patch
from skillyard.workspace.undo.record import Record
from skillyard.workspace.undo.restore import Restore
from skillyard.workspace.undo.store import MOST_RECORDS, RecordStore


async def diff(services: Services, run_id: str) -> str:
    """Return the run's changes as a patch that `git apply` takes."""
    ledger = services.ledger
    info, events = await ledger.run(run_id), await ledger.events(run_id)
    store = store_of(services, info.session_id, events)
    if not (record := _required(await _so_far(store, info, events), events)):
        return ""
    # A file may have got its secret in an earlier turn.
    earlier = await services.history.read(ledger, info.session_id)
    turns = list(earlier.starts.values())
    redactor = redactor_for(with_secrets_of(services.settings, *turns))
    redactor.add(await scope_secrets(services, turns))
    with writing_to(store.contents.copies):
        await store.contents.extract(record.old_ids())
    return await interruptible(patch, record, store.contents, redactor, services.settings.limits)


async def undo(services: Services, run_id: str) -> Undone:
    """Put back what the run changed. One that waits, or was killed, is cancelled first."""
    ledger = services.ledger
    info, events = await ledger.run(run_id), await ledger.events(run_id)
    if info.status in ACTIVE:
        fix = f"Wait for it to end, or use `skillyard runs cancel {run_id}`."
        raise SkillyardError("session_busy", f"{run_id} is still {info.status}.", fix)
    store = store_of(services, info.session_id, events)
    _required(await asyncio.to_thread(store.read), events)
    root = own_workspace(events[0].data.workspace)
    if info.status not in ENDED:  # or it could be resumed onto files that are not as it left them
        await cancel(services, run_id)
    aside = aside_folder(run_id, ledger.blobs.home)
    restored, kept = list[str](), list[str]()
    async with ledger.lease(info.session_id):
        if (record := await _so_far(store, info, events)) and record.edits:
            with writing_to(store.contents.copies):
                if not record.is_undone:
                    await asyncio.to_thread(store.write, record)  # its run may not have closed it
                await store.contents.extract(record.old_ids())
                # The session's copy of git would carry its old state back to the real one.
                remove_tree(session_folder(ledger.blobs, info.session_id) / "git")
            restored, kept = await interruptible(Restore(record, store.contents, aside).run)
            record.is_undone, record.kept = True, kept
            await asyncio.to_thread(store.write, record)
        with writing_to(root):
            restored += map(well_formed, await interruptible(ignored.put_back, root, run_id))
    undone = Undone(run_id, sorted(restored), kept, str(aside) if aside.exists() else None)
    return redactor_of(events[0].data).fact(undone)


async def _so_far(store: RecordStore, info: RunInfo, events: Sequence[e.Event]) -> Record | None:
    if not (record := await asyncio.to_thread(store.read)):
        return None
    died_at = None if info.status == "running" else death_of(events, store)
    return await interruptible(store.so_far, record, died_at)


def _required(record: Record | None, events: Sequence[e.Event]) -> Record | None:
    """Raise unless the run is recorded, or changed nothing."""
    run_id, started = events[0].run_id, events[0].data
    facts = list(e.facts_of(events, e.FilesChanged))
    has_written = any(not each.repeatable for each in e.facts_of(events, e.Prepared))
    if not started.workspace:
        why, fix = "had no --workspace", "It changed none of your files, and delivered its own."
    elif not started.settings.undo:
        why, fix = "was run with --no-undo", "Leave that out next time."
    elif not record and (facts[-1].undoable if facts else has_written):
        why = "has no record here"
        fix = f"Its session keeps the last {MOST_RECORDS}, on the machine that ran it."
    else:
        return record
    raise bad_input("not_recorded", f"{run_id} {why}.", fix)
