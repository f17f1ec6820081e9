"""Runs that wait their turn: in their session, and among their bot's sessions.

A run joins the queue, or is cancelled in it, without a lease: the run ahead of it has that.

Requests to cancel a run. One is written without the lease, and the run's owner looks for it.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from skillyard.core.clock import now_ms
from skillyard.core.events import Event, RunEnded
from skillyard.storage.append import Append
from skillyard.storage.database import Connection, Database, change, select
from skillyard.storage.ledger import Ledger, RunInfo

WORKER = "worker"
"""Some worker holds this name for as long as there is one."""
_COLUMNS = "id, scope, session_id, bot, status, background"
_UNFINISHED = "('queued', 'running', 'waiting')"
_IN_LINE = """NOT EXISTS (
    SELECT 1 FROM runs WHERE scope = this.scope AND session_id = this.session_id
        AND number <= this.number AND status = 'waiting'
)"""
POLL_S = 0.25
_seen: WeakKeyDictionary[Database, tuple[float, set[str]]] = WeakKeyDictionary()


class QueuedRun(NamedTuple):
    """An unfinished run. `status` is as it is stored, so never `interrupted`."""

    run_id: str
    scope: str
    session_id: str
    bot: str
    status: str
    background: int

    async def is_owned(self, database: Database) -> bool:
        """Whether some process is advancing it, or is waiting to."""
        return await database.is_held(self.run_id if self.status == "queued" else self.session_id)


async def join(
    ledger: Ledger, session_id: str, run_id: str, facts: Sequence[msgspec.Struct], at: int
) -> bool:
    """Store a new run, and its session if that is new. False if there is a run of that id."""
    scope = ledger.scope.key
    insert = await Append(scope, session_id, run_id, facts, at).encoded(ledger.blobs)

    def change(db: Connection) -> bool:
        if list(db.execute("SELECT 1 FROM runs WHERE id = ?", (run_id,))):
            return False
        # It locks the row, so that a session's runs appear in the order of their numbers.
        session = """
            INSERT INTO sessions VALUES (?, ?, 0, ?)
            ON CONFLICT (id) DO UPDATE SET fence = sessions.fence
        """
        db.execute(session, (session_id, scope, at))
        return bool(insert(db))

    return await ledger.database.write(change, durable=True)


async def leave(ledger: Ledger, session_id: str, last: Event) -> None:
    """Cancel a run that has not begun, unless something has followed its `last` event."""
    append = Append(ledger.scope.key, session_id, last.run_id, [RunEnded("cancelled")], now_ms())
    insert = await append.encoded(ledger.blobs)

    def change(db: Connection) -> None:
        unchanged = "UPDATE runs SET last_seq = last_seq WHERE id = ? AND last_seq = ? RETURNING 1"
        if list(db.execute(unchanged, (last.run_id, last.seq))):
            insert(db)

    await ledger.database.write(change, durable=True)


async def in_session(ledger: Ledger, session_id: str) -> list[QueuedRun]:
    """Its unfinished runs, the oldest first."""
    query = f"""
        SELECT {_COLUMNS} FROM runs WHERE scope = ? AND session_id = ?
        AND status IN {_UNFINISHED} ORDER BY number
    """
    rows = await select(ledger.database, query, ledger.scope.key, session_id)
    return [QueuedRun(*row) for row in rows]


async def place_of(database: Database, run_id: str) -> QueuedRun | None:
    """Of any scope. None once it has ended."""
    query = f"SELECT {_COLUMNS} FROM runs WHERE id = ? AND status IN {_UNFINISHED}"
    return next((QueuedRun(*row) for row in await select(database, query, run_id)), None)


async def length(ledger: Ledger) -> int:
    """How many of the scope's runs the workers have yet to finish."""
    query = f"""
        SELECT count(*) FROM runs WHERE scope = ? AND status IN {_UNFINISHED}
            AND status != 'waiting' AND background = 1
    """
    return int((await select(ledger.database, query, ledger.scope.key))[0][0])


async def census(database: Database) -> dict[str, int]:
    """Of every scope: how many unfinished runs have each status."""
    query = f"SELECT status, count(*) FROM runs WHERE status IN {_UNFINISHED} GROUP BY status"
    return dict(await select(database, query))


async def before(ledger: Ledger, run: RunInfo) -> list[QueuedRun]:
    """The earlier unfinished runs of its session, and those of its bot that are in line."""
    query = f"""
        SELECT {_COLUMNS} FROM runs AS this WHERE scope = ? AND status IN {_UNFINISHED}
            AND number < (SELECT number FROM runs WHERE id = ?)
            AND (session_id = ? OR bot = ? AND {_IN_LINE})
        ORDER BY number
    """
    values = (ledger.scope.key, run.run_id, run.session_id, run.bot or " ")
    return [QueuedRun(*row) for row in await select(ledger.database, query, *values)]


async def in_line(database: Database) -> list[QueuedRun]:
    """Of every scope, the oldest first: those queued or running, unless behind one that waits."""
    query = f"""
        SELECT {_COLUMNS} FROM runs AS this WHERE status IN {_UNFINISHED} AND {_IN_LINE}
        ORDER BY number
    """
    return [QueuedRun(*row) for row in await select(database, query)]


async def request_cancel(ledger: Ledger, run_id: str) -> None:
    insert = "INSERT INTO cancellations (scope, run_id) VALUES (?, ?) ON CONFLICT DO NOTHING"
    await change(ledger.database, insert, ledger.scope.key, run_id)


async def is_cancelled(database: Database, run_id: str) -> bool:
    return bool(await select(database, "SELECT 1 FROM cancellations WHERE run_id = ?", run_id))


async def is_cancelled_cached(database: Database, run_id: str) -> bool:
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
