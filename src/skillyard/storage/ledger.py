"""One scope's sessions and runs: reading them, and taking the lease to write."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec

from skillyard.core.clock import iso, now_ms
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import Event
from skillyard.core.results import Artifact, Status
from skillyard.core.scope import Scope
from skillyard.storage import event_rows
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Database
from skillyard.storage.journal import Lease


class RunInfo(msgspec.Struct, frozen=True):
    run_id: str
    session_id: str
    kind: str
    title: str
    status: Status
    created_at: str
    updated_at: str


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


class Ledger:
    def __init__(self, database: Database, blobs: Blobs, scope: Scope) -> None:
        self.blobs = blobs
        self._database = database
        self._scope = scope.key

    @asynccontextmanager
    async def lease(self, session_id: str) -> AsyncIterator[Lease]:
        """Own a session, making it if it is new. Any earlier owner can no longer append."""
        claim = """
            INSERT INTO sessions VALUES (?, ?, 1, ?)
            ON CONFLICT (id) DO UPDATE SET fence = sessions.fence + 1
            WHERE sessions.scope = excluded.scope RETURNING fence
        """
        values = (session_id, self._scope, now_ms())
        async with self._database.hold(session_id):
            rows = await self._database.write(lambda db: list(db.execute(claim, values)))
            if not rows:
                raise _not_found("session", session_id)
            yield Lease(self._database, self.blobs, self._scope, session_id, rows[0][0])

    async def runs(self, limit: int) -> list[RunInfo]:
        """The newest first."""
        return await self._runs("ORDER BY number DESC LIMIT ?", limit)

    async def runs_of(self, session_id: str) -> list[RunInfo]:
        """The oldest first."""
        if runs := await self._runs("AND session_id = ? ORDER BY number", session_id):
            return runs
        raise _not_found("session", session_id)

    async def run(self, run_id: str) -> RunInfo:
        if runs := await self._runs("AND id = ?", run_id):
            return runs[0]
        raise _not_found("run", run_id)

    async def events(self, run_id: str) -> list[Event]:
        rows = await self._select(
            f"SELECT {event_rows.COLUMNS} FROM events"
            " WHERE scope = ? AND run = (SELECT number FROM runs WHERE id = ?) ORDER BY seq",
            run_id,
        )
        return await asyncio.to_thread(
            lambda: [event_rows.decode(run_id, row, self.blobs) for row in rows]
        )

    async def has_artifact(self, artifact: Artifact) -> bool:
        """Whether some run made these very contents under this path."""
        query = "SELECT 1 FROM events WHERE scope = ? AND type = 'artifact.stored' AND data = ?"
        return bool(await self._select(query + " LIMIT 1", msgspec.json.encode(artifact).decode()))

    async def _runs(self, clause: str, value: str | int) -> list[RunInfo]:
        columns = "id, session_id, kind, title, status, created_at, updated_at"
        rows = await self._select(f"SELECT {columns} FROM runs WHERE scope = ? {clause}", value)
        runs = []
        for run_id, session_id, kind, title, status, created, updated in rows:
            if status == "running" and not await self._database.is_held(session_id):
                # Its owner may have ended it and left since the row was read.
                query = "SELECT status FROM runs WHERE scope = ? AND id = ?"
                [(status,)] = await self._select(query, run_id)
                status = "interrupted" if status == "running" else status
            runs.append(
                RunInfo(run_id, session_id, kind, title, status, iso(created), iso(updated))
            )
        return runs

    async def _select(self, sql: str, *values: str | int) -> list[Any]:
        """The query's first parameter is the scope, so none can leave it out."""
        return await self._database.read(lambda db: list(db.execute(sql, (self._scope, *values))))


def _not_found(what: str, name: str) -> SkillyardError:
    return bad_input(
        f"{what}_not_found",
        f"There is no {what} '{name}'.",
        f"`skillyard {what}s list` shows them.",
    )
