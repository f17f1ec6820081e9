"""The posts that are still to be made to schedules' webhooks: the results of runs, and notices."""

from typing import Literal, NamedTuple

from skillyard.core.results import ENDED
from skillyard.storage.database import Connection, Database, change, select
from skillyard.storage.schedule_states import IS_INTERRUPTED, ScheduleState

_WEEK_MS = 7 * 24 * 3_600_000
# One that is later than any retry could be is due too, since a clock must have been wrong.
_IS_DUE = "(next_at <= ? OR next_at > ?)"
_KEYS = {"deliveries": "run_id", "notice_deliveries": "id"}


class Delivery(NamedTuple):
    table: Literal["deliveries", "notice_deliveries"]
    id: str
    """The id of the run, for a result, or of the notice."""
    scope: str
    attempts: int


def owe_result(db: Connection, run_id: str) -> None:
    """Queue a post of the run's result, if it has a webhook, even if an earlier one was posted."""
    update = """
        UPDATE deliveries SET attempts = 0, next_at = 0, outcome = 'pending', notice = NULL
        WHERE run_id = ?
    """
    db.execute(update, (run_id,))


def add_to_result(db: Connection, run_id: str | None, notice: str) -> None:
    db.execute("UPDATE deliveries SET notice = ? WHERE run_id = ?", (notice, run_id))


def owe_notice(db: Connection, notice_id: str, state: ScheduleState, notice: str, at: int) -> None:
    insert = "INSERT INTO notice_deliveries VALUES (?, ?, ?, ?, ?, ?, 0, 0)"
    db.execute(insert, (notice_id, *state[:3], notice, at))


async def due_results(database: Database, now: int) -> list[Delivery]:
    """List the results that are due to be posted, of every scope."""
    query = f"""
        SELECT run_id, runs.scope, attempts FROM deliveries JOIN runs ON runs.id = run_id
        WHERE {_IS_DUE} AND (status IN {ENDED} OR {IS_INTERRUPTED}) LIMIT 100
    """
    rows = await select(database, query, now, now + _WEEK_MS)
    return [Delivery("deliveries", *row) for row in rows]


async def due_notices(database: Database, now: int) -> list[Delivery]:
    query = f"SELECT id, scope, attempts FROM notice_deliveries WHERE {_IS_DUE} LIMIT 100"
    rows = await select(database, query, now, now + _WEEK_MS)
    return [Delivery("notice_deliveries", *row) for row in rows]


async def claim(database: Database, delivery: Delivery, until: int) -> bool:
    """Claim the next attempt for this worker. If it is not reported by `until`, another follows."""
    update = f"""
        UPDATE {delivery.table} SET attempts = attempts + 1, next_at = ?
        WHERE {_KEYS[delivery.table]} = ? AND attempts = ? RETURNING 1
    """
    return bool(await change(database, update, until, delivery.id, delivery.attempts))


def report(db: Connection, delivery: Delivery, outcome: str, next_at: int | None) -> None:
    """Record an attempt. A notice is kept only while it is to be tried again."""
    if delivery.table == "deliveries":
        update = "UPDATE deliveries SET outcome = ?, next_at = ? WHERE run_id = ?"
        db.execute(update, (outcome, next_at, delivery.id))
    elif next_at:
        db.execute("UPDATE notice_deliveries SET next_at = ? WHERE id = ?", (next_at, delivery.id))
    else:
        db.execute("DELETE FROM notice_deliveries WHERE id = ?", (delivery.id,))


async def notice_with(database: Database, run_id: str) -> str | None:
    """Return the notice that goes with a run's result, as JSON."""
    rows = await select(database, "SELECT notice FROM deliveries WHERE run_id = ?", run_id)
    return rows[0][0] if rows else None


async def find_notice(database: Database, notice_id: str) -> list[tuple[str, str, str, int]]:
    """Return its bot, its schedule's id, its JSON and its time, unless the schedule is gone."""
    query = "SELECT bot, schedule_id, notice, created_at FROM notice_deliveries WHERE id = ?"
    return await select(database, query, notice_id)


async def outcome_of(database: Database, run_id: str) -> str | None:
    rows = await select(database, "SELECT outcome FROM deliveries WHERE run_id = ?", run_id)
    return rows[0][0] if rows else None
