"""Takes a run that we own as far as it can go: to its end, or to a wait for a person."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from skillyard.core import events as e
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.jobs import Exec, OneCall, Turn, WorkflowJob
from skillyard.runtime.ending import CANCELLED, end
from skillyard.runtime.execution import execute
from skillyard.runtime.folders import workspace_of
from skillyard.runtime.host import Host
from skillyard.runtime.turn import load_chosen, take_turn
from skillyard.runtime.wiring import Run, Surroundings, wire
from skillyard.runtime.workspace_sync import WorkspaceSync, travels
from skillyard.sandbox import artifacts
from skillyard.sandbox.sharing import take_over
from skillyard.sandbox.staging import stage
from skillyard.storage import cancellations
from skillyard.storage.faults import PASSING, StorageFault, lease_lost
from skillyard.storage.finishing import finishing, interruptible
from skillyard.storage.journal import Journal
from skillyard.storage.requests import MustWait


async def advance(host: Host, journal: Journal, around: Surroundings) -> None:
    """Ctrl-C or a fault of our storage passes through, and leaves the run to be resumed."""
    try:
        sync = WorkspaceSync(host.ledger, journal, workspace_of(journal))
        await sync.restore()
        await _work_and_end(host, wire(host, sync, around), sync)
    except StorageFault as fault:
        if fault.code not in PASSING:
            raise
        fix = f"{fault.fix} To go on: skillyard runs resume {journal.run_id}"
        raise StorageFault(fault.code, fault.message, fix) from fault


async def _work_and_end(host: Host, run: Run, sync: WorkspaceSync) -> None:
    output, failure = None, None
    try:
        output, failure = await _unless_cancelled(host, run, lambda: _do_job(host, run, sync))
    except MustWait:
        return await run.journal.append(e.RunWaiting(), durable=True)
    except StorageFault:
        raise
    except SkillyardError as error:
        failure = error.failure
    if failure:  # a command may have been cut short
        await sync.save()
    return await end(host.ledger, run.journal, run.workspace, run.around.earlier, output, failure)


async def _do_job(host: Host, run: Run, sync: WorkspaceSync) -> Any:
    if run.workspace.shared and not travels(run.started, run.journal.blobs):
        moved = await finishing(asyncio.to_thread(take_over, run.workspace, run.started.inputs))
        await sync.warn_of(moved)
    if not any(e.facts_of(run.journal.events, e.InputStaged)):
        await sync.warn_of(moved := await interruptible(_stage, run))
        await sync.save()
        await run.journal.append(e.InputStaged(moved))
    match run.started.job:
        case Turn() as job:
            return await take_turn(run, job, host.model if run.started.own_model else None)
        case Exec() as job:
            return await execute(run, job)
        case WorkflowJob() as job:
            from skillyard.runtime.workflow_job import run_workflow

            return await run_workflow(host, run, job)
        case OneCall() if run.started.skills:  # a person chose the skill that the call loads
            return "".join((await load_chosen(run)).values())
        case OneCall(call=call):
            return (await run.toolbox.call("1", call)).text


def _stage(run: Run) -> dict[str, str]:
    for reset in e.facts_of(run.journal.events, e.SkillReset):
        run.workspace.forget_skill(reset.name)
    moved = stage(run.workspace, run.started.inputs)
    artifacts.mark(run.workspace)
    return moved


async def _unless_cancelled(
    host: Host, run: Run, job: Callable[[], Coroutine[Any, Any, Any]]
) -> tuple[Any, Failure | None]:
    database, run_id = host.ledger.database, run.journal.run_id
    if await cancellations.is_requested(database, run_id):
        return None, CANCELLED
    task = asyncio.create_task(job())
    try:
        while not (await asyncio.wait([task], timeout=cancellations.POLL_S))[0]:
            if run.journal.lost.is_set():
                raise lease_lost(run_id)
            if await cancellations.is_requested_cached(database, run_id):
                return None, CANCELLED
        return task.result(), None
    finally:
        if task.cancel():
            await asyncio.wait([task])
