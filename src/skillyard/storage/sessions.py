"""The sessions table, and the messages that are appended to a session without starting a run."""

import msgspec

from skillyard.core import export_format as f
from skillyard.core.clock import iso, now_ms
from skillyard.core.metadata import metadata_json
from skillyard.core.results import UNFINISHED, SessionInfo, SessionMessage, Status
from skillyard.storage import texts
from skillyard.storage.database import Connection, Database, Rows, select

UNSTORED = ("queued", "running", "interrupted")
"""The statuses that depend on whether a run has a live owner."""

_BEGUN_BY_A_SCHEDULE = """EXISTS (
    SELECT 1 FROM events WHERE seq = 2 AND type = 'schedule.fired'
        AND run = (SELECT min(number) FROM runs WHERE session_id = sessions.id)
)"""


class SessionRows(Rows):
    async def latest(
        self,
        limit: int,
        project: str | None = None,
        bot: str | None = None,
        offset: int = 0,
        status: Status | None = None,
        search: str = "",
    ) -> list[SessionInfo]:
        """List sessions, the most recently used first. Those of evals are left out.

        With a `project`, only a person's conversations whose last turn was taken there. With a
        `bot`, only that one's; with "", only those of no bot.
        """
        here = f"AND last.kind = 'turn' AND NOT {_BEGUN_BY_A_SCHEDULE} AND last.project = ?"
        wanted = {here: project, "AND sessions.bot = ?": bot}
        wanted["AND now.status = ?"] = None if status in UNSTORED else status
        given = {test: value for test, value in wanted.items() if value is not None}
        has_words, words = texts.having(search, "session_id = sessions.id")
        clause, values = f"{' '.join(given)} {has_words}", [*given.values(), *words]
        rest = """
            AND last.parent IS NULL ORDER BY used DESC, COALESCE(last.number, 0) DESC, sessions.id
        """
        if status not in UNSTORED:
            return await self._sessions(f"{clause} {rest} LIMIT ? OFFSET ?", *values, limit, offset)
        found = await self._sessions(f"{clause} AND now.status IN {UNFINISHED} {rest}", *values)
        return [each for each in found if each.status == status][offset : offset + limit]

    async def find(self, session_id: str) -> SessionInfo | None:
        return next(iter(await self._sessions("AND sessions.id = ?", session_id)), None)

    async def create(self, bot: str, session: f.Session) -> None:
        def change(db: Connection) -> None:
            insert(db, self.scope.key, bot, session)
            mark_used(db, self.scope.key, session.id, bot, session.created_at)

        await self.database.write(change, durable=True)

    async def ask_for(self, session_id: str) -> bool:
        """Note that a session is about to be continued. Returns False if there is none."""
        update = "UPDATE sessions SET asked_at = ? WHERE scope = ? AND id = ? RETURNING 1"
        values = (now_ms(), self.scope.key, session_id)
        return await self.database.write(lambda db: bool(list(db.execute(update, values))))

    async def append(self, message: f.Message) -> bool:
        """Store a message. Returns False if its session is gone."""

        def change(db: Connection) -> bool:
            # It locks the row, so that a session's messages appear in the order of their numbers.
            lock = "UPDATE sessions SET fence = fence WHERE scope = ? AND id = ? RETURNING bot"
            for (bot,) in list(db.execute(lock, (self.scope.key, message.session))):
                insert_message(db, self.scope.key, message)
                mark_used(db, self.scope.key, message.session, bot, message.created_at)
                return True
            return False

        return await self.database.write(change, durable=True)

    async def messages(self, session_id: str) -> list[SessionMessage]:
        """List a session's appended messages, the oldest first."""
        query = """
            SELECT id, role, text, metadata, created_at FROM messages
            WHERE scope = ? AND session_id = ? ORDER BY number
        """
        return [
            SessionMessage(id_, role, text, msgspec.json.decode(metadata), iso(at))
            for id_, role, text, metadata, at in await self._select(query, session_id)
        ]

    async def _sessions(self, clause: str, *values: str | int) -> list[SessionInfo]:
        own = "WHERE session_id = sessions.id"
        query = f"""
            SELECT sessions.id, sessions.bot, sessions.metadata,
                COALESCE(
                    NULLIF(sessions.title, ''),
                    (SELECT title FROM runs {own} ORDER BY number LIMIT 1), ''
                ),
                (SELECT count(*) FROM runs {own}),
                COALESCE(last.updated_at, sessions.created_at),
                (SELECT created_at FROM messages {own} ORDER BY number DESC LIMIT 1),
                now.id, now.status, now.background
            FROM sessions LEFT JOIN runs AS last
                ON last.number = (SELECT max(number) FROM runs {own})
            LEFT JOIN runs AS now ON now.number = COALESCE(
                (SELECT min(number) FROM runs {own} AND status IN {UNFINISHED}), last.number
            )
            WHERE sessions.scope = ? AND used > 0 {clause}
        """
        found = []
        for row in await self._select(query, *values):
            id_, bot, metadata, title, runs, ran_at, told_at, run_id, status, background = row
            status = status and await live_status(self.database, run_id, id_, status, background)
            at = iso(max(ran_at, told_at or 0))
            found.append(
                SessionInfo(
                    id_, title, runs, at, bot or None, msgspec.json.decode(metadata), status
                )
            )
        return found


async def live_status(
    database: Database, run_id: str, session_id: str, stored: Status, background: int
) -> Status:
    """Return a run's stored status, or "interrupted" if it should have an owner and has none."""
    held = {"running": session_id, "queued": None if background else run_id}.get(stored)
    if not held or await database.is_held(held):
        return stored
    # Its owner may have ended it and left since the row was read.
    rows = await select(database, "SELECT status FROM runs WHERE id = ?", run_id)
    now: Status = rows[0][0] if rows else stored
    return "interrupted" if now == stored else now


def insert(db: Connection, scope: str, bot: str, session: f.Session) -> None:
    statement = """
        INSERT INTO sessions (id, scope, fence, created_at, bot, title, metadata)
        VALUES (?, ?, 0, ?, ?, ?, ?)
    """
    given = (bot, session.title, metadata_json(session.metadata))
    db.execute(statement, (session.id, scope, session.created_at, *given))
    texts.add(db, session.id, "", session.title)


def insert_message(db: Connection, scope: str, message: f.Message) -> None:
    statement = """
        INSERT INTO messages (scope, session_id, id, role, text, created_at, metadata)
        VALUES (?, ?, ?, ?, ?, ?, ?)
    """
    said = (message.role, message.text, message.created_at, metadata_json(message.metadata))
    db.execute(statement, (scope, message.session, message.id, *said))
    texts.add(db, message.session, "", message.text)


def mark_used(db: Connection, scope: str, session_id: str, bot: str, at: int) -> None:
    """Put a session first in its scope's list, even if the clock has gone back."""
    [(newest,)] = db.execute("SELECT max(used) FROM sessions WHERE scope = ?", (scope,))
    update = "UPDATE sessions SET used = ?, bot = ? WHERE id = ?"
    db.execute(update, (max(at, (newest or 0) + 1), bot, session_id))


def mark_imported(db: Connection, session_id: str, at: int) -> None:
    """Order an imported session by when it was last used, and not by when it was imported."""
    at = max(at, 1)
    db.execute("UPDATE sessions SET used = ? WHERE id = ? AND used < ?", (at, session_id, at))
