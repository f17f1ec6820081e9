"""Gets a run its lease, behind the earlier runs of its session and of its bot's workspace."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from skillyard.core.results import RunInfo
from skillyard.storage import queue
from skillyard.storage.append import Lease
from skillyard.storage.database import Held
from skillyard.storage.ledger import Ledger
from skillyard.workspace.folders import bot_lock_name

_POLL_S = 0.1
_PATIENCE_S = 3


@asynccontextmanager
async def lease_now(ledger: Ledger, run: RunInfo) -> AsyncIterator[Lease]:
    """Take the session's lease and the bot's lock. Raises `Held` if another run has either."""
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
async def lease_soon(ledger: Ledger, run: RunInfo) -> AsyncIterator[Lease]:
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


async def _ahead(ledger: Ledger, run: RunInfo, is_patient: bool) -> tuple[list[str], bool]:
    """Return the ids of the runs to wait for, and whether a process is advancing any of them.

    Another session's run that is left to a worker counts only while we are patient.
    """
    database, earlier = ledger.database, await queue.before(ledger, run)
    owned = {each.run_id for each in earlier if await each.is_owned(database)}
    waits_for_workers = earlier and is_patient and await database.is_held(queue.WORKER)
    passed = () if waits_for_workers else {each.run_id for each in earlier}
    ours = {run.session_id, (ledger.scope.key, run.bot)}
    taken = queue.lanes_taken(earlier, owned, passed)
    ahead = [each.run_id for each, lanes in taken if lanes & ours]
    return ahead, not owned.isdisjoint(ahead)
