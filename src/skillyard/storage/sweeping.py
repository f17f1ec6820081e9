"""The queries of `gc`, which span every scope: old sessions, and the blobs that rows refer to."""

import asyncio
from collections.abc import Container, Iterator
from typing import Literal, NamedTuple, TypeAlias

from skillyard.core import upgrade
from skillyard.core.events import Event
from skillyard.core.fs.faults import unless_damaged
from skillyard.core.results import UNFINISHED
from skillyard.storage import event_rows
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Database, change, select

Need: TypeAlias = Literal["unfinished", "eval", "schedule", "webhook", "unread"]

_REFER_TO_BLOBS = ("run.started", "skill.pinned", "artifact.stored", "command.printed")
_OWN = "session_id = sessions.id"
_OLD = f"""
    SELECT id, scope, used, asked_at,
        CASE
            WHEN EXISTS (SELECT 1 FROM runs WHERE {_OWN} AND status IN {UNFINISHED})
                THEN 'unfinished'
            WHEN EXISTS (SELECT 1 FROM runs WHERE {_OWN} AND parent IS NOT NULL) THEN 'eval'
            WHEN id IN (SELECT session_id FROM schedules JOIN runs ON runs.id = last_run)
                THEN 'schedule'
            WHEN id IN (
                SELECT session_id FROM deliveries JOIN runs ON runs.id = run_id
                WHERE next_at IS NOT NULL
            ) THEN 'webhook'
            WHEN (SELECT count(*) FROM messages WHERE {_OWN}) > (
                SELECT count(*) FROM runs JOIN events ON run = number
                WHERE {_OWN} AND type = 'message.appended'
            ) THEN 'unread'
        END,
        (
            SELECT COALESCE(sum(octet_length(data)), 0) FROM runs JOIN events ON run = number
            WHERE {_OWN}
        )
    FROM sessions WHERE created_at < ? AND asked_at < ?
        AND NOT EXISTS (SELECT 1 FROM runs WHERE {_OWN} AND updated_at >= ?)
        AND NOT EXISTS (SELECT 1 FROM messages WHERE {_OWN} AND messages.created_at >= ?)
    ORDER BY created_at
"""


class OldSession(NamedTuple):
    id: str
    scope: str
    used: int
    asked_at: int
    need: Need | None
    """Why the rows say that it must stay."""
    event_bytes: int


async def old_sessions(database: Database, before: int) -> list[OldSession]:
    """List the sessions in which nothing has happened since the time `before`."""
    found = map(OldSession._make, await select(database, _OLD, *[before] * 4))
    plans = await select(database, "SELECT plan FROM schedules WHERE next_at IS NOT NULL")
    continued = {upgrade.read_plan(plan).session for (plan,) in plans}
    return [each._replace(need="schedule") if each.id in continued else each for each in found]


async def delete_if_unused(database: Database, old: OldSession) -> bool:
    """Delete a session, unless it was used since it was listed: a run is queued with no lease."""
    delete = "DELETE FROM sessions WHERE id = ? AND used = ? AND asked_at = ? RETURNING 1"
    return bool(await change(database, delete, old.id, old.used, old.asked_at))


async def session_scopes(database: Database) -> dict[str, str]:
    """Map the id of each session to its scope's key."""
    return dict(await select(database, "SELECT id, scope FROM sessions"))


async def references(
    database: Database, blobs: Blobs, without: Container[str]
) -> tuple[set[str], list[Event]]:
    """Return the blobs that rows name, and the events that name more, `without` some sessions."""
    query = f"""
        SELECT session_id, runs.id, {event_rows.COLUMNS} FROM runs JOIN events ON run = number
        WHERE blob IS NOT NULL OR type IN {_REFER_TO_BLOBS}
    """
    rows = [row[1:] for row in await select(database, query) if row[0] not in without]
    manifests = await select(database, "SELECT sha256 FROM bots")

    def readable() -> Iterator[Event]:
        for run_id, *row in rows:
            if row[3] in _REFER_TO_BLOBS:
                with unless_damaged():
                    yield event_rows.decode(run_id, row, blobs)

    named = {row[-1] for row in (*rows, *manifests) if row[-1]}
    return named, await asyncio.to_thread(lambda: list(readable()))
