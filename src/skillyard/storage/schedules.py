"""The table of schedules."""

import asyncio
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from skillyard.core import upgrade
from skillyard.core.errors import SkillyardError
from skillyard.core.events import Plan, ScheduleCreated, ScheduleFired
from skillyard.core.results import UNFINISHED
from skillyard.core.schedule_health import HELD, Health, Pause
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Connection, Database, Rows, change, select
from skillyard.storage.schedule_states import IS_INTERRUPTED, THE_ONE, change_health, read_health

_SPENT_KEPT = 20
_INSERT = "INSERT INTO schedules VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, '')"
_SELECT = """
    SELECT s.scope, s.bot, s.id, plan, next_at, paused, last_run, skipped, health
    FROM schedules AS s
"""
# Read in one statement, or a bundle could be missed as it passes between a run and a schedule.
_TO_COME = f"""
    SELECT 0, plan, NULL FROM schedules UNION
    SELECT v, data, blob FROM runs JOIN events ON run = number AND seq = 1
        WHERE status IN {UNFINISHED}
"""


class Stored(NamedTuple):
    """A schedule's row. It is spent if it has no `next_at`."""

    scope: str
    bot: str
    schedule_id: str
    plan: Plan
    next_at: int | None
    paused: Pause = ""
    last_run: str | None = None
    skipped: int = 0
    health: Health = Health()


class FiredAlready(SkillyardError):
    """Another worker was first, or the schedule has changed. The run is not made."""


def put(db: Connection, row: Stored) -> None:
    remove(db, *row[:3])
    db.execute(_INSERT, _encoded(row))


def _encoded(row: Stored) -> tuple[Any, ...]:
    plan, health = (msgspec.json.encode(each).decode() for each in (row.plan, row.health))
    return *row[:3], plan, *row[4:8], health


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
    db.execute(f"DELETE FROM schedules WHERE {THE_ONE}", (scope, bot, schedule_id))


def fire(db: Connection, scope: str, bot: str, run_id: str, fact: ScheduleFired) -> None:
    """Move a schedule past the time that the run is for. Only one worker succeeds for a time."""
    key = scope, bot, fact.schedule_id
    update = f"""
        UPDATE schedules SET next_at = ?, last_run = ?, skipped = skipped + ?
        WHERE {THE_ONE} AND next_at = ? AND paused = '' RETURNING told
    """
    values = (fact.next_at, run_id, fact.skipped, *key, fact.due_at)
    if not (rows := list(db.execute(update, values))):
        raise FiredAlready("fired_already", f"The schedule '{fact.schedule_id}' has moved on.")
    missed = 0 if HELD in rows[0][0].split() else fact.skipped
    change_health(db, key, lambda health: replace(health, refusal=None, missed=missed))
    if fact.webhook:
        db.execute("INSERT INTO deliveries VALUES (?, ?, 0, 0, 'pending', NULL)", (run_id, scope))


async def due(database: Database, now: int) -> list[Stored]:
    """List the due schedules of every scope, except those whose last run is under way."""
    query = f"""
        {_SELECT} LEFT JOIN runs ON runs.id = last_run
        WHERE next_at <= ? AND paused = ''
            AND (COALESCE(status, '') NOT IN {UNFINISHED} OR {IS_INTERRUPTED})
        ORDER BY next_at
    """
    return _decoded(await select(database, query, now))


async def fired_after(database: Database, instant: int) -> list[Stored]:
    """List every scope's schedules that last fired after `instant`, as when the clock went back."""
    query = f"""
        {_SELECT} JOIN runs ON runs.id = last_run WHERE created_at > ? AND next_at IS NOT NULL
    """
    return _decoded(await select(database, query, instant))


async def move(database: Database, row: Stored, next_at: int) -> None:
    """Change a schedule's next time, unless it has changed since `row` was read."""
    update = (
        "UPDATE schedules SET next_at = ? WHERE scope = ? AND bot = ? AND id = ? AND next_at = ?"
    )
    await change(database, update, next_at, *row[:3], row.next_at)


class ScheduleRows(Rows):
    async def of(self, bot: str | None) -> list[Stored]:
        """List a bot's schedules, or with None every bot's."""
        query = f"{_SELECT} WHERE scope = ? AND ? IN ('', bot) ORDER BY bot, id"
        return _decoded(await self._select(query, bot or ""))

    async def find(self, bot: str, schedule_id: str) -> Stored | None:
        query = f"{_SELECT} WHERE scope = ? AND bot = ? AND id = ?"
        return next(iter(_decoded(await self._select(query, bot, schedule_id))), None)

    async def add(self, row: Stored, *, replacing: bool) -> bool:
        """Add a schedule, or give the one of that id another plan. False if the id is taken."""
        spent = f"DELETE FROM schedules WHERE {THE_ONE} AND next_at IS NULL"
        if_taken = "UPDATE SET plan = excluded.plan, next_at = excluded.next_at"
        insert = f"""
            {_INSERT} ON CONFLICT (scope, bot, id) DO {if_taken if replacing else "NOTHING"}
            RETURNING 1
        """

        def change(db: Connection) -> bool:
            if not replacing:
                db.execute(spent, row[:3])
            elif not row.plan.webhook:
                change_health(db, row[:3], lambda health: replace(health, webhook=""))
            return bool(list(db.execute(insert, _encoded(row))))

        return await self.database.write(change, durable=True)

    async def edit(self, row: Stored, plan: Plan, next_at: int | None) -> None:
        """Give a schedule another plan. With no `next_at`, its next time stays."""
        update = f"""
            UPDATE schedules SET plan = ?, next_at = COALESCE(?, next_at) WHERE {THE_ONE}
        """
        values = (msgspec.json.encode(plan).decode(), next_at, *row[:3])
        await change(self.database, update, *values)

    async def remove(self, bot: str, schedule_id: str) -> None:
        scope = self.scope.key
        await self.database.write(lambda db: remove(db, scope, bot, schedule_id), durable=True)

    async def pause(self, bot: str, schedule_id: str) -> None:
        await self._change(
            f"UPDATE schedules SET paused = 'by_user' WHERE {THE_ONE}", bot, schedule_id
        )

    async def resume(self, bot: str, schedule_id: str) -> None:
        """Lift any pause, and forget what has gone wrong so far."""
        update = f"UPDATE schedules SET paused = '', health = '{{}}' WHERE {THE_ONE}"
        await self._change(update, bot, schedule_id)


def _decoded(rows: list[Any]) -> list[Stored]:
    return [
        Stored._make((*row[:3], upgrade.read_plan(row[3]), *row[4:8], read_health(row[8])))
        for row in rows
    ]


async def skill_bundles(database: Database, blobs: Blobs) -> set[str]:
    """Return the bundles that any scope's schedules or unfinished runs still need."""

    def bundle_of(version: int, data: str | None, blob: str) -> str | None:
        text = data or blobs.get(blob)
        run = upgrade.read(version, "run.started", text) if version else upgrade.read_plan(text).run
        return run.skill_bundle

    rows = await select(database, _TO_COME)
    return await asyncio.to_thread(lambda: {found for row in rows if (found := bundle_of(*row))})
