"""Starts a run: at once, in its turn, or by leaving it to a worker."""

import asyncio
from collections.abc import Sequence

import msgspec

from skillyard.core import events as e
from skillyard.core.clock import now_ms
from skillyard.core.errors import SkillyardError
from skillyard.core.jobs import Job, Turn
from skillyard.core.results import RunResult
from skillyard.runtime import lifecycle
from skillyard.runtime.admission import Admitted, admit, opening
from skillyard.runtime.advancing import advance
from skillyard.runtime.options import Host, RunOptions
from skillyard.runtime.readiness import ready
from skillyard.runtime.secrets import redactor_for
from skillyard.runtime.summary import read_result, summarize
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
        sandbox = await ready(host, admitted.started)
        if not admitted.started.bot:
            return await _at_once(host, session_id, run_id, admitted, sandbox, options)
        await _check_free(ledger, session_id, "waiting")
        watcher = harmless(options.get("on_event"))
        async with ledger.database.hold(run_id):
            await _enqueue(ledger, session_id, run_id, admitted, background=False)
            if watcher:
                for event in await ledger.events(run_id):
                    watcher(event)
            return await lifecycle.take_up(host, run_id, watcher, shape=options.get("schema"))


async def submit(
    host: Host, session_id: str, run_id: str, job: Job, options: RunOptions
) -> RunResult:
    """If there is a run of that id, it is left as it is."""
    async with host.ledger.blobs.in_use():
        admitted = await admit(host, session_id, run_id, job, options)
        await ready(host, admitted.started)
        await _enqueue(host.ledger, session_id, run_id, admitted, background=True)
    return await read_result(host.ledger, run_id)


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
    ledger: Ledger, session_id: str, run_id: str, admitted: Admitted, *, background: bool
) -> None:
    # Its skills are pinned when its turn comes. This is to refuse now what would fail then.
    await asyncio.to_thread(opening, admitted.started, admitted.catalog, (), ledger.blobs)
    facts = [*map(e.Warned, admitted.warnings), e.RunQueued(background)]
    await join(ledger, session_id, run_id, admitted.started, facts)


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
            opening, started, admitted.catalog, earlier, ledger.blobs
        )
        await lifecycle.cancel_dead(host, lease, before=run_id)
        journal = Journal(lease, run_id, redactor=redactor_for(started.settings))
        journal.watch(harmless(options.get("on_event")))
        await journal.append(started, *facts, *map(e.Warned, admitted.warnings))
        await advance(host, journal, Surroundings(earlier, catalog, sandbox, options.get("schema")))
    return summarize(run_id, session_id, "interrupted", journal.events)


async def _check_free(ledger: Ledger, session_id: str, *statuses: str) -> None:
    for place in await queue.in_session(ledger, session_id):
        if place.status in statuses:
            what = "an answer" if place.status == "waiting" else "a worker"
            raise SkillyardError(
                "session_busy",
                f"Session {session_id} has a run that waits for {what}.",
                f"`skillyard runs show {place.run_id}` shows it. See to it, or cancel it.",
            )
