"""Queues again the runs that a daily cost cap put off until midnight, if the cap was raised."""

from contextlib import suppress

from skillyard.core.errors import SkillyardError
from skillyard.core.events import RunQueued
from skillyard.core.limits import DAILY_CAP
from skillyard.core.scope import Scope
from skillyard.core.states import started_of, state_of
from skillyard.runtime.billing import check_cap
from skillyard.runtime.context import reopen_journal
from skillyard.runtime.services import Services
from skillyard.storage import queue


async def wake_capped(services: Services) -> None:
    """Wake each such run. A process's cap never changes, so a worker does this once, at start."""
    for run in await queue.of_every_scope(services.ledger.database):
        if run.is_put_off:
            with suppress(SkillyardError):  # it is still at the cap, or another process has it
                await _wake(services.within(Scope.from_key(run.scope)), run)


async def _wake(services: Services, run: queue.QueuedRun) -> None:
    ledger = services.ledger
    state = state_of(events := await ledger.events(run.run_id))
    if state.retry and state.retry.error.code == DAILY_CAP:
        await check_cap(services, started_of(events))
        async with ledger.lease(run.session_id) as lease:
            journal = await reopen_journal(ledger, lease, run.run_id, [])
            if state_of(journal.events) == state:
                await journal.append(RunQueued(background=True))
