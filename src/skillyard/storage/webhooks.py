"""The results that are owed to webhooks."""

from typing import NamedTuple

from skillyard.core.results import ENDED
from skillyard.storage.database import Database, change, select

_WEEK_MS = 7 * 24 * 3_600_000


class Delivery(NamedTuple):
    run_id: str
    scope: str
    attempts: int


async def due(database: Database, now: int) -> list[Delivery]:
    """Of every scope. One that is put off beyond any retry was put off by a wrong clock."""
    query = f"""
        SELECT run_id, runs.scope, attempts FROM deliveries JOIN runs ON runs.id = run_id
        WHERE (next_at <= ? OR next_at > ?) AND status IN {ENDED} LIMIT 100
    """
    return [Delivery(*row) for row in await select(database, query, now, now + _WEEK_MS)]


async def claim(database: Database, delivery: Delivery, until: int) -> bool:
    """Take the next attempt. If it is not reported by `until`, another follows."""
    update = """
        UPDATE deliveries SET attempts = attempts + 1, next_at = ?
        WHERE run_id = ? AND attempts = ? RETURNING 1
    """
    return bool(await change(database, update, until, delivery.run_id, delivery.attempts))


async def report(database: Database, run_id: str, outcome: str, next_at: int | None) -> None:
    update = "UPDATE deliveries SET outcome = ?, next_at = ? WHERE run_id = ?"
    await change(database, update, outcome, next_at, run_id)


async def outcome_of(database: Database, run_id: str) -> str | None:
    rows = await select(database, "SELECT outcome FROM deliveries WHERE run_id = ?", run_id)
    return rows[0][0] if rows else None
