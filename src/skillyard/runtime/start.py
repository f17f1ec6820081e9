"""Starts a run: at once, from the queue, or by leaving it to a worker."""

import asyncio
import hashlib
from collections.abc import Sequence

import msgspec

from skillyard.core import events as e
from skillyard.core.clock import now_ms
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.jobs import Job
from skillyard.core.results import RunResult
from skillyard.runtime.drive import advance
from skillyard.runtime.pin_skills import bind_skills
from skillyard.runtime.preflight import check_and_select_sandbox, redactor_for
from skillyard.runtime.request import (
    Admitted,
    RunOptions,
    TaskOptions,
    admit,
    for_a_worker,
    given_session,
)
from skillyard.runtime.result import result_of, summarize
from skillyard.runtime.resume import cancel_dead, open_journal, surround, take_up
from skillyard.runtime.services import Services
from skillyard.runtime.tracing import harmless, traced
from skillyard.sandbox.policy import Sandbox
from skillyard.storage import queue
from skillyard.storage.ledger import Ledger, new_id


async def start(
    services: Services, job: Job, options: RunOptions, new_session: str = ""
) -> RunResult:
    """Raises if the run cannot begin. Once it has, a failure is in its result.

    `new_session` is the id of its session, if the options name none.
    """
    session_id = await given_session(services, options) or new_session or new_id("ses")
    run_id = new_id("run")
    with traced(options.get("on_event"), session_id) as watcher:
        options = options | {"on_event": watcher}
        async with services.ledger.blobs.in_use():
            admitted = await admit(services, session_id, run_id, job, options)
            sandbox = await check_and_select_sandbox(services, admitted.started)
            # A bot's sessions share a workspace, so its runs queue for it. Any other run needs
            # only its session's lease, and is spared the queue's writes.
            if not admitted.started.bot:
                return await _at_once(services, session_id, run_id, admitted, sandbox, options)
            return await _through_the_queue(services, session_id, run_id, admitted, options)


async def submit(services: Services, job: Job, options: TaskOptions, key: str | None) -> RunResult:
    """A key decides the run's id, so of two requests with one key only one can make it."""
    session_id = await given_session(services, options) or new_id("ses")
    ledger, run_id, queued = services.ledger, new_id("run"), e.RunQueued(background=True)
    if key is not None:
        asked = {name: given for name, given in options.items() if name != "schema"}
        run_id, queued = f"run_{_hash(ledger.scope, key)}", e.RunQueued(True, _hash(job, asked))
    if key is None or not await ledger.trace(run_id, 0, 1):
        if await queue.length(ledger) >= (limits := services.settings.limits).queued_runs:
            raise limits.exceeded("queued_runs", "The number of unfinished runs")
        async with ledger.blobs.in_use():
            admitted = await admit(services, session_id, run_id, job, options)
            await check_and_select_sandbox(services, admitted.started)
            started = for_a_worker(admitted.started, run_id, ledger.blobs)
            admitted = msgspec.structs.replace(admitted, started=started)
            await _enqueue(ledger, session_id, run_id, admitted, queued)
    info, events = await ledger.run(run_id), await ledger.events(run_id)
    if next(e.facts_of(events, e.RunQueued)) != queued:
        message = f"That idempotency key made {run_id}, from another request."
        raise bad_input("idempotency_conflict", message, "Give each request a key of its own.")
    return summarize(run_id, info.session_id, info.status, events)


async def join(
    ledger: Ledger,
    session_id: str,
    run_id: str,
    started: e.RunStarted,
    facts: Sequence[msgspec.Struct],
) -> None:
    redact = redactor_for(started.settings).fact
    await queue.join(ledger, session_id, run_id, [*map(redact, [started, *facts])], now_ms())


async def _enqueue(
    ledger: Ledger, session_id: str, run_id: str, admitted: Admitted, queued: e.RunQueued
) -> None:
    # Its skills are pinned when it leaves the queue. This is to refuse now what would fail then.
    if (started := admitted.started).skills or started.bot:
        await asyncio.to_thread(bind_skills, started, admitted.catalog, (), ledger.blobs)
    facts = [*map(e.Warned, admitted.warnings), queued]
    await join(ledger, session_id, run_id, started, facts)


async def _through_the_queue(
    services: Services, session_id: str, run_id: str, admitted: Admitted, options: RunOptions
) -> RunResult:
    ledger, watcher = services.ledger, harmless(options.get("on_event"))
    await _check_free(ledger, session_id, "waiting")
    async with ledger.database.hold(run_id):
        await _enqueue(ledger, session_id, run_id, admitted, e.RunQueued())
        if watcher:
            for event in await ledger.events(run_id):
                watcher(event)
        return await take_up(services, run_id, watcher, output_type=options.get("schema"))


async def _at_once(
    services: Services,
    session_id: str,
    run_id: str,
    admitted: Admitted,
    sandbox: Sandbox | None,
    options: RunOptions,
) -> RunResult:
    """An interrupted run of the session is cancelled only once this one is sure to begin."""
    started, catalog, output_type = admitted.started, admitted.catalog, options.get("schema")
    async with services.ledger.lease(session_id) as lease:
        await _check_free(services.ledger, session_id, "waiting", "queued")
        journal = open_journal(lease, run_id, started.settings, options.get("on_event"))
        around, facts = await surround(services, journal, started, catalog, sandbox, output_type)
        await cancel_dead(services, lease, before=run_id)
        await journal.append(started, *facts, *map(e.Warned, admitted.warnings))
        await advance(services, journal, around)
    return result_of(journal)


def _hash(*parts: object) -> str:
    encoded = msgspec.json.encode(parts, enc_hook=str, order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:24]


async def _check_free(ledger: Ledger, session_id: str, *statuses: str) -> None:
    for place in await queue.in_session(ledger, session_id):
        if place.status in statuses:
            what = "an answer" if place.status == "waiting" else "a worker"
            raise SkillyardError(
                "session_busy",
                f"Session {session_id} has a run that waits for {what}.",
                f"`skillyard runs show {place.run_id}` shows it. See to it, or cancel it.",
            )
