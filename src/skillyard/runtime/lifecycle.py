"""Starts, resumes and cancels runs."""

import asyncio
import logging
import os
from collections.abc import Callable, Sequence

from skillyard.core import events as e
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.jobs import Job, Turn, WorkflowJob
from skillyard.core.results import RunResult
from skillyard.core.settings import Settings
from skillyard.models.connect import check
from skillyard.runtime.admission import admit, check_grants
from skillyard.runtime.advancing import CANCEL_POLL_S, advance
from skillyard.runtime.ending import CANCELLED, end
from skillyard.runtime.options import Host, OnEvent, RunOptions
from skillyard.runtime.secrets import redactor_for
from skillyard.runtime.summary import summarize
from skillyard.runtime.turn import model_choice
from skillyard.runtime.wiring import Surroundings, runs_commands, workspace_of
from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.select import select_sandbox
from skillyard.skills.catalog import scan
from skillyard.storage.journal import Journal
from skillyard.storage.lease import Lease
from skillyard.storage.ledger import new_id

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
        journal.watch(_harmless(options.get("on_event")))
        await journal.append(*facts)
        around = Surroundings(earlier, catalog, sandbox, options.get("schema"))
        await advance(host, journal, around)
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
            await advance(host, journal, around)
    return summarize(run_id, session_id, "interrupted", journal.events)


async def cancel(host: Host, run_id: str) -> RunResult:
    """Its owner ends it, or we do if it has none. One that is paused finds our word on waking."""
    info = await host.ledger.run(run_id)
    await host.ledger.request_cancel(run_id)
    for _ in range(int(_CANCEL_WAIT_S / CANCEL_POLL_S)):
        if (info := await host.ledger.run(run_id)).status in ("waiting", "interrupted"):
            try:
                async with host.ledger.lease(info.session_id) as lease:
                    await _cancel(host, await _reopen(host, lease, run_id, None))
            except SkillyardError as error:
                if error.code != "session_busy":  # whoever took it first will find our word
                    raise
        elif info.status == "running":
            await asyncio.sleep(CANCEL_POLL_S)
        else:
            break
    return summarize(run_id, info.session_id, info.status, await host.ledger.events(run_id))


async def _ready(host: Host, job: Job, settings: Settings) -> Sandbox | None:
    """All that the job needs of this process, found out before anything is recorded."""
    needs_model = job.needs_model if isinstance(job, WorkflowJob) else isinstance(job, Turn)
    if needs_model and not host.model:
        check(model_choice(settings))
    check_grants(settings)
    return await select_sandbox(settings.sandbox) if runs_commands(settings) else None


async def _reopen(host: Host, lease: Lease, run_id: str, watcher: OnEvent) -> Journal:
    events = await host.ledger.events(run_id)
    journal = Journal(lease, run_id, events, redactor_for(events[0].data.settings))
    journal.watch(_harmless(watcher))
    if not isinstance(events[-1].data, e.RunEnded | e.RunWaiting):
        await asyncio.to_thread(workspace_of(journal).recover)
    return journal


def _harmless(watcher: OnEvent) -> OnEvent:
    """An observer's failure never fails a run."""

    def watch(event: e.Event) -> None:
        try:
            watcher(event) if watcher else None
        except Exception:
            logging.getLogger("skillyard").exception("on_event failed, and the run goes on")

    return watcher and watch


async def _surroundings(host: Host, journal: Journal) -> Surroundings:
    started = journal.started
    if missing := set(started.tools) - {tool.spec.name for tool in host.tools}:
        message = f"The run was started with the Python tool '{min(missing)}', which is not here."
        fix = "Resume it from a program that has that tool, or cancel it."
        raise SkillyardError("tool_unavailable", message, fix)
    if isinstance(started.job, WorkflowJob) and started.job.needs_judge and not host.judge:
        message = "The run was started with a judge of the host's own, which is not here."
        raise SkillyardError("tool_unavailable", message, "Resume it from a program that has it.")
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
