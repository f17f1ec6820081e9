"""Requests to cancel a run. One is written without the lease, and the run's owner looks for it."""

import time
from weakref import WeakKeyDictionary

from skillyard.storage.database import Database
from skillyard.storage.ledger import Ledger
from skillyard.storage.rows import change, select

POLL_S = 0.25

_seen: WeakKeyDictionary[Database, tuple[float, set[str]]] = WeakKeyDictionary()


async def request(ledger: Ledger, run_id: str) -> None:
    insert = "INSERT INTO cancellations (scope, run_id) VALUES (?, ?) ON CONFLICT DO NOTHING"
    await change(ledger.database, insert, ledger.scope.key, run_id)


async def is_requested(database: Database, run_id: str) -> bool:
    return bool(await select(database, "SELECT 1 FROM cancellations WHERE run_id = ?", run_id))


async def is_requested_cached(database: Database, run_id: str) -> bool:
    """As of a moment ago: all the runs of a process share one query."""
    at, runs = _seen.get(database, (0.0, set()))
    if time.monotonic() - at >= POLL_S:
        _seen[database] = time.monotonic(), runs
        query = """
            SELECT id FROM runs WHERE status IN ('queued', 'running', 'waiting')
                AND EXISTS (SELECT 1 FROM cancellations WHERE run_id = id)
        """
        runs = {each for (each,) in await select(database, query)}
        _seen[database] = time.monotonic(), runs
    return run_id in runs
