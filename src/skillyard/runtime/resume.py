"""Goes on with runs that are in the ledger, and cancels them.

Matches a person's answer to what a run is waiting for.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeAlias

import msgspec

from skillyard.core import events as e
from skillyard.core.clock import iso, now_ms
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import (
    Answered,
    CommandResult,
    Event,
    OnEvent,
    RunEnded,
    RunQueued,
    RunStarted,
    RunWaiting,
)
from skillyard.core.fs.faults import StorageFault, unless_damaged
from skillyard.core.jobs import Turn, WorkflowJob
from skillyard.core.results import ENDED, Progress, RunResult
from skillyard.core.settings import Settings
from skillyard.runtime import queue as queueing
from skillyard.runtime.context import Surroundings
from skillyard.runtime.drive import CANCELLED, advance, cause_of, end, is_local
from skillyard.runtime.inputs import own_workspace
from skillyard.runtime.pin_skills import bind_skills, catalog_of
from skillyard.runtime.preflight import check_and_select_sandbox, check_host, redactor_for
from skillyard.runtime.result import read_result, result_of, summarize
from skillyard.runtime.services import Services
from skillyard.runtime.tracing import harmless
from skillyard.sandbox.policy import Sandbox
from skillyard.skills.catalog import Catalog
from skillyard.storage import queue
from skillyard.storage import queue as cancellations
from skillyard.storage.append import Lease
from skillyard.storage.approvals import unanswered
from skillyard.storage.database import Held
from skillyard.storage.journal import Journal
from skillyard.workspace.folders import workspace_of
from skillyard.workspace.store import WorkspaceSync, travels

_CANCEL_WAIT_S = 10
_LOST = "Part of this run's record is lost, so no files were delivered."
Choice: TypeAlias = Callable[[Sequence[Event]], Answered]
"""Gives the answer, bound to one open request among a run's events, or raises."""


async def take_up(
    services: Services,
    run_id: str,
    watcher: OnEvent,
    answer: Choice | None = None,
    *,
    output_type: Any = None,
    waits: bool = True,
) -> RunResult:
    """Advance a run whose id the caller holds. A bot's run, or a queued one, `waits` in order.

    Of two who answer at once, only one does: the other never answers the run's next request.
    """
    ledger = services.ledger
    info, events = await ledger.run(run_id), await ledger.events(run_id)
    answers = [answer(events)] if answer else []
    if _is_stopped(events) and not answers:
        return summarize(run_id, info.session_id, info.status, events)
    check_host(services, events[0].data)

    def say(label: str) -> None:
        if watcher:
            watcher(e.Event(e.VERSION, run_id, None, iso(now_ms()), "progress", Progress(label)))

    leasing: AbstractAsyncContextManager[Lease | None] = queueing.lease_now(ledger, info)
    if waits and (info.bot or info.status == "queued"):
        leasing = queueing.lease_in_order(ledger, info, say)
    async with leasing as lease:
        if lease is None:
            return await read_result(ledger, run_id)
        await cancel_dead(services, lease, before=run_id)
        journal = await _reopen(services, lease, run_id, watcher)
        _check_still_open(journal, answer, answers)
        if answers or not _is_stopped(journal.events):
            await _wake(services, journal, answers, output_type)
    return result_of(journal)


async def hand_over(services: Services, run_id: str, answer: Choice | None) -> RunResult:
    """Record the answer, or that an interrupted run is to go on, and leave the rest to a worker."""
    ledger = services.ledger
    info, events = await ledger.run(run_id), await ledger.events(run_id)
    answers = [answer(events)] if answer else []
    if answers or info.status == "interrupted":
        check_host(services, events[0].data)
        async with queueing.briefly_waiting(ledger, info) as lease:
            journal = await _reopen(services, lease, run_id, None)
            _check_still_open(journal, answer, answers)
            if answers or not _is_stopped(journal.events):
                await journal.append(*answers, e.RunQueued(background=True), durable=True)
    return await read_result(ledger, run_id)


async def cancel(services: Services, run_id: str) -> RunResult:
    """Its owner ends it, or we do if it has none. One that is paused finds our word on waking."""
    ledger = services.ledger
    info = await ledger.run(run_id)
    await cancellations.request_cancel(ledger, run_id)
    for _ in range(int(_CANCEL_WAIT_S / cancellations.POLL_S)):
        if (info := await ledger.run(run_id)).status in ENDED:
            break
        if (events := await _events_left(services, run_id)) and _is_new(events):
            await queue.leave(ledger, info.session_id, events[-1])
        elif info.status == "running":
            await asyncio.sleep(cancellations.POLL_S)
        else:
            with suppress(Held):  # whoever took it first will find our word
                async with ledger.lease(info.session_id) as lease:
                    await _cancel(services, lease, run_id)
    if await _events_left(services, run_id):
        return await read_result(ledger, run_id)
    return RunResult(
        run_id=run_id, session_id=info.session_id, status=info.status, warnings=[_LOST]
    )


async def cancel_dead(services: Services, lease: Lease, before: str) -> None:
    """We hold the session's lease, so an earlier run that waits for nothing has lost its owner."""
    for place in await queue.in_session(services.ledger, lease.session_id):
        if place.run_id == before:
            break
        if place.status == "waiting" or (place.status == "queued" and place.background):
            raise Held(lease.session_id)
        await _cancel(services, lease, place.run_id)


def open_journal(
    lease: Lease, run_id: str, settings: Settings, watcher: OnEvent, events: Sequence[e.Event] = ()
) -> Journal:
    journal = Journal(lease, run_id, events, redactor_for(settings))
    journal.watch(harmless(watcher))
    return journal


async def surround(
    services: Services,
    journal: Journal,
    started: e.RunStarted,
    catalog: Catalog,
    sandbox: Sandbox | None,
    output_type: Any,
) -> tuple[Surroundings, list[msgspec.Struct]]:
    """What `advance` needs, and for a run that has not begun, the facts that it begins with."""
    ledger, is_turn = services.ledger, isinstance(started.job, Turn)
    earlier = await ledger.history(journal.session_id, whole=is_turn, before=journal.run_id)
    catalog, facts = (
        await asyncio.to_thread(bind_skills, started, catalog, earlier, ledger.blobs)
        if _is_new(journal.events)
        else (catalog.only(started.bot.skills if started.bot else None), [])
    )
    return Surroundings(earlier, catalog, sandbox, output_type), facts


async def _wake(
    services: Services, journal: Journal, answers: Sequence[e.Answered], output_type: Any
) -> None:
    """A run that has not begun fails for what it lacks. Any other stays, to be resumed."""
    started, is_new = journal.started, _is_new(journal.events)
    try:
        if started.workspace:
            own_workspace(started.workspace)
        sandbox = await check_and_select_sandbox(services, started)
        catalog = await asyncio.to_thread(catalog_of, started, services.ledger.blobs)
        around, facts = await surround(services, journal, started, catalog, sandbox, output_type)
    except SkillyardError as error:
        if isinstance(error, StorageFault) or not is_new:
            raise
        return await journal.append(e.RunEnded("failed", error=error.failure), durable=True)
    was_queued = isinstance(journal.events[-1].data, e.RunQueued)
    woken = e.RunDequeued() if was_queued else e.RunResumed()
    await journal.append(*answers, woken, *facts, durable=not is_new)
    return await advance(services, journal, around)


def _check_still_open(journal: Journal, answer: Choice | None, answers: list[e.Answered]) -> None:
    if answer and [answer(journal.events)] != answers:
        message = f"Another process has answered that request of {journal.run_id}."
        raise bad_input("not_waiting", message, f"See `skillyard runs show {journal.run_id}`.")


def _is_new(events: Sequence[e.Event]) -> bool:
    """Whether it is not stored yet, or has only ever been in the queue."""
    begun = (e.RunDequeued, e.InputStaged)
    may_be_new = not events or isinstance(events[-1].data, e.RunQueued)
    return may_be_new and not any(isinstance(event.data, begun) for event in events)


def _is_stopped(events: Sequence[e.Event]) -> bool:
    """Whether it has ended, or waits for a person."""
    return isinstance(events[-1].data, e.RunEnded | e.RunWaiting)


async def _reopen(services: Services, lease: Lease, run_id: str, watcher: OnEvent) -> Journal:
    events = await services.ledger.events(run_id)
    journal = open_journal(lease, run_id, events[0].data.settings, watcher, events)
    if not isinstance(events[-1].data, e.RunEnded | e.RunWaiting | e.RunQueued):
        with suppress(OSError, StorageFault):  # a run must be cancellable whatever its folder is
            await asyncio.to_thread(workspace_of(journal).recover)
    return journal


async def _events_left(services: Services, run_id: str) -> list[e.Event]:
    """None of them, if a blob that holds one is lost."""
    with unless_damaged():
        return await services.ledger.events(run_id)
    return []


async def _cancel(services: Services, lease: Lease, run_id: str) -> None:
    if (await services.ledger.run(run_id)).status in ENDED:
        return
    ended = e.RunEnded("cancelled", cleaned=False)
    if not await _events_left(services, run_id):
        await lease.insert(run_id, [e.Warned(_LOST), ended], now_ms(), None, durable=True)
        return
    journal = await _reopen(services, lease, run_id, None)
    try:
        earlier = await services.ledger.history(journal.session_id, whole=False, before=run_id)
        workspace = workspace_of(journal, apart=travels(journal.started, journal.blobs))
        await WorkspaceSync(services.ledger, journal, workspace).restore()
    except (SkillyardError, OSError) as error:
        if not is_local(error):
            raise
        warnings = map(e.Warned, [*journal.doubts(), cause_of(error)])
        await journal.append(*warnings, ended, durable=True)
    else:
        await end(services.ledger, journal, workspace, earlier, None, CANCELLED)


def answering(answer: Answered) -> Choice:
    def choose(events: Sequence[Event]) -> Answered:
        run_id = events[0].run_id
        waiting = [] if isinstance(events[-1].data, RunEnded) else unanswered(events)
        waiting = [each for each in waiting if answer.request_id in ("", each.request_id)]
        if not waiting:
            message = f"{run_id} is not waiting for {answer.request_id or 'an answer'}."
            fix = f"See `skillyard runs show {run_id}`."
            if not isinstance(events[-1].data, RunEnded | RunWaiting | RunQueued):
                fix = f"If it was interrupted, use `skillyard runs resume {run_id}`."
            raise bad_input("not_waiting", message, fix)
        if len(waiting) > 1:
            ids = ", ".join(each.request_id for each in waiting)
            message = f"{run_id} waits for {len(waiting)} answers."
            fix = f"Name one with --request (in Python, request_id): {ids}."
            raise bad_input("request_ambiguous", message, fix)
        resolves = waiting[0].reason == "outcome_unknown"
        if resolves == (answer.answer in ("approve", "deny")):
            message = f"That is no answer to a wait for {waiting[0].reason}."
            raise bad_input(
                "answer_invalid",
                message,
                "Use `resolve`." if resolves else "Use `approve` or `deny`.",
            )
        value = answer.value
        if answer.answer == "result":
            value = _checked(value, events[0].data, waiting[0].key)
        return Answered(waiting[0].request_id, answer.answer, value)

    return choose


def _checked(result: Any, started: RunStarted, key: str) -> Any:
    """Once it is recorded, a result that no step can use would fail the run for good."""
    if isinstance(job := started.job, WorkflowJob):
        from skillyard.workflows.calls import checked_result

        return checked_result(job.document, key, result, started.settings.limits)
    try:
        msgspec.convert(result, CommandResult)
    except msgspec.ValidationError as error:
        fix = 'Give one like {"exit_code": 0, "stdout": ""}.'
        raise bad_input("answer_invalid", f"That is no command's result: {error}.", fix) from None
    return result
