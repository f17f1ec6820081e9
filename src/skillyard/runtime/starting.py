"""Starts a run: at once, in its turn, or by leaving it to a worker."""

import asyncio
import hashlib
from collections.abc import Sequence

import msgspec

from skillyard.core import events as e
from skillyard.core.clock import now_ms
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.jobs import Job, Turn
from skillyard.core.results import RunResult
from skillyard.runtime import lifecycle
from skillyard.runtime.admission import Admitted, admit, bind_skills, for_a_worker
from skillyard.runtime.advancing import advance
from skillyard.runtime.host import Host
from skillyard.runtime.options import RunOptions
from skillyard.runtime.readiness import check_and_select_sandbox
from skillyard.runtime.secrets import redactor_for
from skillyard.runtime.summary import summarize
from skillyard.runtime.tracing import harmless
from skillyard.runtime.wiring import Surroundings
from skillyard.sandbox.policy import Sandbox
from skillyard.storage import queue
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger, new_id


async def start(host: Host, session_id: str, job: Job, options: RunOptions) -> RunResult:
    """Raises if the run cannot begin. Once it has, a failure is in its result."""
    ledger, run_id = host.ledger, new_id("run")
    async with ledger.blobs.in_use():
        admitted = await admit(host, session_id, run_id, job, options)
        sandbox = await check_and_select_sandbox(host, admitted.started)
        if not admitted.started.bot:
            return await _at_once(host, session_id, run_id, admitted, sandbox, options)
        await _check_free(ledger, session_id, "waiting")
        watcher = harmless(options.get("on_event"))
        async with ledger.database.hold(run_id):
            await _enqueue(ledger, session_id, run_id, admitted, e.RunQueued())
            if watcher:
                for event in await ledger.events(run_id):
                    watcher(event)
            return await lifecycle.take_up(host, run_id, watcher, output_type=options.get("schema"))


async def submit(
    host: Host, session_id: str, job: Job, options: RunOptions, key: str | None
) -> RunResult:
    """A key decides the run's id, so of two requests with one key only one can make it."""
    ledger, run_id, queued = host.ledger, new_id("run"), e.RunQueued(background=True)
    if key is not None:
        asked = {
            name: given for name, given in options.items() if name not in ("on_event", "schema")
        }
        run_id, queued = f"run_{_hash(ledger.scope, key)}", e.RunQueued(True, _hash(job, asked))
    if key is None or not await ledger.trace(run_id, 0, 1):
        if await queue.length(ledger) >= (limits := host.settings.limits).queued_runs:
            raise limits.exceeded("queued_runs", "The number of unfinished runs")
        async with ledger.blobs.in_use():
            admitted = await admit(host, session_id, run_id, job, options)
            await check_and_select_sandbox(host, admitted.started)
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
    # Its skills are pinned when its turn comes. This is to refuse now what would fail then.
    if (started := admitted.started).skills or started.bot:
        await asyncio.to_thread(bind_skills, started, admitted.catalog, (), ledger.blobs)
    facts = [*map(e.Warned, admitted.warnings), queued]
    await join(ledger, session_id, run_id, started, facts)


async def _at_once(
    host: Host,
    session_id: str,
    run_id: str,
    admitted: Admitted,
    sandbox: Sandbox | None,
    options: RunOptions,
) -> RunResult:
    ledger, started = host.ledger, admitted.started
    async with ledger.lease(session_id) as lease:
        await _check_free(ledger, session_id, "waiting", "queued")
        earlier = await ledger.history(session_id, whole=isinstance(started.job, Turn))
        catalog, facts = await asyncio.to_thread(
            bind_skills, started, admitted.catalog, earlier, ledger.blobs
        )
        await lifecycle.cancel_dead(host, lease, before=run_id)
        journal = Journal(lease, run_id, redactor=redactor_for(started.settings))
        journal.watch(harmless(options.get("on_event")))
        await journal.append(started, *facts, *map(e.Warned, admitted.warnings))
        await advance(host, journal, Surroundings(earlier, catalog, sandbox, options.get("schema")))
    return summarize(run_id, session_id, "interrupted", journal.events)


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
