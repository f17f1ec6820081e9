"""Ends a run: collects the files that it made, delivers them, and records the end."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from skillyard.core import events as e
from skillyard.core.aio import interruptible
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.events import RunStarted
from skillyard.core.fs.faults import StorageFault, unless_damaged
from skillyard.core.fs.safe_dir import SafeDir, free_name
from skillyard.core.jobs import Exec, OneCall
from skillyard.core.redaction import Redactor
from skillyard.core.results import Artifact, RunResult
from skillyard.core.settings import Settings
from skillyard.core.text import counted, some_of
from skillyard.runtime.artifact_text import text_of
from skillyard.runtime.history import Earlier
from skillyard.runtime.out_folder import copy_out
from skillyard.runtime.preflight import redactor_for, with_secrets_of
from skillyard.runtime.services import Services
from skillyard.skills.snapshot import restore
from skillyard.storage.blobs import Blobs
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.tools.background import unfinished
from skillyard.tools.session_skills import Disclosure
from skillyard.workspace import input_copies
from skillyard.workspace.artifacts import (
    Collected,
    HoldsSecret,
    collect,
    mark_as,
    stamps,
    unmark,
    without_secrets,
)
from skillyard.workspace.folders import open_lock_name
from skillyard.workspace.inputs import given_so_far
from skillyard.workspace.strays import stray_warnings
from skillyard.workspace.workspace import Workspace

if TYPE_CHECKING:
    from skillyard.runtime.recorder import Recorder

CANCELLED = Failure("cancelled", "The run was cancelled.", "Start a new one.")


async def recorder_for(
    services: Services, journal: Journal, workspace: Workspace
) -> "Recorder | None":
    """Return what records the run's changes for undo, if it works in the user's own folder."""
    if workspace.is_private:
        return None
    from skillyard.runtime.recorder import Recorder

    return await asyncio.to_thread(Recorder, services, journal, workspace)


async def end_run(
    ledger: Ledger,
    journal: Journal,
    workspace: Workspace,
    recorder: "Recorder | None",
    earlier: Earlier,
    output: Any,
    failure: Failure | None,
    in_use: bool,
) -> None:
    """Deliver what the run made, however it went, and record its end. No error hides the first.

    It is safe to do again after a crash: nothing is recorded until all of it is done.
    A workspace that is `in_use` by background commands is not cleaned, and gets a new baseline:
    what they write from here on is the next run's to deliver.
    """
    baseline = await asyncio.to_thread(stamps, workspace) if in_use else None
    delivered, warnings, failure = await _deliver(
        ledger, journal, workspace, recorder, earlier, failure
    )
    try:
        if not in_use:
            await asyncio.to_thread(workspace.clean)
            await _drop_inputs(ledger, journal, workspace)
        cleaned = True
    except OSError as error:
        warnings.append(f"Could not clean up {workspace.folder}: {error.strerror}.")
        cleaned = False
    ended = e.RunEnded("failed" if failure else "completed", output, failure, cleaned)
    if failure is CANCELLED:
        ended = e.RunEnded("cancelled", cleaned=cleaned)
    facts = [*delivered, *map(e.Warned, [*journal.doubts(), *warnings]), ended]
    await journal.append(*facts, durable=True)
    unmark(workspace)
    if baseline is not None:
        await asyncio.to_thread(mark_as, workspace, baseline)


async def _drop_inputs(ledger: Ledger, journal: Journal, workspace: Workspace) -> None:
    """Free the space of the inputs' copies. Whoever has the session open does that on closing."""
    if journal.started.ephemeral or not given_so_far(workspace):
        return
    if not await ledger.database.is_held(open_lock_name(journal.session_id)):
        await interruptible(input_copies.drop, workspace)


async def leave_run(
    ledger: Ledger,
    journal: Journal,
    workspace: Workspace,
    recorder: "Recorder | None",
    earlier: Earlier,
    outage: Failure,
    last: Sequence[msgspec.Struct],
) -> None:
    """Deliver what the run has made so far, and append `last`. The workspace is left to resume."""
    facts = (each.data for each in reversed(journal.events))
    since_put_off = takewhile(lambda fact: not isinstance(fact, e.RunQueued), facts)
    # A worker tries many times, and most attempts make nothing new.
    has_news = any(isinstance(fact, e.Settled) for fact in since_put_off)
    if has_news or isinstance(last[-1], e.RunInterrupted):
        made, warnings, _ = await _deliver(ledger, journal, workspace, recorder, earlier, outage)
        last = [*made, *map(e.Warned, warnings), *last]
    elif recorder:
        last = [*await recorder.close(), *last]
    await journal.append(*last, durable=True)


async def _deliver(
    ledger: Ledger,
    journal: Journal,
    workspace: Workspace,
    recorder: "Recorder | None",
    earlier: Earlier,
    failure: Failure | None,
) -> tuple[list[msgspec.Struct], list[str], Failure | None]:
    """Deliver the artifacts. Return facts, warnings, and the run's failure or the delivery's."""
    made: list[Artifact] = []
    warnings: list[str] = []
    try:
        own = await recorder.made(earlier) if recorder else []
        found = await interruptible(_collect, workspace, journal, earlier, own)
        warnings += found.warnings
        named = _redacted(found.artifacts, journal.redactor)
        if (out_dir := journal.started.out_dir) is None:
            made = named
        else:
            out = SafeDir(Path(out_dir), journal.session_id)
            # A toolbox's calls are one piece of work, though each is a run.
            is_follow_up = earlier.starts and not isinstance(journal.started.job, OneCall)
            only = journal.session_id if is_follow_up else None
            pairs = list(zip(found.artifacts, named, strict=True))
            made = [new for old, new in pairs if old.path in found.in_place]
            rest = [new for old, new in pairs if old.path not in found.in_place]
            async for artifact in copy_out(rest, out, journal.started, ledger, warnings, only):
                made.append(artifact)  # one by one, so that those before a failure are recorded
        if lost := found.lost:
            message = f"Could not deliver {counted(len(lost), 'file')}: {some_of(lost)}."
            fix = "The run's warnings say why, and where they are."
            failure = failure or Failure("delivery_incomplete", message, fix)
    except (SkillyardError, OSError) as error:
        if isinstance(error, StorageFault) and not (failure is CANCELLED and is_local(error)):
            raise  # to be resumed; cancelling is the way out if the folder never has room
        code = error.code if isinstance(error, SkillyardError) else "delivery_incomplete"
        fix = f"The files that were not delivered are still in {workspace.files.root}."
        if journal.started.ephemeral and workspace.is_private:
            fix = "The files that were not delivered are lost, since the run is ephemeral."
        warnings += [f"{cause_of(error)} {fix}"] if failure else []
        failure = failure or Failure(code, cause_of(error), fix)
    changed = await recorder.end(made) if recorder else []
    is_workflow_script = isinstance(job := journal.started.job, Exec) and not job.argv
    text = [await asyncio.to_thread(text_of, made, journal)] if made and is_workflow_script else []
    return [*made, *text, *changed], warnings, failure


def is_local(error: SkillyardError | OSError) -> bool:
    """Whether the fault lies with a folder or a file, and not with the ledger or a server."""
    return not isinstance(error, StorageFault) or error.code in ("disk_full", "storage_unwritable")


def cause_of(error: SkillyardError | OSError) -> str:
    if isinstance(error, SkillyardError):
        return error.message
    return f"No files were delivered: {error.strerror}."


def _collect(
    workspace: Workspace, journal: Journal, earlier: Earlier, own: Iterable[str]
) -> Collected:
    started, events, warnings = journal.started, [*earlier.events, *journal.events], list[str]()
    for pinned in Disclosure(events).pinned.values():
        with unless_damaged():
            workspace.skills.add(pinned.name, restore(pinned.digest, journal.blobs).files)
            continue
        warnings.append(f"The snapshot of {pinned.name} is lost, so its files count as the run's.")
    steps = e.facts_of(journal.events, e.Prepared)
    if all(step.repeatable for step in steps) and not unfinished(earlier.events):
        return Collected([], [], [])
    # A file may have got its secret in an earlier turn.
    redactor = redactor_for(with_secrets_of(started.settings, started, *earlier.starts.values()))
    redactor.include(journal.redactor)
    is_in_place = bool(started.workspace) and started.out_dir in (None, started.workspace)
    found = collect(workspace, started.settings.limits, redactor, own, is_in_place=is_in_place)
    found.warnings.extend(warnings if found.artifacts else [])
    found.warnings.extend(stray_warnings(workspace, found.artifacts))
    return found


async def download(
    result: RunResult, folder: Path, ledger: Ledger, settings: Settings
) -> RunResult:
    """Copy a run's artifacts from the store, as if `folder` had been its output folder."""
    started, redactor = await _start_of(result.run_id, ledger, settings)
    out, warnings = SafeDir(folder, result.session_id), list(result.warnings)
    artifacts, refusals = [], []
    async with ledger.blobs.in_use():
        for each in result.artifacts:
            try:
                artifacts.append(
                    await interruptible(_without_secrets, each, ledger.blobs, redactor)
                )
            except SkillyardError as error:
                refusals.append(error)
            else:
                if artifacts[-1] != each:
                    warnings.append(f"A secret's value is redacted in {each.path}.")
        placed = [each async for each in copy_out(artifacts, out, started, ledger, warnings)]
    if refusals:
        raise refusals[0]
    out_dir = str(folder) if placed else None
    return msgspec.structs.replace(result, out_dir=out_dir, artifacts=placed, warnings=warnings)


async def contents(
    run_id: str, artifact: Artifact, ledger: Ledger, settings: Settings
) -> Iterator[bytes]:
    _, redactor = await _start_of(run_id, ledger, settings)
    artifact = await interruptible(_without_secrets, artifact, ledger.blobs, redactor)
    return ledger.blobs.chunks(artifact.sha256)


async def _start_of(run_id: str, ledger: Ledger, host: Settings) -> tuple[RunStarted, Redactor]:
    [first] = await ledger.trace(run_id, 0, 1)
    return first.data, redactor_for(with_secrets_of(host, first.data))


def _without_secrets(artifact: Artifact, blobs: Blobs, redactor: Redactor) -> Artifact:
    """Redact a stored artifact, which may hold a value that was not a secret then."""
    try:
        read = partial(blobs.chunks, artifact.sha256)
        chunks, secret = without_secrets(read, redactor)
    except HoldsSecret as error:
        message = f"{artifact.path} holds the value of {error}, which cannot be redacted in it."
        fix = "Make the file again without the value."
        raise SkillyardError("delivery_incomplete", message, fix) from None
    if not secret:
        return artifact
    blob = blobs.put_chunks(chunks)
    return Artifact(artifact.path, blob.size, blob.sha256, artifact.mode, redacted=True)


def _redacted(artifacts: list[Artifact], redactor: Redactor) -> list[Artifact]:
    named: dict[str, Artifact] = {}
    for artifact in artifacts:
        name = free_name(redactor.text(artifact.path), named.get)
        named[name] = msgspec.structs.replace(artifact, path=name)
    return list(named.values())
