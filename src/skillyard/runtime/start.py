"""Starts a run: at once, from the queue, or by leaving it to a worker."""

import asyncio
from collections.abc import Sequence
from typing import Any

import msgspec

from skillyard.core import events as e
from skillyard.core.aio import uncancellable
from skillyard.core.clock import now_ms
from skillyard.core.errors import SkillyardError
from skillyard.core.jobs import Job
from skillyard.core.results import RunResult
from skillyard.runtime import idempotency
from skillyard.runtime.billing import check_cap
from skillyard.runtime.drive import advance, open_run
from skillyard.runtime.pin_skills import bind_skills
from skillyard.runtime.preflight import redactor_of
from skillyard.runtime.request import (
    Admitted,
    RunOptions,
    TaskOptions,
    admit,
    for_a_worker,
    given_session,
    not_ephemeral,
)
from skillyard.runtime.result import result_of, summarize
from skillyard.runtime.services import EphemeralStore, Services
from skillyard.runtime.tracing import for_host, traced
from skillyard.storage import queue
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger, new_id


async def start(
    services: Services, job: Job, options: RunOptions, new_session: str = ""
) -> RunResult:
    """Do a run in this process. Raises if it cannot begin. A later failure is in its result.

    `new_session` is the id of its session, if the options name none.
    """
    if options.get("ephemeral"):
        return await _ephemerally(services, job, options | {"ephemeral": False})

    async def work() -> RunResult:
        session_id = await given_session(services, options) or new_session or new_id("ses")
        with traced(for_host(options.get("on_event")), session_id) as watcher:
            async with services.ledger.blobs.in_use():
                admitted = await admit(services, session_id, new_id("run"), job, options)
                await check_cap(services, admitted.started)
                # A bot's sessions share a workspace, so its runs queue for it. Any other run needs
                # only its session's lease, and is spared the queue's writes.
                begin = _through_the_queue if admitted.started.bot else _at_once
                return await begin(services, admitted, watcher, options.get("schema"))

    return await services.in_session(work)


async def _ephemerally(services: Services, job: Job, options: RunOptions) -> RunResult:
    if options.get("session"):
        raise not_ephemeral("go on with a session")
    store = EphemeralStore(services.settings)
    try:
        ledger = await uncancellable(asyncio.to_thread(store.ledger, services.ledger.scope))
        own = msgspec.structs.replace(
            services, ledger=ledger, held=None, open_lasting=lambda: services.lasting_ledger
        )
        return await start(own, job, options)
    finally:
        await uncancellable(asyncio.to_thread(store.close))


async def _at_once(
    services: Services, admitted: Admitted, watcher: e.OnEvent, output_type: Any
) -> RunResult:
    async with services.ledger.lease(admitted.session_id) as lease:
        await _check_free(services.ledger, admitted.session_id, "waiting", "queued")
        journal = Journal(lease, admitted.run_id, (), redactor_of(admitted.started))
        journal.watch(watcher)
        if run := await open_run(services, journal, [admitted.started], output_type, admitted):
            await advance(run)
    return result_of(journal)


async def _through_the_queue(
    services: Services, admitted: Admitted, watcher: e.OnEvent, output_type: Any
) -> RunResult:
    from skillyard.runtime.resume import take_up

    ledger, run_id = services.ledger, admitted.run_id
    await _check_free(ledger, admitted.session_id, "waiting")
    async with ledger.database.hold(run_id):
        await _enqueue(ledger, admitted, e.RunQueued())
        if watcher:
            for event in await ledger.events(run_id):
                watcher(event)
        return await take_up(services, run_id, watcher, output_type)


async def submit(services: Services, job: Job, options: TaskOptions, key: str | None) -> RunResult:
    """Queue a run for a worker. A `key` decides its id, so two requests with it make one run."""
    if services.ephemeral:
        raise not_ephemeral("be left to a worker")
    session_id = await given_session(services, options) or new_id("ses")
    ledger, run_id, queued = services.ledger, new_id("run"), e.RunQueued(background=True)
    if key is not None:
        run_id = idempotency.id_for("run", ledger.scope, key)
        queued = idempotency.queued_for(services, job, options)
    if is_new := key is None or not await ledger.trace(run_id, 0, 1):
        if await queue.length(ledger) >= (limits := services.settings.limits).queued_runs:
            raise limits.exceeded("queued_runs", "The number of unfinished runs")
        async with ledger.blobs.in_use():
            is_here = not ledger.blobs.is_shared  # a cluster's worker has other folders
            admitted = await admit(services, session_id, run_id, job, options, inherits_out=is_here)
            await check_cap(services, admitted.started)
            started = for_a_worker(admitted.started, run_id, ledger.blobs)
            admitted = msgspec.structs.replace(admitted, started=started)
            is_new = await _enqueue(ledger, admitted, queued)
    info, events = await ledger.run(run_id), await ledger.events(run_id)
    if not is_new:
        await idempotency.require_same(services, events, queued, options.get("files", ()))
    return summarize(run_id, info.session_id, info.status, events)


async def join(
    ledger: Ledger,
    session_id: str,
    run_id: str,
    started: e.RunStarted,
    facts: Sequence[msgspec.Struct],
) -> bool:
    """Store a new run in the queue, with its secrets redacted. False if its id is taken."""
    redact = redactor_of(started).fact
    return await queue.join(ledger, session_id, run_id, [*map(redact, [started, *facts])], now_ms())


async def _enqueue(ledger: Ledger, admitted: Admitted, queued: e.RunQueued) -> bool:
    # Its skills are pinned when it leaves the queue. This is to refuse now what would fail then.
    if (started := admitted.started).skills or started.bot:
        await asyncio.to_thread(bind_skills, started, admitted.catalog, (), ledger.blobs)
    facts = [*map(e.Warned, admitted.warnings), queued]
    return await join(ledger, admitted.session_id, admitted.run_id, started, facts)


async def _check_free(ledger: Ledger, session_id: str, *statuses: str) -> None:
    """Refuse a new run while another of the session has one of these statuses."""
    for run in await queue.in_session(ledger, session_id):
        if run.status in statuses:
            what = "an answer" if run.status == "waiting" else "a worker"
            raise SkillyardError(
                "session_busy",
                f"Session {session_id} has a run that waits for {what}.",
                f"`skillyard runs show {run.run_id}` shows it. See to it, or cancel it.",
            )
