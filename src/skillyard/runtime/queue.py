"""Gets a run its lease, behind the earlier runs of its session and of its bot's workspace."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from skillyard.storage import queue
from skillyard.storage.append import Lease
from skillyard.storage.database import Held
from skillyard.storage.ledger import Ledger, RunInfo
from skillyard.workspace.folders import bot_lock_name

_POLL_S = 0.1
_PATIENCE_S = 3


@asynccontextmanager
async def lease_now(ledger: Ledger, run: RunInfo) -> AsyncIterator[Lease]:
    """Raises `Held` if another run is at work."""
    async with AsyncExitStack() as stack:
        if run.bot:
            await stack.enter_async_context(
                ledger.database.hold(bot_lock_name(ledger.scope, run.bot))
            )
        yield await stack.enter_async_context(ledger.lease(run.session_id))


@asynccontextmanager
async def lease_in_order(
    ledger: Ledger, run: RunInfo, say: Callable[[str], None]
) -> AsyncIterator[Lease | None]:
    """None if the run was ended while it waited."""
    said, waits_until = "", time.monotonic() + _PATIENCE_S
    async with AsyncExitStack() as stack:
        lease = None
        while not lease and any(
            place.run_id == run.run_id for place in await queue.in_session(ledger, run.session_id)
        ):
            ahead, is_moving = await _ahead(ledger, run, time.monotonic() < waits_until)
            if is_moving:
                waits_until = time.monotonic() + _PATIENCE_S
            if not ahead:
                with suppress(Held):
                    lease = await stack.enter_async_context(lease_now(ledger, run))
                    continue
            label = f"Queued behind {', '.join(ahead[-3:]) or 'another run'}"
            if ahead and time.monotonic() > waits_until:
                label += f", which nobody is advancing. See `skillyard runs show {ahead[0]}`."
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


async def is_next(ledger: Ledger, run_id: str) -> bool:
    ahead, _ = await _ahead(ledger, await ledger.run(run_id), is_patient=False)
    return not ahead


async def _ahead(ledger: Ledger, run: RunInfo, is_patient: bool) -> tuple[list[str], bool]:
    """The runs to wait for, and whether any of them has an owner.

    One that died in a person's terminal holds nobody up. Nor, for long, does another session's
    that no worker takes.
    """
    database, ahead, is_moving = ledger.database, [], False
    for place in await queue.before(ledger, run):
        if place.session_id == run.session_id:
            goes_on = place.status == "waiting" or place.background
        else:
            goes_on = is_patient and place.background and await database.is_held(queue.WORKER)
        is_owned = await place.is_owned(database)
        ahead += [place.run_id] if goes_on or is_owned else []
        is_moving |= is_owned
    return ahead, is_moving
