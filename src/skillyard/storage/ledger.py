"""Reads one scope's sessions, runs and events, and takes the lease that writing them needs."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import msgspec

from skillyard.core.clock import iso, now_ms
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import Event
from skillyard.core.fs.faults import damaged
from skillyard.core.results import MODES, UNFINISHED, Artifact, RunInfo, Status
from skillyard.core.scope import Scope
from skillyard.storage import event_rows, texts
from skillyard.storage.append import Lease
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Database, Rows, select
from skillyard.storage.sessions import UNSTORED, SessionRows, live_status

# The events that a run needs of earlier ones, if it does not show a model the conversation.
_SESSION_STATE = """(
    'run.started', 'skill.pinned', 'skill.loaded', 'skill.reset', 'packages.added',
    'process.started', 'process.ended'
)"""
_LAST_RUN = 2**63 - 1
_EVENTS = f"SELECT runs.id, {event_rows.COLUMNS} FROM runs JOIN events ON run = number"


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


class Position(NamedTuple):
    """How far a session's history goes: its last run, its count of events, and its last change."""

    run: int = 0
    events: int = 0
    updated_at: int = 0


class Ledger(Rows):
    """One scope's view of the database, with the blobs that its rows refer to."""

    def __init__(self, database: Database, blobs: Blobs, scope: Scope) -> None:
        super().__init__(database, scope)
        self.blobs = blobs
        self.sessions = SessionRows(database, scope)

    @asynccontextmanager
    async def lease(self, session_id: str) -> AsyncIterator[Lease]:
        """Become a session's only writer, creating it if it is new. Raises `Held` if it has one."""
        claim = """
            INSERT INTO sessions (id, scope, fence, created_at) VALUES (?, ?, 1, ?)
            ON CONFLICT (id) DO UPDATE SET fence = sessions.fence + 1
            WHERE sessions.scope = excluded.scope RETURNING fence
        """
        values = (session_id, self.scope.key, now_ms())
        async with self.database.hold(session_id) as lost, self.blobs.in_use():
            rows = await self.database.write(lambda db: list(db.execute(claim, values)))
            if not rows:
                raise not_found("session", session_id)
            yield Lease(self.database, self.blobs, self.scope.key, session_id, rows[0][0], lost)

    async def runs(
        self,
        limit: int,
        status: Status | None = None,
        session_id: str | None = None,
        bot: str | None = None,
        before: str | None = None,
        search: str = "",
    ) -> list[RunInfo]:
        """List the runs that match, the newest first. An eval's are listed only by session."""
        wanted = {"session_id = ?": session_id, "bot = ?": bot}
        wanted["number < (SELECT number FROM runs WHERE id = ?)"] = before
        unstored = status in UNSTORED
        wanted["status = ?"] = None if unstored else status
        given = {f"AND {test}": value for test, value in wanted.items() if value is not None}
        clause, values = " ".join(given), list[str | int](given.values())
        clause += "" if session_id else " AND parent IS NULL"
        has_words, words = texts.having(search, "session_id = runs.session_id AND run_id = runs.id")
        clause, values = clause + has_words, [*values, *words]
        if not unstored:
            return await self._runs(f"{clause} ORDER BY number DESC LIMIT ?", *values, limit)
        clause += f" AND status IN {UNFINISHED} ORDER BY number DESC"
        return [run for run in await self._runs(clause, *values) if run.status == status][:limit]

    async def runs_of(self, session_id: str) -> list[RunInfo]:
        """List a session's runs, the oldest first."""
        await self.require_session(session_id)
        return await self._runs("AND session_id = ? ORDER BY number", session_id)

    async def chat_turns(self, start: str, limit: int) -> list[RunInfo]:
        """List the runs whose chat key, which is in hex, begins with `start`, the newest first."""
        # `+ 0` keeps the planner from walking all the scope's runs in order.
        clause = "AND chat_key >= ? AND chat_key < ? ORDER BY number + 0 DESC LIMIT ?"
        return await self._runs(clause, start, f"{start}g", limit)

    async def last_run(self, session_id: str) -> RunInfo | None:
        runs = await self._runs("AND session_id = ? ORDER BY number DESC LIMIT 1", session_id)
        return runs[0] if runs else None

    async def run(self, run_id: str) -> RunInfo:
        if runs := await self._runs("AND id = ?", run_id):
            return runs[0]
        raise not_found("run", run_id)

    async def events(self, run_id: str) -> list[Event]:
        """Return all of a run's events. Raises if one is missing."""
        query = f"""
            SELECT last_seq, runs.id, {event_rows.COLUMNS} FROM runs
            LEFT JOIN events ON run = number WHERE runs.scope = ? AND id = ? ORDER BY seq
        """
        rows = await self._select(query, run_id)
        if rows and [row[2] for row in rows] != list(range(1, rows[0][0] + 1)):
            raise damaged(f"The record of {run_id}", "events are missing")
        return await self._decoded([row[1:] for row in rows])

    async def trace(self, run_id: str, after: int, limit: int) -> list[Event]:
        """Return a page of a run's events."""
        query = f"{_EVENTS} WHERE runs.scope = ? AND id = ? AND seq > ? ORDER BY seq LIMIT ?"
        return await self._decoded(await self._select(query, run_id, after, limit))

    async def history(
        self, session_id: str, *, whole: bool, after: int = 0, until: int = _LAST_RUN
    ) -> list[Event]:
        """Return a session's events. `after` and `until` are the numbers of runs."""
        only = "" if whole else f"AND type IN {_SESSION_STATE}"
        return await self._history(f"number > ? AND number <= ? {only}", session_id, after, until)

    async def position(
        self, session_id: str, known: Position, before: str = ""
    ) -> tuple[Position, bool]:
        """Return where the session's history ends, and whether it is as it was up to `known`.

        Events are only ever added, so their count shows any change. Their time tells a session
        from a deleted one of the same id, as an import can make, whose runs had the same numbers.
        """
        query = """
            SELECT max(number), sum(last_seq), max(updated_at),
                sum(last_seq) FILTER (WHERE number <= ?), max(updated_at) FILTER (WHERE number <= ?)
            FROM runs WHERE scope = ? AND session_id = ?
            AND number < COALESCE((SELECT number FROM runs WHERE id = ?), number + 1)
        """
        values = (known.run, known.run, self.scope.key, session_id, before)
        [row] = await select(self.database, query, *values)
        run, events, updated_at, *up_to_known = (int(each or 0) for each in row)
        return Position(run, events, updated_at), Position(known.run, *up_to_known) == known

    async def artifacts_before(self, run: RunInfo) -> list[Event]:
        """Return the `artifact.stored` events of the session's earlier runs."""
        test = "type = 'artifact.stored' AND number < (SELECT number FROM runs WHERE id = ?)"
        return await self._history(test, run.session_id, run.run_id)

    async def _history(self, test: str, session_id: str, *values: str | int) -> list[Event]:
        query = f"{_EVENTS} WHERE runs.scope = ? AND session_id = ? AND {test} ORDER BY number, seq"
        return await self._decoded(await self._select(query, session_id, *values))

    async def require_session(self, session_id: str) -> None:
        if not await self._select("SELECT 1 FROM sessions WHERE scope = ? AND id = ?", session_id):
            raise not_found("session", session_id)

    async def delete_session(self, session_id: str) -> None:
        await self._change("DELETE FROM sessions WHERE scope = ? AND id = ?", session_id)

    async def has_artifact(self, artifact: Artifact, session_id: str | None = None) -> bool:
        """Whether some run, of this session if one is given, made these contents at this path."""
        same = [  # the index is on the whole of the event's data
            msgspec.json.encode(msgspec.structs.replace(artifact, mode=mode, redacted=redacted))
            for mode in MODES
            for redacted in (False, True)
        ]
        values = [each.decode() for each in same] + ([session_id] if session_id else [])
        query = f"""
            SELECT 1 FROM events WHERE scope = ? AND type = 'artifact.stored'
            AND data IN ({", ".join("?" * len(same))})
            {"AND run IN (SELECT number FROM runs WHERE session_id = ?)" if session_id else ""}
            LIMIT 1
        """
        return bool(await self._select(query, *values))

    async def _runs(self, clause: str, *values: str | int) -> list[RunInfo]:
        query = f"""
            SELECT id, session_id, kind, title, status, created_at, updated_at, bot, background,
                metadata
            FROM runs WHERE scope = ? {clause}
        """
        runs = []
        for row in await self._select(query, *values):
            run_id, session_id, kind, title, status, created, updated, bot, background, data = row
            status = await live_status(self.database, run_id, session_id, status, background)
            rest = iso(created), iso(updated), bot or None, msgspec.json.decode(data)
            runs.append(RunInfo(run_id, session_id, kind, title, status, *rest))
        return runs

    async def _decoded(self, rows: list[Any]) -> list[Event]:
        def decode() -> list[Event]:
            return [event_rows.decode(run_id, row, self.blobs) for run_id, *row in rows]

        is_quick = len(rows) <= 200 and not any(row[-1] for row in rows)  # no blob to read
        return decode() if is_quick else await asyncio.to_thread(decode)


def not_found(what: str, name: str) -> SkillyardError:
    return bad_input(
        f"{what}_not_found",
        f"There is no {what} '{name}'.",
        f"`skillyard {what}s list` shows them.",
    )
