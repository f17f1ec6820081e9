"""Starts, resumes and cancels runs, and takes each as far as it can go."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from skillyard.core import events as e
from skillyard.core.errors import Failure, SkillyardError, bad_input
from skillyard.core.jobs import Exec, Job, OneCall, Turn
from skillyard.core.results import RunResult
from skillyard.core.settings import Settings
from skillyard.models.connect import check
from skillyard.runtime.admission import admit, check_grants
from skillyard.runtime.ending import CANCELLED, end
from skillyard.runtime.execution import execute
from skillyard.runtime.options import Host, OnEvent, RunOptions
from skillyard.runtime.secrets import redactor_for
from skillyard.runtime.summary import summarize
from skillyard.runtime.turn import model_choice, take_turn
from skillyard.runtime.wiring import Run, Surroundings, runs_commands, wire, workspace_of
from skillyard.sandbox import artifacts
from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.select import select_sandbox
from skillyard.skills.catalog import scan
from skillyard.storage.faults import StorageFault
from skillyard.storage.finishing import finishing
from skillyard.storage.journal import Journal
from skillyard.storage.lease import Lease
from skillyard.storage.ledger import new_id
from skillyard.storage.requests import Waits

_CANCEL_POLL_S = 0.25
_CANCEL_WAIT_S = 10


async def start(host: Host, session_id: str, job: Job, options: RunOptions) -> RunResult:
    """Raises if the run cannot begin. Once it has, a failure is in its result."""
    settings, run_id = host.settings, new_id("run")
    sandbox = await _ready(host, job, settings)
    catalog = await asyncio.to_thread(scan, settings.skill_dirs, settings.limits)
    async with host.ledger.lease(session_id) as lease:
        last = await host.ledger.last_run(session_id)
        if last and last.status == "waiting":
            raise SkillyardError(
                "session_busy",
                f"Session {session_id} has a run that waits for an answer.",
                f"`skillyard runs show {last.run_id}` shows what for. Answer it, or cancel it.",
            )
        earlier = await host.ledger.history(session_id, whole=isinstance(job, Turn))
        facts = await asyncio.to_thread(admit, host, run_id, job, options, catalog, earlier)
        if last and last.status == "running":  # we hold the lease, so its owner is gone
            await _cancel(host, await _reopen(host, lease, last.run_id, None))
        journal = Journal(lease, run_id, redactor=redactor_for(settings))
        journal.watch(options.get("on_event"))
        await journal.append(*facts)
        around = Surroundings(earlier, catalog, sandbox, options.get("schema"))
        await _advance(host, journal, around)
    return summarize(run_id, session_id, "interrupted", journal.events)


async def resume(
    host: Host,
    run_id: str,
    answer: Callable[[Sequence[e.Event]], e.Answered] | None,
    watcher: OnEvent,
) -> RunResult:
    """Of two who answer at once, only one does: the other never answers the run's next request."""
    session_id = (await host.ledger.run(run_id)).session_id
    answers = [answer(await host.ledger.events(run_id))] if answer else []
    async with host.ledger.lease(session_id) as lease:
        journal = await _reopen(host, lease, run_id, watcher)
        if answer and [answer(journal.events)] != answers:
            message = f"Another process has answered that request of {run_id}."
            raise bad_input("not_waiting", message, f"See `skillyard runs show {run_id}`.")
        if answers or not isinstance(journal.events[-1].data, e.RunEnded | e.RunWaiting):
            around = await _surroundings(host, journal)
            await journal.append(*answers, e.RunResumed(), durable=True)
            await _advance(host, journal, around)
    return summarize(run_id, session_id, "interrupted", journal.events)


async def cancel(host: Host, run_id: str) -> RunResult:
    """Its owner ends it, or we do if it has none. One that is paused finds our word on waking."""
    info = await host.ledger.run(run_id)
    await host.ledger.request_cancel(run_id)
    for _ in range(int(_CANCEL_WAIT_S / _CANCEL_POLL_S)):
        if (info := await host.ledger.run(run_id)).status in ("waiting", "interrupted"):
            try:
                async with host.ledger.lease(info.session_id) as lease:
                    await _cancel(host, await _reopen(host, lease, run_id, None))
            except SkillyardError as error:
                if error.code != "session_busy":  # whoever took it first will find our word
                    raise
        elif info.status == "running":
            await asyncio.sleep(_CANCEL_POLL_S)
        else:
            break
    return summarize(run_id, info.session_id, info.status, await host.ledger.events(run_id))


async def _ready(host: Host, job: Job, settings: Settings) -> Sandbox | None:
    """All that the job needs of this process, found out before anything is recorded."""
    if isinstance(job, Turn) and not host.model:
        check(model_choice(settings))
    check_grants(settings)
    return await select_sandbox(settings.sandbox) if runs_commands(settings) else None


async def _reopen(host: Host, lease: Lease, run_id: str, watcher: OnEvent) -> Journal:
    events = await host.ledger.events(run_id)
    journal = Journal(lease, run_id, events, redactor_for(events[0].data.settings))
    journal.watch(watcher)
    if not isinstance(events[-1].data, e.RunEnded | e.RunWaiting):
        await asyncio.to_thread(workspace_of(journal).recover)
    return journal


async def _surroundings(host: Host, journal: Journal) -> Surroundings:
    started = journal.started
    if missing := set(started.tools) - {tool.spec.name for tool in host.tools}:
        message = f"The run was started with the Python tool '{min(missing)}', which is not here."
        fix = "Resume it from a program that has that tool, or cancel it."
        raise SkillyardError("tool_unavailable", message, fix)
    if host.model and host.settings.model != started.settings.model:
        message = f"The run was started with the model {started.settings.model}."
        raise bad_input("model_unavailable", message, "Resume it with that one.")
    sandbox = await _ready(host, started.job, started.settings)
    roots = list(filter(os.path.isdir, started.skill_roots))
    catalog = await asyncio.to_thread(scan, roots, started.settings.limits)
    earlier = await host.ledger.history(journal.session_id, whole=True, before=journal.run_id)
    return Surroundings(earlier, catalog, sandbox)


async def _cancel(host: Host, journal: Journal) -> None:
    if not isinstance(journal.events[-1].data, e.RunEnded):
        earlier = await host.ledger.history(journal.session_id, whole=False, before=journal.run_id)
        await end(host.ledger, journal, earlier, None, CANCELLED)


async def _advance(host: Host, journal: Journal, around: Surroundings) -> None:
    """Ctrl-C or a fault of our storage passes through, and leaves the run to be resumed."""
    try:
        await _go_on(host, wire(host, journal, around))
    except StorageFault as fault:
        if fault.code not in ("disk_full", "storage_unwritable", "database_busy"):
            raise
        fix = f"{fault.fix} To go on: skillyard runs resume {journal.run_id}"
        raise StorageFault(fault.code, fault.message, fix) from fault


async def _go_on(host: Host, run: Run) -> None:
    output, failure = None, None
    try:
        output, failure = await _unless_cancelled(host, run, lambda: _do_job(host, run))
    except Waits:
        return await run.journal.append(e.RunWaiting(), durable=True)
    except StorageFault:
        raise
    except SkillyardError as error:
        failure = error.failure
    return await end(host.ledger, run.journal, run.earlier, output, failure)


async def _do_job(host: Host, run: Run) -> Any:
    if not any(e.facts_of(run.journal.events, e.InputStaged)):
        await finishing(asyncio.to_thread(_stage, run))
        await run.journal.append(e.InputStaged())
    match run.started.job:
        case Turn() as job:
            return await take_turn(run, job, host.model)
        case Exec() as job:
            return await execute(run, job)
        case OneCall(call=call):
            return (await run.toolbox.call("1", call)).text


def _stage(run: Run) -> None:
    for reset in e.facts_of(run.journal.events, e.SkillReset):
        run.workspace.forget_skill(reset.name)
    run.workspace.stage(run.started.inputs)
    artifacts.mark(run.workspace)


async def _unless_cancelled(
    host: Host, run: Run, job: Callable[[], Coroutine[Any, Any, Any]]
) -> tuple[Any, Failure | None]:
    task = None
    try:
        while not await host.ledger.cancel_is_requested(run.journal.run_id):
            task = task or asyncio.create_task(job())
            if (await asyncio.wait([task], timeout=_CANCEL_POLL_S))[0]:
                return task.result(), None
        return None, CANCELLED
    finally:
        if task and task.cancel():
            await asyncio.wait([task])
