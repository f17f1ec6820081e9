"""The outbox: the runs that Temporal has yet to hear of, in the state that they are in.

It is a column of the runs table, so the write that queues a run is also the one that leaves word.
"""

from typing import NamedTuple

from skillyard.storage.database import Database, change

BATCH = 100

_NEXT_IN_LINE = """NOT EXISTS (
    SELECT 1 FROM runs WHERE scope = this.scope AND session_id = this.session_id
        AND number < this.number AND status IN ('queued', 'running', 'waiting')
        AND (background = 1 OR status = 'waiting')
) AND (bot = '' OR NOT EXISTS (
    SELECT 1 FROM runs AS other WHERE scope = this.scope AND bot = this.bot
        AND number < this.number AND status IN ('queued', 'running')
        AND background = 1 AND set_aside = 0 AND NOT EXISTS (
            SELECT 1 FROM runs WHERE scope = other.scope AND session_id = other.session_id
                AND number < other.number AND status IN ('queued', 'running', 'waiting')
                AND (status = 'waiting' OR set_aside = 1)
        )
))"""


class OutboxEntry(NamedTuple):
    run_id: str
    has_ended: bool
    until: int


async def claim(database: Database, now: int, until: int) -> list[OutboxEntry]:
    """Those that are due, of every scope. Each is due again at `until`, unless it is reported."""
    update = f"""
        UPDATE runs SET dispatch_at = ? WHERE COALESCE(dispatch_at, 0) <= ? AND number IN (
            SELECT number FROM (
                SELECT number FROM runs AS this WHERE dispatch_at IS NULL AND background = 1
                    AND status IN ('queued', 'running') AND {_NEXT_IN_LINE}
                ORDER BY number LIMIT {BATCH}
            ) AS fresh UNION ALL SELECT number FROM (
                SELECT number FROM runs WHERE dispatch_at <= ? AND status != 'waiting'
                ORDER BY dispatch_at LIMIT {BATCH}
            ) AS again
        ) RETURNING id, status
    """
    rows = await change(database, update, until, now, now)
    return [
        OutboxEntry(run_id, status not in ("queued", "running"), until) for run_id, status in rows
    ]


async def report(database: Database, word: OutboxEntry, again_at: int) -> None:
    """Temporal has heard. If the run has changed since it was claimed, it stays due."""
    update = "UPDATE runs SET dispatch_at = ? WHERE id = ? AND dispatch_at = ?"
    await change(database, update, None if word.has_ended else again_at, word.run_id, word.until)


async def forget(database: Database, run_id: str) -> None:
    """For a run that has ended, when its workflow knows."""
    await change(database, "UPDATE runs SET dispatch_at = NULL WHERE id = ?", run_id)


async def set_aside(database: Database, run_id: str) -> None:
    await change(database, "UPDATE runs SET set_aside = 1 WHERE id = ? AND set_aside = 0", run_id)
