"""Reads a bot's rows as the records of an export, a page at a time, and inserts such records."""

import hashlib
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

import apsw
import msgspec

from skillyard.core import export_format as f
from skillyard.core import upgrade
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.metadata import metadata_json
from skillyard.storage import event_rows, memories, schedules, sessions, texts
from skillyard.storage.database import Connection, Rows

_PAGE = 200
_SESSION = "sessions.id, sessions.created_at, sessions.title, sessions.metadata"


class ExportRows(Rows):
    async def memories(self, bot: str) -> AsyncIterator[list[f.Memory]]:
        """Yield pages of a bot's memories, the oldest first."""
        query = """
            SELECT number, key, text, saved_at, metadata FROM memories WHERE scope = ? AND bot = ?
        """
        async for rows in self._pages(query, "number", bot):
            yield [f.Memory(*_with_metadata(row)) for row in rows]

    async def runs(self, bot: str) -> AsyncIterator[tuple[f.Session, f.Run]]:
        """Yield a bot's runs, each with its session, the oldest first."""
        query = f"""
            SELECT number, {_SESSION}, runs.id, session_id, kind, runs.title, project, status,
                last_seq, runs.created_at, updated_at, outcome, chat_key, runs.metadata
            FROM runs JOIN sessions ON sessions.id = session_id
                LEFT JOIN deliveries ON run_id = runs.id
            WHERE runs.scope = ? AND runs.bot = ?
        """
        async for rows in self._pages(query, "number", bot):
            for row in rows:
                yield f.Session(*_with_metadata(row[:4])), f.Run(*_with_metadata(row[4:]))

    async def sessions(self, bot: str) -> AsyncIterator[f.Session]:
        query = f"SELECT id, {_SESSION} FROM sessions WHERE scope = ? AND bot = ?"
        async for rows in self._pages(query, "id", bot, after=""):
            for row in rows:
                yield f.Session(*_with_metadata(row))

    async def messages(self, bot: str) -> AsyncIterator[list[f.Message]]:
        """Yield pages of the messages appended to a bot's sessions, the oldest first."""
        query = """
            SELECT number, messages.id, session_id, role, text, messages.created_at,
                messages.metadata
            FROM messages JOIN sessions ON sessions.id = session_id
            WHERE messages.scope = ? AND bot = ?
        """
        async for rows in self._pages(query, "number", bot):
            yield [f.Message(*_with_metadata(row)) for row in rows]

    async def events(self, run: f.Run) -> AsyncIterator[list[Any]]:
        """Yield rows for `event_rows`, leaving out any appended since `run` was read."""
        query = f"""
            SELECT seq, {event_rows.COLUMNS} FROM runs JOIN events ON run = number
            WHERE runs.scope = ? AND id = ? AND seq <= ?
        """
        found = 0
        async for rows in self._pages(query, "seq", run.id, run.events):
            found += len(rows)
            yield rows
        if found != run.events:
            message = f"Events of {run.id} are missing, or were deleted during the export."
            fix = f"Try again. If it stays so, `skillyard sessions delete {run.session}`."
            raise SkillyardError("export_failed", message, fix)

    async def _pages(
        self, query: str, key: str, *values: str | int, after: str | int = 0
    ) -> AsyncIterator[list[Any]]:
        """Page by `key`, which must be the query's first column and is left out of the rows."""
        query = f"{query} AND {key} > ? ORDER BY {key} LIMIT {_PAGE}"
        while rows := await self._select(query, *values, after):
            yield [row[1:] for row in rows]
            if len(rows) < _PAGE:
                break
            after = rows[-1][0]


def _with_metadata(row: Any) -> list[Any]:
    """Parse a row's last column, which is its metadata."""
    return [*row[:-1], msgspec.json.decode(row[-1])]


def event_record(row: Any) -> f.Event:
    seq, at, version, kind, step, data, blob = row
    return f.Event(seq, at, version, kind, step, msgspec.Raw(data) if data else f.NO_DATA, blob)


def bot_exists(name: str) -> SkillyardError:
    fix = f"Use another SKILLYARD_HOME, or first run `skillyard bot remove {name} --delete-data`."
    return bad_input("bot_exists", f"The bot '{name}' has data here already.", fix)


def check_no_conflict(db: Connection, scope: str, bot: str, ids: Iterable[str]) -> None:
    """Refuse a bot that has data here, or an id of a session or run that any scope uses."""
    for table in ("sessions", "schedules", "memories"):
        query = f"SELECT 1 FROM {table} WHERE scope = ? AND bot = ? LIMIT 1"
        if list(db.execute(query, (scope, bot))):
            raise bot_exists(bot)
    for name in ids:
        what = "session" if name.startswith("ses_") else "run"
        if list(db.execute(f"SELECT 1 FROM {what}s WHERE id = ?", (name,))):
            fix = "Use another SKILLYARD_HOME, or first delete the session that has it."
            raise bad_input("id_exists", f"There is a {what} {name} here already.", fix)


def insert(db: Connection, scope: str, bot: str, records: Iterable[f.Row]) -> None:
    """Insert the rows as history only: no worker takes up a run, and no webhook is posted."""
    run, ids = None, ("", "")
    for record in records:
        match record:
            case f.BotManifest():
                row = (scope, bot, hashlib.sha256(record.data).hexdigest())
                db.execute("INSERT INTO bots VALUES (?, ?, ?) ON CONFLICT DO NOTHING", row)
            case f.Memory():
                memories.save(
                    db, scope, bot, record.key, record.text, record.saved_at, record.metadata
                )
            case f.Session():
                sessions.insert(db, scope, bot, record)
                sessions.mark_imported(db, record.id, record.created_at)
            case f.Message():
                sessions.insert_message(db, scope, record)
                sessions.mark_imported(db, record.session, record.created_at)
            case f.Run():
                run, ids = _insert_run(db, scope, bot, record), (record.session, record.id)
                texts.add(db, *ids, record.title)  # a task that is in a blob is found only by this
                sessions.mark_imported(db, record.session, record.created_at)
            case f.Event():
                data = bytes(record.data).decode() or None
                what = (record.v, record.event, record.step, data, record.blob)
                event = (run, record.seq, scope, record.at, *what)
                db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", event)
                if data and record.event in ("run.started", "run.ended"):
                    texts.add_fact(db, *ids, upgrade.read(record.v, record.event, data))
            case f.Schedule():
                schedules.put(db, schedules.Stored(scope, bot, *msgspec.structs.astuple(record)))


def _insert_run(db: Connection, scope: str, bot: str, run: f.Run) -> int:
    statement = """
        INSERT INTO runs (id, scope, session_id, bot, kind, title, project, status, background,
            last_seq, created_at, updated_at, metadata, chat_key)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?, ?) RETURNING number
    """
    what = (run.kind, run.title, run.project, run.status, run.events)
    values = (run.id, scope, run.session, bot, *what, run.created_at, run.updated_at)
    [(number,)] = db.execute(statement, (*values, metadata_json(run.metadata), run.chat_key))
    if run.webhook is not None:
        delivery = (run.id, scope, run.webhook)
        db.execute("INSERT INTO deliveries VALUES (?, ?, 0, NULL, ?, NULL)", delivery)
    return int(number)


class DiskSet:
    """A temporary set of names that takes little memory however many there are."""

    def __init__(self) -> None:
        # With no name, SQLite spills what outgrows its cache into a file that it has unlinked.
        self._db = apsw.Connection("")
        self._db.execute("CREATE TABLE names (name TEXT PRIMARY KEY) WITHOUT ROWID")

    def add(self, name: str) -> bool:
        """Add a name, and return whether it is new."""
        self._db.execute("INSERT INTO names VALUES (?) ON CONFLICT DO NOTHING", (name,))
        return bool(self._db.changes())

    def __contains__(self, name: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM names WHERE name = ?", (name,)).get)

    def __iter__(self) -> Iterator[str]:
        return (str(name) for (name,) in self._db.execute("SELECT name FROM names"))

    def close(self) -> None:
        self._db.close()
