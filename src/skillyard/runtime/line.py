"""Waiting for a run's turn: in its session, and in its bot's workspace."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from skillyard.runtime.folders import lane_of
from skillyard.storage import queue
from skillyard.storage.database import Held
from skillyard.storage.lease import Lease
from skillyard.storage.ledger import Ledger, RunInfo

_POLL_S = 0.1


@asynccontextmanager
async def turn_now(ledger: Ledger, run: RunInfo) -> AsyncIterator[Lease]:
    """Raises `Held` if another run is at work."""
    async with AsyncExitStack() as stack:
        if run.bot:
            await stack.enter_async_context(ledger.database.hold(lane_of(ledger.scope, run.bot)))
        yield await stack.enter_async_context(ledger.lease(run.session_id))


@asynccontextmanager
async def turn_in_order(
    ledger: Ledger, run: RunInfo, say: Callable[[str], None]
) -> AsyncIterator[Lease | None]:
    """None if the run was ended while it waited."""
    said = ""
    async with AsyncExitStack() as stack:
        lease = None
        while not lease and any(
            place.run_id == run.run_id for place in await queue.in_session(ledger, run.session_id)
        ):
            if not (ahead := await _ahead(ledger, run)):
                with suppress(Held):
                    lease = await stack.enter_async_context(turn_now(ledger, run))
                    continue
            label = f"Queued behind {', '.join(ahead[-3:]) or 'another run'}"
            if label != said:
                say(said := label)
            await asyncio.sleep(_POLL_S)
        yield lease


@asynccontextmanager
async def briefly_waiting(ledger: Ledger, run: RunInfo) -> AsyncIterator[Lease]:
    """The session's lease. Whoever has just seen a run wait is often faster than its owner."""
    async with AsyncExitStack() as stack:
        for _ in range(10):
            with suppress(Held):
                lease = await stack.enter_async_context(ledger.lease(run.session_id))
                break
        else:
            raise Held(run.session_id)
        yield lease


async def _ahead(ledger: Ledger, run: RunInfo) -> list[str]:
    """One that died in a person's terminal holds nobody up."""
    database, ahead = ledger.database, []
    for place in await queue.before(ledger, run):
        if place.session_id == run.session_id:
            goes_on = place.status == "waiting" or place.background
        else:
            goes_on = place.background and await database.is_held(queue.WORKER)
        if goes_on or await place.is_owned(database):
            ahead.append(place.run_id)
    return ahead
