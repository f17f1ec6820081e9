"""Reads the current notices about a scope's schedules."""

from skillyard.bots.notices import Notice, notices_of
from skillyard.core.clock import now_ms
from skillyard.storage import queue, schedule_states
from skillyard.storage.ledger import Ledger


async def read_notices(ledger: Ledger) -> list[Notice]:
    now = now_ms()
    states = await schedule_states.to_watch(ledger.database, now, ledger.scope.key)
    has_worker = bool(states) and await ledger.database.is_held(queue.WORKER)
    return [notice for state in states for notice in notices_of(state, now, has_worker)]
