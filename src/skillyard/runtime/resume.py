"""Resumes a stored run: waits for its place in the queue, and records a person's answer."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import msgspec

from skillyard.core import events as e
from skillyard.core.clock import iso, now_ms
from skillyard.core.errors import bad_input
from skillyard.core.jobs import WorkflowJob
from skillyard.core.limits import Limits
from skillyard.core.results import ENDED, Progress, RunInfo, RunResult
from skillyard.core.states import changed_by, started_of, state_of
from skillyard.core.text import well_formed
from skillyard.runtime.cancel import cancel_dead
from skillyard.runtime.changes import Changes, facts_for, with_headers
from skillyard.runtime.context import reopen_journal
from skillyard.runtime.drive import advance, open_run
from skillyard.runtime.outage import seconds_to
from skillyard.runtime.preflight import check_host
from skillyard.runtime.result import read_result, result_of, summarize
from skillyard.runtime.services import Services
from skillyard.runtime.tracing import for_host, traced
from skillyard.storage import queue
from skillyard.storage.append import Lease
from skillyard.storage.approvals import unanswered
from skillyard.storage.database import Held
from skillyard.storage.ledger import Ledger
from skillyard.workspace.folders import bot_lock_name

_POLL_S = 0.1
_PATIENCE_S = 3
_APPROVE_OR_DENY = ("approve", "deny"), "Use `approve` or `deny`."
_ANSWERS = {
    "approval": _APPROVE_OR_DENY,
    "escalation": _APPROVE_OR_DENY,
    "outcome_unknown": (("retry", "result", "fail"), "Use `resolve`."),
    "question": (("answer", "deny"), "Use `answer` with your text, or `deny` to give none."),
}
"""For each reason to wait, the answers that fit it, and the fix for any other."""


async def resume(
    services: Services,
    run_id: str,
    on_event: e.OnEvent,
    answer: e.Answered | None = None,
    *,
    output_type: Any = None,
    in_order: bool = True,
    changes: Changes | None = None,
) -> RunResult:
    """Advance a run here. An `answer` with no `request_id` is for its only open request."""

    async def work() -> RunResult:
        info = await services.ledger.run(run_id)
        with traced(for_host(on_event), info.session_id) as watcher:
            async with services.ledger.database.hold(run_id):
                return await take_up(
                    services, run_id, watcher, output_type, answer, in_order, changes
                )

    return await services.in_session(work)


async def take_up(
    services: Services,
    run_id: str,
    watcher: e.OnEvent,
    output_type: Any,
    answer: e.Answered | None = None,
    in_order: bool = True,
    changes: Changes | None = None,
) -> RunResult:
    """Advance a run. The caller holds the lock on the run's id.

    A bot's run, or a queued one, waits for those ahead of it. Without `in_order` it raises `Held`.
    """
    ledger = services.ledger
    info, events = await ledger.run(run_id), await ledger.events(run_id)
    answers, changed = _matched(answer, events), await facts_for(services, info, events, changes)
    if not (answers or changed or _is_due(services, events)):
        return summarize(run_id, info.session_id, info.status, events)
    check_host(services, started := changed_by(started_of(events), changed))

    def say(label: str) -> None:
        if watcher:
            watcher(e.Event(e.VERSION, run_id, None, iso(now_ms()), "progress", Progress(label)))

    leasing: AbstractAsyncContextManager[Lease | None] = _lease_now(ledger, info)
    if in_order and (info.bot or info.status == "queued") and info.status not in ENDED:
        leasing = _lease_in_order(ledger, info, say)
    async with leasing as lease:
        if lease is None:
            return await read_result(ledger, run_id)
        await cancel_dead(services, lease, before=run_id)
        journal = await reopen_journal(ledger, lease, run_id, changed)
        journal.watch(watcher)
        facts = await _confirmed(services, info, journal.events, answer, answers, changes)
        if facts or _is_due(services, journal.events):
            was_queued = state_of(journal.events).status == "queued"
            opening = [*facts, e.RunDequeued() if was_queued else e.RunResumed()]
            services = with_headers(services, started.settings, changes)
            if run := await open_run(services, journal, opening, output_type):
                await advance(run)
    return result_of(journal)


async def hand_over(
    services: Services, run_id: str, answer: e.Answered | None, changes: Changes | None = None
) -> RunResult:
    """Record the answer or the changes, or that the run is to go on. A worker does the rest."""
    ledger = services.ledger
    info, events = await ledger.run(run_id), await ledger.events(run_id)
    answers, changed = _matched(answer, events), await facts_for(services, info, events, changes)
    if answers or changed or "interrupted" in (info.status, state_of(events).status):
        check_host(services, changed_by(started_of(events), changed))
        async with _lease_soon(ledger, info) as lease:
            journal = await reopen_journal(ledger, lease, run_id, changed)
            facts = await _confirmed(services, info, journal.events, answer, answers, changes)
            if facts or not state_of(journal.events).is_stopped:
                await journal.append(*facts, e.RunQueued(background=True), durable=True)
    return await read_result(ledger, run_id)


def _is_due(services: Services, events: Sequence[e.Event]) -> bool:
    """Whether to advance the run now. A worker skips one that an outage interrupted or put off."""
    state = state_of(events)
    is_put_off = state.status == "queued" and state.retry and seconds_to(state.retry)
    if services.breakers and (is_put_off or state.status == "interrupted"):
        return False
    return not state.is_stopped


async def _confirmed(
    services: Services,
    info: RunInfo,
    events: Sequence[e.Event],
    answer: e.Answered | None,
    answers: list[e.Answered],
    changes: Changes | None,
) -> list[msgspec.Struct]:
    """Check the answer again under the lease: another process may have answered meanwhile."""
    if _matched(answer, events) != answers:
        message = f"Another process has answered that request of {events[0].run_id}."
        raise bad_input("not_waiting", message, f"See `skillyard runs show {events[0].run_id}`.")
    return [*answers, *await facts_for(services, info, events, changes)]


def _matched(answer: e.Answered | None, events: Sequence[e.Event]) -> list[e.Answered]:
    """Bind the answer, if there is one, to exactly one of the run's open requests, or raise."""
    if answer is None:
        return []
    run_id, status = events[0].run_id, state_of(events).status
    waiting = [] if status in ENDED else unanswered(events)
    waiting = [each for each in waiting if answer.request_id in ("", each.request_id)]
    if not waiting:
        message = f"{run_id} is not waiting for {answer.request_id or 'an answer'}."
        fix = f"See `skillyard runs show {run_id}`."
        if status == "running":
            fix = f"If it was interrupted, use `skillyard runs resume {run_id}`."
        raise bad_input("not_waiting", message, fix)
    if len(waiting) > 1:
        ids = ", ".join(each.request_id for each in waiting)
        fix = f"Name one with --request (in Python, request_id): {ids}."
        raise bad_input("request_ambiguous", f"{run_id} waits for {len(waiting)} answers.", fix)
    [request] = waiting
    fitting, fix = _ANSWERS[request.reason]
    if answer.answer not in fitting:
        raise bad_input(
            "answer_invalid", f"That is no answer to this request ({request.reason}).", fix
        )
    value = answer.value
    if answer.answer == "result":
        value = _checked_result(value, started_of(events), request.key)
    elif answer.answer == "answer":
        value = _checked_text(value, started_of(events).settings.limits)
    return [msgspec.structs.replace(answer, request_id=request.request_id, value=value)]


def _checked_text(text: object, limits: Limits) -> str:
    """Refuse an answer to a question that is empty, or that the model would not be shown whole."""
    if not isinstance(text, str) or not (text := well_formed(text).strip()):
        fix = "Give some text, or use `deny` to give no answer."
        raise bad_input("answer_invalid", "The answer has no text.", fix)
    if len(text.encode()) > limits.shown_bytes:
        message = f"The answer is longer than {limits.describe('shown_bytes')} (shown_bytes)."
        raise bad_input("answer_invalid", message, "Shorten it.")
    return text


def _checked_result(result: Any, started: e.RunStarted, key: str) -> Any:
    """Refuse a result that its step cannot use. Once recorded, it would fail the run for good."""
    if isinstance(job := started.job, WorkflowJob):
        from skillyard.workflows.calls import checked_result

        return checked_result(job.document, key, result, started.settings.limits)
    try:
        msgspec.convert(result, e.CommandResult)
    except msgspec.ValidationError as error:
        fix = 'Give one like {"exit_code": 0, "stdout": ""}.'
        raise bad_input("answer_invalid", f"That is no command's result: {error}.", fix) from None
    return result


@asynccontextmanager
async def _lease_now(ledger: Ledger, run: RunInfo) -> AsyncIterator[Lease]:
    """Take the session's lease and the bot's lock. Raises `Held` if another run has either."""
    async with AsyncExitStack() as stack:
        if run.bot:
            bot_lock = ledger.database.hold(bot_lock_name(ledger.scope, run.bot))
            await stack.enter_async_context(bot_lock)
        yield await stack.enter_async_context(ledger.lease(run.session_id))


@asynccontextmanager
async def _lease_in_order(
    ledger: Ledger, run: RunInfo, say: Callable[[str], None]
) -> AsyncIterator[Lease | None]:
    """Wait for the run's turn, and `say` what it waits for. None if it was ended meanwhile."""
    said, waits_until = "", time.monotonic() + _PATIENCE_S
    async with AsyncExitStack() as stack:
        lease = None
        while not lease and any(
            each.run_id == run.run_id for each in await queue.in_session(ledger, run.session_id)
        ):
            ahead, is_moving = await _ahead(ledger, run, time.monotonic() < waits_until)
            if is_moving:
                waits_until = time.monotonic() + _PATIENCE_S
            if not ahead:
                with suppress(Held):
                    lease = await stack.enter_async_context(_lease_now(ledger, run))
                    continue
            label = f"Queued behind {', '.join(ahead[-3:]) or 'another run'}"
            if ahead and time.monotonic() > waits_until:
                label += f", which nobody is advancing. See `skillyard runs show {ahead[0]}`."
            if label != said:
                say(said := label)
            await asyncio.sleep(_POLL_S)
        yield lease


@asynccontextmanager
async def _lease_soon(ledger: Ledger, run: RunInfo) -> AsyncIterator[Lease]:
    """Take the session's lease, in a few tries: an answer can come before the owner lets go."""
    async with AsyncExitStack() as stack:
        for _ in range(10):
            with suppress(Held):
                lease = await stack.enter_async_context(ledger.lease(run.session_id))
                break
        else:
            raise Held(run.session_id)
        yield lease


async def is_next(ledger: Ledger, run_id: str) -> bool:
    ahead, _ = await _ahead(ledger, await ledger.run(run_id), is_patient=False)
    return not ahead


async def first_ahead(ledger: Ledger, run: RunInfo) -> RunInfo | None:
    """Return the first of the runs that keep a queued one from its session or its bot."""
    ahead, _ = await _ahead(ledger, run, is_patient=True)
    return await ledger.run(ahead[0]) if ahead else None


async def _ahead(ledger: Ledger, run: RunInfo, is_patient: bool) -> tuple[list[str], bool]:
    """Return the ids of the runs to wait for, and whether a process is advancing any of them.

    Another session's run that is left to a worker counts only if `is_patient`.
    """
    database, earlier = ledger.database, await queue.before(ledger, run)
    owned = {each.run_id for each in earlier if await each.is_owned(database)}
    waits_for_workers = earlier and is_patient and await database.is_held(queue.WORKER)
    passed = () if waits_for_workers else {each.run_id for each in earlier}
    ours = {run.session_id, (ledger.scope.key, run.bot)}
    taken = queue.lanes_taken(earlier, owned, passed)
    ahead = [each.run_id for each, lanes in taken if lanes & ours]
    return ahead, not owned.isdisjoint(ahead)
