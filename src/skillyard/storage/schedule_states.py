"""Reads and updates each schedule's health, and which notices its owner has been sent."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from skillyard.core import upgrade
from skillyard.core.clock import now_ms
from skillyard.core.errors import Failure
from skillyard.core.events import RunEnded, RunInterrupted
from skillyard.core.results import UNFINISHED
from skillyard.core.schedule_health import Failing, Health, Pause, Refusal
from skillyard.core.text import shorten
from skillyard.storage.database import Connection, Database, select

IS_INTERRUPTED = """EXISTS (
    SELECT 1 FROM events WHERE run = number AND seq = last_seq AND type = 'run.interrupted'
)"""
"""SQL that is true of a row of `runs` that an outage stopped. Its stored status is `running`."""
THE_ONE = "scope = ? AND bot = ? AND id = ?"
# It leaves out the plan, which is large, and the schedules with which all is well.
_SELECT = f"""
    SELECT s.scope, s.bot, s.id, health, told, next_at, paused, last_run,
        CASE WHEN {IS_INTERRUPTED} THEN 'interrupted' ELSE status END,
        COALESCE(last_seq, 0), COALESCE(? - updated_at, 0)
    FROM schedules AS s LEFT JOIN runs ON runs.id = last_run
    WHERE (next_at <= ? OR paused != '' OR health != '{{}}' OR told != '' OR status IN {UNFINISHED})
"""
_LONGEST_MESSAGE = 1_000


class ScheduleState(NamedTuple):
    scope: str
    bot: str
    schedule_id: str
    health: Health
    told: frozenset[str]
    next_at: int | None
    paused: Pause
    last_run: str | None
    status: str | None
    """The last run's status. The fields below are of that run too."""
    last_seq: int
    idle_ms: int
    """The time since its last event, by the clock that stamps events, and not by a worker's own."""

    def is_due(self, at: int) -> bool:
        return self.next_at is not None and self.next_at <= at


async def to_watch(database: Database, now: int, scope: str | None = None) -> list[ScheduleState]:
    """List the schedules that may have a notice, of one scope or of all."""
    only, values = ("", ()) if scope is None else ("AND s.scope = ?", (scope,))
    query = f"{_SELECT} {only} ORDER BY s.bot, s.id"
    rows = await select(database, query, now_ms(), now, *values)
    return [
        ScheduleState._make((*row[:3], read_health(row[3]), frozenset(row[4].split()), *row[5:]))
        for row in rows
    ]


def set_told(db: Connection, state: ScheduleState, told: frozenset[str]) -> bool:
    """Record what the owner has been told. False if another worker was first."""
    update = f"UPDATE schedules SET told = ? WHERE {THE_ONE} AND told = ? RETURNING 1"
    values = (" ".join(sorted(told)), *state[:3], " ".join(sorted(state.told)))
    return bool(list(db.execute(update, values)))


def read_health(stored: str) -> Health:
    return msgspec.json.decode(stored, type=Health)


def change_health(
    db: Connection, key: tuple[str, str, str], change: Callable[[Health], Health]
) -> None:
    """Change the health of the schedule with this scope, bot and id, if it is still there."""
    lock = f"UPDATE schedules SET health = health WHERE {THE_ONE} RETURNING health"
    for (stored,) in list(db.execute(lock, key)):
        health = msgspec.json.encode(change(read_health(stored))).decode()
        db.execute(f"UPDATE schedules SET health = ? WHERE {THE_ONE}", (health, *key))


def _whose_last_run(
    db: Connection, scope: str, bot: str, run_id: str
) -> list[tuple[str, str, str]]:
    query = "SELECT scope, bot, id FROM schedules WHERE scope = ? AND bot = ? AND last_run = ?"
    return [tuple(row) for row in db.execute(query, (scope, bot, run_id))]


def count_outcome(
    db: Connection, scope: str, bot: str, run_id: str, fact: RunEnded | RunInterrupted
) -> None:
    """Count how a schedule's last run came out, and pause one that has failed too often."""
    status = fact.status if isinstance(fact, RunEnded) else "interrupted"
    for key in _whose_last_run(db, scope, bot, run_id):
        if status == "completed":
            change_health(db, key, lambda health: replace(health, failing=None))
            db.execute(
                f"UPDATE schedules SET paused = '' WHERE {THE_ONE} AND paused = 'failing'", key
            )
        elif fact.error and status != "cancelled":
            _count_failure(db, key, Failing(1, run_id, status, _brief(fact.error)))


def _count_failure(db: Connection, key: tuple[str, str, str], first: Failing) -> None:
    def counted(health: Health) -> Health:
        earlier = health.failing  # a run that fails again after a resume counts once
        count = earlier.count + (earlier.run_id != first.run_id) if earlier else 1
        return replace(health, failing=replace(first, count=count))

    change_health(db, key, counted)
    query = f"SELECT health, plan FROM schedules WHERE {THE_ONE} AND paused = '' AND next_at >= 0"
    for health, plan in list(db.execute(query, key)):
        most = upgrade.read_plan(plan).run.settings.limits.schedule_failures
        if (read_health(health).failing or first).count >= most:
            db.execute(f"UPDATE schedules SET paused = 'failing' WHERE {THE_ONE}", key)


async def record_refusal(
    database: Database, scope: str, bot: str, run_id: str, error: Failure
) -> None:
    """Record why a worker cannot advance a run, if that is a schedule's last."""

    def change(db: Connection) -> None:
        for (last_seq,) in list(db.execute("SELECT last_seq FROM runs WHERE id = ?", (run_id,))):
            refused = partial(replace, refusal=Refusal(last_seq, _brief(error)))
            for key in _whose_last_run(db, scope, bot, run_id):
                change_health(db, key, refused)

    await database.write(change)


def _brief(error: Failure) -> Failure:
    """Cut an error down to what a notice shows."""
    message, fix = (shorten(text, _LONGEST_MESSAGE) for text in (error.message, error.fix))
    return Failure(error.code, message, fix)
