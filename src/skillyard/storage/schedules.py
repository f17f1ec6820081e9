"""The tables of schedules, and of the results that are owed to their webhooks."""

import asyncio
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec

from skillyard.core import upgrade
from skillyard.core.errors import SkillyardError
from skillyard.core.events import Plan, ScheduleCreated, ScheduleFired
from skillyard.core.results import ENDED, UNFINISHED
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Connection, Database, Rows, change, select

Pause: TypeAlias = Literal["", "by_user", "bot_removed", "imported"]
_SPENT_KEPT = 20
_WEEK_MS = 7 * 24 * 3_600_000
_SELECT = """
    SELECT s.scope, s.bot, s.id, plan, next_at, paused, last_run, skipped FROM schedules AS s
"""
_IS_INTERRUPTED = """EXISTS (
    SELECT 1 FROM events WHERE run = number AND seq = last_seq AND type = 'run.interrupted'
)"""
# One statement, so one instant: a run hands its bundle to a schedule, and that to another run.
_TO_COME = f"""
    SELECT 0, plan, NULL FROM schedules UNION
    SELECT v, data, blob FROM runs JOIN events ON run = number AND seq = 1
        WHERE status IN {UNFINISHED}
"""


class Stored(NamedTuple):
    scope: str
    bot: str
    schedule_id: str
    plan: Plan
    next_at: int | None
    paused: Pause = ""
    last_run: str | None = None
    skipped: int = 0


class FiredAlready(SkillyardError):
    """Another worker was first, or the schedule has changed. The run is not made."""


def put(db: Connection, row: Stored) -> None:
    remove(db, row.scope, row.bot, row.schedule_id)
    values = (*row[:3], msgspec.json.encode(row.plan).decode(), *row[4:])
    db.execute("INSERT INTO schedules VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)


def create(db: Connection, scope: str, bot: str, fact: ScheduleCreated) -> None:
    """Add a schedule, and drop all but the bot's latest spent ones, which would pile up."""
    put(db, Stored(scope, bot, fact.schedule_id, fact.plan, fact.next_at))
    spent = """
        SELECT s.id FROM schedules AS s LEFT JOIN runs ON runs.id = last_run
        WHERE s.scope = ? AND s.bot = ? AND next_at IS NULL ORDER BY COALESCE(number, 0) DESC
    """
    for (schedule_id,) in list(db.execute(spent, (scope, bot)))[_SPENT_KEPT:]:
        remove(db, scope, bot, schedule_id)


def remove(db: Connection, scope: str, bot: str, schedule_id: str) -> None:
    delete = "DELETE FROM schedules WHERE scope = ? AND bot = ? AND id = ?"
    db.execute(delete, (scope, bot, schedule_id))


def fire(db: Connection, scope: str, bot: str, run_id: str, fact: ScheduleFired) -> None:
    """Move a schedule past the time that the run is for. Only one worker succeeds for a time."""
    update = """
        UPDATE schedules SET next_at = ?, last_run = ?, skipped = skipped + ?
        WHERE scope = ? AND bot = ? AND id = ? AND next_at = ? AND paused = '' RETURNING 1
    """
    values = (fact.next_at, run_id, fact.skipped, scope, bot, fact.schedule_id, fact.due_at)
    if not list(db.execute(update, values)):
        raise FiredAlready("fired_already", f"The schedule '{fact.schedule_id}' has moved on.")
    if fact.webhook:
        db.execute("INSERT INTO deliveries VALUES (?, ?, 0, 0, 'pending')", (run_id, scope))


def owe_delivery(db: Connection, run_id: str) -> None:
    """Post the run's result, if it has a webhook, even if an earlier result was posted."""
    update = "UPDATE deliveries SET attempts = 0, next_at = 0, outcome = 'pending' WHERE run_id = ?"
    db.execute(update, (run_id,))


async def due(database: Database, now: int) -> list[Stored]:
    """List the due schedules of every scope, but for those whose last run is under way."""
    query = f"""
        {_SELECT} LEFT JOIN runs ON runs.id = last_run
        WHERE next_at <= ? AND paused = ''
            AND (COALESCE(status, '') NOT IN {UNFINISHED} OR {_IS_INTERRUPTED})
        ORDER BY next_at
    """
    return _decoded(await select(database, query, now))


async def fired_after(database: Database, instant: int) -> list[Stored]:
    """Those of every scope whose last run was made after `instant`, by the clock of that moment."""
    query = f"""
        {_SELECT} JOIN runs ON runs.id = last_run WHERE created_at > ? AND next_at IS NOT NULL
    """
    return _decoded(await select(database, query, instant))


async def move(database: Database, row: Stored, next_at: int) -> None:
    """Give it another next time, unless it has changed since `row` was read."""
    update = (
        "UPDATE schedules SET next_at = ? WHERE scope = ? AND bot = ? AND id = ? AND next_at = ?"
    )
    await change(database, update, next_at, *row[:3], row.next_at)


class ScheduleRows(Rows):
    async def of(self, bot: str | None) -> list[Stored]:
        """A bot's, or with None every bot's."""
        query = f"{_SELECT} WHERE scope = ? AND ? IN ('', bot) ORDER BY bot, id"
        return _decoded(await self._select(query, bot or ""))

    async def find(self, bot: str, schedule_id: str) -> Stored | None:
        query = f"{_SELECT} WHERE scope = ? AND bot = ? AND id = ?"
        return next(iter(_decoded(await self._select(query, bot, schedule_id))), None)

    async def put(self, row: Stored) -> None:
        await self.database.write(lambda db: put(db, row), durable=True)

    async def remove(self, bot: str, schedule_id: str) -> None:
        scope = self.scope.key
        await self.database.write(lambda db: remove(db, scope, bot, schedule_id), durable=True)

    async def pause(self, bot: str, schedule_id: str, reason: Pause) -> None:
        update = "UPDATE schedules SET paused = ? WHERE scope = ? AND bot = ? AND id = ?"
        values = (reason, self.scope.key, bot, schedule_id)
        await self.database.write(lambda db: list(db.execute(update, values)), durable=True)


def _decoded(rows: list[Any]) -> list[Stored]:
    return [row._replace(plan=upgrade.read_plan(str(row.plan))) for row in map(Stored._make, rows)]


async def skill_bundles(database: Database, blobs: Blobs) -> set[str]:
    """Return the bundles that any scope's schedules or unfinished runs still need."""

    def bundle_of(version: int, data: str | None, blob: str) -> str | None:
        text = data or blobs.get(blob)
        run = upgrade.read(version, "run.started", text) if version else upgrade.read_plan(text).run
        return run.skill_bundle

    rows = await select(database, _TO_COME)
    return await asyncio.to_thread(lambda: {found for row in rows if (found := bundle_of(*row))})


class Delivery(NamedTuple):
    """A run's result that is owed to its schedule's webhook."""

    run_id: str
    scope: str
    attempts: int


async def due_deliveries(database: Database, now: int) -> list[Delivery]:
    """List every scope's. One put off beyond any retry is due too: a clock was wrong."""
    query = f"""
        SELECT run_id, runs.scope, attempts FROM deliveries JOIN runs ON runs.id = run_id
        WHERE (next_at <= ? OR next_at > ?) AND (status IN {ENDED} OR {_IS_INTERRUPTED})
        LIMIT 100
    """
    return [Delivery(*row) for row in await select(database, query, now, now + _WEEK_MS)]


async def claim_delivery(database: Database, delivery: Delivery, until: int) -> bool:
    """Take the next attempt. If it is not reported by `until`, another follows."""
    update = """
        UPDATE deliveries SET attempts = attempts + 1, next_at = ?
        WHERE run_id = ? AND attempts = ? RETURNING 1
    """
    return bool(await change(database, update, until, delivery.run_id, delivery.attempts))


async def report_delivery(
    database: Database, run_id: str, outcome: str, next_at: int | None
) -> None:
    update = "UPDATE deliveries SET outcome = ?, next_at = ? WHERE run_id = ?"
    await change(database, update, outcome, next_at, run_id)


async def delivery_outcome(database: Database, run_id: str) -> str | None:
    rows = await select(database, "SELECT outcome FROM deliveries WHERE run_id = ?", run_id)
    return rows[0][0] if rows else None
