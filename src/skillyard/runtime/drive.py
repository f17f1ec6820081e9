"""Takes a run that we own as far as it can go: to its end, or to a wait for a person.

Ends a run: what it made is delivered however it went, and no later error hides the first.
"""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from functools import reduce
from typing import Any

from skillyard.core import events as e
from skillyard.core.aio import interruptible, uncancellable
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.fs.faults import PASSING, StorageFault, lease_lost, unless_damaged
from skillyard.core.jobs import Exec, OneCall, Turn, WorkflowJob
from skillyard.core.results import Artifact
from skillyard.core.text import counted, some_of
from skillyard.runtime.context import RunContext, Surroundings, wire
from skillyard.runtime.deliver import deliver, with_secrets_of
from skillyard.runtime.jobs.exec import execute
from skillyard.runtime.jobs.turn import load_chosen, take_turn
from skillyard.runtime.preflight import redactor_for
from skillyard.runtime.services import Services
from skillyard.skills.snapshot import restore
from skillyard.storage import queue
from skillyard.storage.approvals import MustWait
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.tools.session_skills import Disclosure
from skillyard.workspace import artifacts
from skillyard.workspace import artifacts as strays
from skillyard.workspace.folders import workspace_of
from skillyard.workspace.inputs import stage, take_over
from skillyard.workspace.store import WorkspaceSync, travels
from skillyard.workspace.workspace import Workspace

CANCELLED = Failure("cancelled", "The run was cancelled.", "Start a new one.")


async def advance(services: Services, journal: Journal, around: Surroundings) -> None:
    """Ctrl-C or a fault of our storage passes through, and leaves the run to be resumed."""
    try:
        sync = WorkspaceSync(services.ledger, journal, workspace_of(journal))
        await sync.restore()
        await _work_and_end(services, wire(services, sync, around), sync)
    except StorageFault as fault:
        if fault.code not in PASSING:
            raise
        fix = f"{fault.fix} To go on: skillyard runs resume {journal.run_id}"
        raise StorageFault(fault.code, fault.message, fix) from fault


async def _work_and_end(services: Services, run: RunContext, sync: WorkspaceSync) -> None:
    output, failure = None, None
    try:
        output, failure = await _unless_cancelled(
            services, run, lambda: _do_job(services, run, sync)
        )
    except MustWait:
        return await run.journal.append(e.RunWaiting(), durable=True)
    except StorageFault:
        raise
    except SkillyardError as error:
        failure = error.failure
    if failure:  # a command may have been cut short
        await sync.save()
    return await end(
        services.ledger, run.journal, run.workspace, run.around.earlier, output, failure
    )


async def _do_job(services: Services, run: RunContext, sync: WorkspaceSync) -> Any:
    if run.workspace.shared and not travels(run.started, run.journal.blobs):
        moved = await uncancellable(asyncio.to_thread(take_over, run.workspace, run.started.inputs))
        await sync.warn_of(moved)
    if not any(e.facts_of(run.journal.events, e.InputStaged)):
        await sync.warn_of(moved := await interruptible(_stage, run))
        await sync.save()
        await run.journal.append(e.InputStaged(moved))
    match run.started.job:
        case Turn() as job:
            return await take_turn(run, job, services.model if run.started.own_model else None)
        case Exec() as job:
            return await execute(run, job)
        case WorkflowJob() as job:
            from skillyard.runtime.jobs.workflow import run_workflow

            return await run_workflow(services, run, job)
        case OneCall() if run.started.skills:  # a person chose the skill that the call loads
            return "".join((await load_chosen(run)).values())
        case OneCall(call=call):
            return (await run.toolbox.call("1", call)).text


def _stage(run: RunContext) -> dict[str, str]:
    for reset in e.facts_of(run.journal.events, e.SkillReset):
        run.workspace.forget_skill(reset.name)
    moved = stage(run.workspace, run.started.inputs)
    artifacts.mark(run.workspace)
    return moved


async def _unless_cancelled(
    services: Services, run: RunContext, job: Callable[[], Coroutine[Any, Any, Any]]
) -> tuple[Any, Failure | None]:
    database, run_id = services.ledger.database, run.journal.run_id
    if await queue.is_cancelled(database, run_id):
        return None, CANCELLED
    task = asyncio.create_task(job())
    try:
        while not (await asyncio.wait([task], timeout=queue.POLL_S))[0]:
            if run.journal.lost.is_set():
                raise lease_lost(run_id)
            if await queue.is_cancelled_cached(database, run_id):
                return None, CANCELLED
        return task.result(), None
    finally:
        if task.cancel():
            await asyncio.wait([task])


async def end(
    ledger: Ledger,
    journal: Journal,
    workspace: Workspace,
    earlier: Sequence[e.Event],
    output: Any,
    failure: Failure | None,
) -> None:
    """Safe to do again after a crash: nothing is recorded until all of it is done."""
    made: list[Artifact] = []
    warnings: list[str] = []
    try:
        found = await interruptible(_collect, workspace, journal, earlier)
        warnings += found.warnings
        async for artifact in deliver(found.artifacts, journal, ledger, warnings):
            made.append(artifact)
        if lost := found.lost:
            message = f"Could not deliver {counted(len(lost), 'file')}: {some_of(lost)}."
            fix = "The run's warnings say why, and where they are."
            failure = failure or Failure("delivery_incomplete", message, fix)
    except (SkillyardError, OSError) as error:
        if isinstance(error, StorageFault) and not (failure is CANCELLED and is_local(error)):
            raise  # to be resumed; cancelling is the way out if the folder never has room
        code = error.code if isinstance(error, SkillyardError) else "delivery_incomplete"
        fix = f"The files that were not delivered are still in {workspace.files.root}."
        warnings += [f"{cause_of(error)} {fix}"] if failure else []
        failure = failure or Failure(code, cause_of(error), fix)
    try:
        await asyncio.to_thread(workspace.clean)
        cleaned = True
    except OSError as error:
        warnings.append(f"Could not clean up {workspace.folder}: {error.strerror}.")
        cleaned = False
    ended = e.RunEnded("failed" if failure else "completed", output, failure, cleaned)
    if failure is CANCELLED:
        ended = e.RunEnded("cancelled", cleaned=cleaned)
    facts = [*made, *map(e.Warned, [*journal.doubts(), *warnings]), ended]
    await journal.append(*facts, durable=True)
    artifacts.unmark(workspace)


def is_local(error: SkillyardError | OSError) -> bool:
    """Whether the fault lies with a folder or a file, and not with the ledger or a server."""
    return not isinstance(error, StorageFault) or error.code in ("disk_full", "storage_unwritable")


def cause_of(error: SkillyardError | OSError) -> str:
    if isinstance(error, SkillyardError):
        return error.message
    return f"No files were delivered: {error.strerror}."


def _collect(
    workspace: Workspace, journal: Journal, earlier: Sequence[e.Event]
) -> artifacts.Collected:
    started, events, warnings = journal.started, [*earlier, *journal.events], list[str]()
    for pinned in Disclosure(events).pinned.values():
        with unless_damaged():
            workspace.skills.add(pinned.name, restore(pinned.digest, journal.blobs).files)
            continue
        warnings.append(f"The snapshot of {pinned.name} is lost, so its files count as the run's.")
    if all(step.repeatable for step in e.facts_of(journal.events, e.Prepared)):
        return artifacts.Collected([], [], [])
    # A file may have got its secret in an earlier turn.
    turns = (each.settings for each in e.facts_of(events, e.RunStarted))
    redactor = redactor_for(reduce(with_secrets_of, turns, started.settings))
    is_in_place = bool(started.workspace) and started.out_dir in (None, started.workspace)
    found = artifacts.collect(workspace, started.settings.limits, redactor, is_in_place=is_in_place)
    found.warnings.extend(warnings if found.artifacts else strays.warnings_about(workspace))
    return found
