"""Takes a run whose lease is held to its end, to a wait for a person, or to an outage."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import aclosing, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

import msgspec

from skillyard.core import events as e
from skillyard.core.aio import uncancellable
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.fs.faults import PASSING, StorageFault, lease_lost
from skillyard.core.jobs import Exec, OneCall, Turn, WorkflowJob
from skillyard.core.states import changed_by, state_of, stopping_limit
from skillyard.runtime.cancel import cancel_dead
from skillyard.runtime.context import RunContext, context_for
from skillyard.runtime.deliver import CANCELLED, end_run, leave_run, recorder_for
from skillyard.runtime.inputs import own_workspace
from skillyard.runtime.jobs.exec import execute
from skillyard.runtime.jobs.turn import load_chosen, take_turn
from skillyard.runtime.outage import facts_after
from skillyard.runtime.pin_skills import bind_skills, skill_source, skills_of, with_bots_own
from skillyard.runtime.preflight import check_and_select_sandbox, scope_secrets
from skillyard.runtime.request import Admitted
from skillyard.runtime.services import Services
from skillyard.storage import queue
from skillyard.storage.approvals import MustWait
from skillyard.storage.journal import Journal
from skillyard.tools.sandbox_notes import warn_of_machine

if TYPE_CHECKING:
    from skillyard.runtime.recorder import Recorder


async def open_run(
    services: Services,
    journal: Journal,
    opening: Sequence[msgspec.Struct],
    output_type: Any,
    admitted: Admitted | None = None,
) -> RunContext | None:
    """Gather what a run needs, record `opening`, and restore its workspace.

    The run has just been `admitted`, or else is in the ledger. If something is missing this raises,
    except for a run that has only been in the queue: that one fails, and this returns None.
    """
    ledger, is_new = services.ledger, state_of(journal.events).is_new
    started = admitted.started if admitted else changed_by(journal.started, opening)
    pins, secrets = list[msgspec.Struct](), dict[str, str]()
    try:
        if admitted:
            sandbox, catalog = admitted.sandbox, admitted.catalog
        else:
            if started.workspace:
                own_workspace(started.workspace)
            sandbox = await check_and_select_sandbox(services, started)
            catalog = await asyncio.to_thread(skill_source(ledger.blobs).catalog_of, started)
            catalog = await with_bots_own(
                catalog, ledger, started.bot.name if started.bot else None
            )
        is_turn = isinstance(started.job, Turn)
        earlier = await services.history.read(
            ledger, journal.session_id, whole=is_turn, before=journal.run_id
        )
        has_older_files = (
            earlier.starts or started.bot or started.workspace or started.settings.mounts
        )
        if has_older_files or not is_new:
            secrets = await scope_secrets(services, [started, *earlier.starts.values()])
        if is_new:
            catalog, pins = await asyncio.to_thread(
                bind_skills, started, catalog, earlier.events, ledger.blobs
            )
        else:
            catalog = skills_of(started, catalog)
    except SkillyardError as error:
        if admitted or not is_new or started != journal.started or isinstance(error, StorageFault):
            raise
        await journal.append(e.RunEnded("failed", error=error.failure), durable=True)
        return None
    if admitted:  # an interrupted run of the session is cancelled only now that this one will begin
        await cancel_dead(services, journal.lease, before=journal.run_id)
        pins += map(e.Warned, admitted.warnings)
    await journal.append(*opening, *pins, durable=not is_new)
    journal.redactor.add(secrets)  # after the append: the start must be readable without them
    with _resumable(journal):
        return await context_for(services, journal, earlier, catalog, sandbox, output_type)


async def advance(run: RunContext) -> None:
    """Do the run's job and end it. Ctrl-C or a storage fault leaves it to be resumed."""
    with _resumable(run.journal):
        recorder = await recorder_for(run.services, run.journal, run.workspace)
        parts = (run.services.ledger, run.journal, run.workspace, recorder, run.earlier)
        try:
            output, failure = await _unless_cancelled(run, recorder)
        except MustWait:
            changed = await recorder.close() if recorder else []
            await run.journal.append(*changed, e.RunWaiting(), durable=True)
            return
        except StorageFault:
            raise
        except SkillyardError as error:
            if last := facts_after(error, run.journal, in_worker=bool(run.services.breakers)):
                await run.open_workspace.save()
                await leave_run(*parts, error.failure, last)
                return
            output, failure = None, _failure_of(run, error)
        if failure:  # a command may have been cut short
            await run.open_workspace.save()
        await end_run(*parts, output, failure, in_use=bool(run.processes))


def _failure_of(run: RunContext, error: SkillyardError) -> Failure:
    """Return the error's failure. If a limit stopped the run, its fix says how to resume."""
    if stopping_limit(run.started, error.failure) and not run.started.ephemeral:
        error.fix += f" To go on, give that to: skillyard runs resume {run.journal.run_id}"
    return error.failure


async def _unless_cancelled(
    run: RunContext, recorder: "Recorder | None"
) -> tuple[Any, Failure | None]:
    """Do the job, while watching for a request to cancel it and for the loss of the lease."""
    database, run_id = run.services.ledger.database, run.journal.run_id
    if await queue.is_cancelled(database, run_id):
        return None, CANCELLED
    async with nullcontext() if run.services.held else aclosing(run.session):
        task = asyncio.create_task(_do_job(run, recorder))
        try:
            while not (await asyncio.wait([task], timeout=queue.POLL_S))[0]:
                if recorder:
                    recorder.check()
                if run.journal.lost.is_set():
                    raise lease_lost(run_id)
                if await queue.is_cancelled_cached(database, run_id):
                    return None, CANCELLED
            if recorder and not task.exception():
                recorder.check()
            return task.result(), None
        finally:
            if task.cancel():
                await asyncio.wait([task])
            if run.processes:
                await uncancellable(_leave_processes(run))
            if recorder:
                recorder.beat()


async def _leave_processes(run: RunContext) -> None:
    """Stop the background commands that may not outlive the run, and record all that have ended."""
    if not run.keeps_processes:
        await run.processes.stop("the run ended or had to wait")
    if run.tools.background:
        with suppress(StorageFault):  # the next append raises it again
            await run.tools.background.record_ends()
            await run.open_workspace.save()


async def _do_job(run: RunContext, recorder: "Recorder | None") -> Any:
    if recorder:
        await recorder.begin(run.earlier)
    await run.open_workspace.stage_inputs()
    if run.tools.background:
        await run.tools.background.record_lost()
    if run.sandboxes and isinstance(run.started.job, Turn | WorkflowJob):  # before a token is spent
        await warn_of_machine(run.sandboxes.backend, run.journal)
    match run.started.job:
        case Turn() as job:
            return await take_turn(run, job)
        case Exec() as job:
            return await execute(run, job)
        case WorkflowJob() as job:
            from skillyard.runtime.jobs.workflow import run_workflow

            return await run_workflow(run, job)
        case OneCall() if run.started.skills:  # a person chose the skill that the call loads
            return "".join((await load_chosen(run)).values())
        case OneCall(call=call):
            reads = run.services.side_reads
            async with reads.taken_by(run) if reads else nullcontext():
                return (await run.toolbox.call("1", call)).text


@contextmanager
def _resumable(journal: Journal) -> Iterator[None]:
    """Add the command to resume to the fix of a temporary storage fault, such as a full disk."""
    try:
        yield
    except StorageFault as fault:
        if fault.code not in PASSING or journal.started.ephemeral:
            raise
        fix = f"{fault.fix} To go on: skillyard runs resume {journal.run_id}"
        raise StorageFault(fault.code, fault.message, fix) from fault
