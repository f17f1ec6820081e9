"""The queue of unfinished runs: which is next, the outbox for Temporal, and requests to cancel.

A run joins the queue, or is cancelled in it, without the lease: the run ahead of it has that.
"""

import time
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from skillyard.core.clock import now_ms
from skillyard.core.events import Event, RunEnded
from skillyard.core.results import ACTIVE, UNFINISHED, RunInfo
from skillyard.storage.append import Append
from skillyard.storage.database import Connection, Database, change, select
from skillyard.storage.ledger import Ledger

WORKER = "worker"
"""The name of a lock that one of the running workers holds, which shows that there is one."""
BATCH = 100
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
    set_aside: int
    """Whether a worker under Temporal could not run it, so that later runs may pass it."""
    dispatch_at: int | None
    created_at: int
    updated_at: int
    due_at: int | None

    @property
    def is_put_off(self) -> bool:
        """Whether it must wait until `due_at`. If the clock was set back, the wait is over."""
        return self.due_at is not None and self.updated_at - 60_000 <= now_ms() < self.due_at

    @property
    def is_handed_out(self) -> bool:
        """Whether it has begun, or Temporal is taking it to a worker."""
        return self.status == "running" or bool(self.dispatch_at)

    @property
    def lanes(self) -> set[object]:
        """What only one run can use at a time: its session, and its bot's workspace."""
        return {self.session_id, *([(self.scope, self.bot)] if self.bot else [])}

    async def is_owned(self, database: Database) -> bool:
        """Whether some process is advancing it, or is waiting to."""
        return await database.is_held(self.run_id if self.status == "queued" else self.session_id)


def lanes_taken(
    runs: Iterable[QueuedRun], owned: Container[str], set_aside: Container[str]
) -> Iterator[tuple[QueuedRun, set[object]]]:
    """Pair each of `runs`, the oldest first, with the lanes that it closes to later ones.

    This is the queue's one rule. A run that a process or a worker will advance closes both its
    lanes. A session with a run that waits for a person, or is set aside, closes only its own lane,
    so the bot's other sessions go on. A foreground run whose process has died closes none.
    """
    waiting, stalled = set[str](), set[str]()
    for run in runs:
        if run.status == "waiting":
            waiting.add(run.session_id)
        if run.run_id in set_aside:
            stalled.add(run.session_id)
        if run.session_id in waiting:
            yield run, {run.session_id}
        elif run.run_id in owned:
            yield run, run.lanes
        elif run.background:
            yield run, {run.session_id} if run.session_id in stalled else run.lanes
        else:
            yield run, set()


def next_for_workers(
    runs: Iterable[QueuedRun], owned: Container[str], set_aside: Container[str]
) -> Iterator[QueuedRun]:
    """Yield the background runs that have nothing ahead of them."""
    closed = set[object]()
    for run, lanes in lanes_taken(runs, owned, set_aside):
        if run.background and run.status != "waiting" and not run.lanes & closed:
            yield run
        closed |= lanes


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
            INSERT INTO sessions (id, scope, fence, created_at) VALUES (?, ?, 0, ?)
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
    """List a session's unfinished runs. Here and below, the oldest comes first."""
    test = "scope = ? AND session_id = ?"
    return await _unfinished(ledger.database, test, ledger.scope.key, session_id)


async def before(ledger: Ledger, run: RunInfo) -> list[QueuedRun]:
    """List the earlier unfinished runs of a run's session and of its bot."""
    test = """scope = ? AND number < (SELECT number FROM runs WHERE id = ?)
        AND (session_id = ? OR bot = ?)"""
    values = (ledger.scope.key, run.run_id, run.session_id, run.bot or " ")
    return await _unfinished(ledger.database, test, *values)


async def of_every_scope(database: Database) -> list[QueuedRun]:
    """List the unfinished runs, except in sessions where all of them wait for a person."""
    active = f"SELECT session_id FROM runs WHERE status IN {UNFINISHED} AND status != 'waiting'"
    return await _unfinished(database, f"session_id IN ({active})")


async def find(database: Database, run_id: str) -> QueuedRun | None:
    """Find a run of any scope, unless it has ended."""
    return next(iter(await _unfinished(database, "id = ?", run_id)), None)


async def _unfinished(database: Database, test: str, *values: str) -> list[QueuedRun]:
    query = f"""
        SELECT id, scope, session_id, bot, status, background, set_aside, dispatch_at, created_at,
            updated_at, due_at
        FROM runs WHERE status IN {UNFINISHED} AND {test} ORDER BY number
    """
    return [QueuedRun(*row) for row in await select(database, query, *values)]


async def length(ledger: Ledger) -> int:
    """Count the scope's runs that the workers have yet to finish."""
    query = f"""
        SELECT count(*) FROM runs WHERE scope = ? AND status IN {UNFINISHED}
            AND status != 'waiting' AND background = 1
    """
    return int((await select(ledger.database, query, ledger.scope.key))[0][0])


async def census(database: Database) -> dict[str, int]:
    """Count the unfinished runs of every scope, by status."""
    query = f"SELECT status, count(*) FROM runs WHERE status IN {UNFINISHED} GROUP BY status"
    return dict(await select(database, query))


async def request_cancel(ledger: Ledger, run_id: str) -> None:
    """Ask the run's owner to cancel it. A paused owner sees the request when it wakes."""
    insert = "INSERT INTO cancellations (scope, run_id) VALUES (?, ?) ON CONFLICT DO NOTHING"
    await change(ledger.database, insert, ledger.scope.key, run_id)


async def is_cancelled(database: Database, run_id: str) -> bool:
    return bool(await select(database, "SELECT 1 FROM cancellations WHERE run_id = ?", run_id))


async def is_cancelled_cached(database: Database, run_id: str) -> bool:
    """Like `is_cancelled`, but up to `POLL_S` late: the runs of a process share one query."""
    at, runs = _seen.get(database, (0.0, set()))
    if time.monotonic() - at >= POLL_S:
        _seen[database] = time.monotonic(), runs
        query = f"""
            SELECT id FROM runs WHERE status IN {UNFINISHED}
                AND EXISTS (SELECT 1 FROM cancellations WHERE run_id = id)
        """
        runs = {each for (each,) in await select(database, query)}
        _seen[database] = time.monotonic(), runs
    return run_id in runs


class OutboxEntry(NamedTuple):
    """A run whose current status has yet to be sent to Temporal.

    The outbox is the column `dispatch_at`, so the write that changes a run also puts it there.
    """

    run_id: str
    has_ended: bool
    until: int


async def claim_outbox(
    database: Database, run_ids: Sequence[str], now: int, until: int
) -> list[OutboxEntry]:
    """Claim the entries of these runs, which are next in the queue, and any other that is due.

    Each is due again at `until` unless it is reported.
    """
    update = f"""
        UPDATE runs SET dispatch_at = ? WHERE COALESCE(dispatch_at, 0) <= ? AND number IN (
            SELECT number FROM runs WHERE id IN ({", ".join("?" * len(run_ids)) or "''"})
            UNION ALL SELECT number FROM (
                SELECT number FROM runs WHERE dispatch_at <= ? AND status != 'waiting'
                    AND NOT (dispatch_at = 0 AND status = 'queued' AND background = 1)
                ORDER BY dispatch_at LIMIT {BATCH}
            ) AS again
        ) RETURNING id, status
    """
    rows = await change(database, update, until, now, *run_ids, now)
    return [OutboxEntry(run_id, status not in ACTIVE, until) for run_id, status in rows]


async def report_sent(database: Database, entry: OutboxEntry, again_at: int) -> None:
    """Record that an entry was sent. If the run has changed since the claim, it stays due."""
    update = "UPDATE runs SET dispatch_at = ? WHERE id = ? AND dispatch_at = ?"
    await change(database, update, None if entry.has_ended else again_at, entry.run_id, entry.until)


async def leave_outbox(database: Database, run_id: str) -> None:
    """Take an ended run out of the outbox, once its Temporal workflow knows of the end."""
    await change(database, "UPDATE runs SET dispatch_at = NULL WHERE id = ?", run_id)


async def set_aside(database: Database, run_id: str) -> None:
    """Let the later runs of its bot pass a run that a worker could not advance."""
    await change(database, "UPDATE runs SET set_aside = 1 WHERE id = ? AND set_aside = 0", run_id)
