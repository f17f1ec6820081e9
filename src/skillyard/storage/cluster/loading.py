"""Loads an embedded ledger's rows into an empty cluster, and reads them back. All calls block."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, TypeAlias, cast

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import VERSION
from skillyard.storage import memories as grams
from skillyard.storage.cluster.transactions import Raw, Statements, escaped
from skillyard.storage.database import Connection

Row: TypeAlias = Sequence[Any]

# Each comes after those that it refers to.
TABLES = (
    *("sessions", "runs", "events", "cancellations", "deliveries", "session_folders"),
    *("bots", "bot_folders", "memories", "memory_grams", "schedules", "tokens", "uploads"),
    *("messages", "evals", "eval_grades", "notice_deliveries", "spending", "unbilled"),
    *("texts", "trust"),
)
_UNCHANGED = ("sessions", "messages", "runs", "bots", "memories", "tokens", "uploads")
_NUMBERED = """
    SELECT table_name, column_name FROM information_schema.columns
    WHERE is_identity = 'YES' AND table_schema = current_schema()
"""


class Tally(NamedTuple):
    """A table's count of rows and its checksum."""

    rows: int
    digest: str
    """The sum of the rows' SHA-256, so that neither side has to sort."""


class Changes(msgspec.Struct, frozen=True):
    """How the cluster's rows will differ from the home's."""

    starts: dict[int, tuple[str | None, str | None]] = {}
    """The `data` and `blob` of a run's first event, by the run's number."""
    plans: dict[tuple[str, str, str], str] = {}
    session_folders: list[tuple[str, str]] = []
    bot_folders: list[tuple[str, str, str]] = []
    trust: list[tuple[int, str]] = []


def tally_source(source: Connection, changes: Changes) -> dict[str, Tally]:
    return {table: _tally(_rows(source, table, changes)) for table in TABLES}


def check_empty(source: Connection, target: Connection) -> None:
    """Refuse a cluster with other data, early on. One that holds only this copy passes."""
    for table in _UNCHANGED:
        if (found := _read_back(target, table)).rows and found != _tally(
            _rows(source, table, Changes())
        ):
            raise _has_data(table)


def load(
    source: Connection, changes: Changes, expected: dict[str, Tally], target: Connection
) -> bool:
    """Copy the rows in one transaction. Returns False if the cluster has exactly these already.

    They are read back before the commit, since a worker may change them right after it.
    """
    raw = _raw(target)
    target.execute(f"LOCK TABLE {', '.join(TABLES)} IN EXCLUSIVE MODE")
    if is_empty := not any(target.execute(f"SELECT 1 FROM {each} LIMIT 1") for each in TABLES):
        for table in TABLES:
            with raw.cursor().copy(f"COPY {table} FROM STDIN".encode()) as copy:
                for row in _rows(source, table, changes):
                    copy.write_row(row)
        for table, column in target.execute(_NUMBERED):
            sequence = f"pg_get_serial_sequence('{table}', '{column}')"
            target.execute(f"SELECT setval({sequence}, max({column})) FROM {table}")
        target.execute(f"ANALYZE {', '.join(TABLES)}")
    for table in TABLES:
        if _read_back(target, table) != expected[table]:
            raise _differs(table) if is_empty else _has_data(table)
    return is_empty


def _rows(source: Connection, table: str, changes: Changes) -> Iterator[Row]:
    return (list(map(escaped, row)) for row in _changed(source, table, changes))


def _changed(source: Connection, table: str, changes: Changes) -> Iterable[Row]:
    if table == "memory_grams":  # SQLite's index cannot be read back
        memories = source.execute("SELECT number, scope, bot, key || ' ' || text FROM memories")
        return (
            (number, sorted(map(escaped, grams.held_by(scope, bot, grams.fold(text)))))
            for number, scope, bot, text in memories
        )
    rows = source.execute(f"SELECT * FROM {table}")
    match table:
        case "events":
            starts = changes.starts
            return (
                (*r[:4], VERSION, *r[5:7], *starts[r[0]]) if r[1] == 1 and r[0] in starts else r
                for r in rows
            )
        case "schedules":
            return ((*r[:3], changes.plans.get(r[:3], r[3]), *r[4:]) for r in rows)
        case "session_folders":
            return changes.session_folders
        case "bot_folders":
            return changes.bot_folders
        case "trust":
            return changes.trust
    return rows


def _read_back(target: Connection, table: str) -> Tally:
    with closing(_raw(target).cursor()) as cursor:
        return _tally(cursor.stream(f"SELECT * FROM {table}".encode()))


def _tally(rows: Iterable[Row]) -> Tally:
    count = total = 0
    for row in rows:
        count += 1
        total += int.from_bytes(hashlib.sha256(msgspec.msgpack.encode(row)).digest())
    return Tally(count, f"{total % 2**256:064x}")


def _raw(target: Connection) -> Raw:
    return cast(Statements, target).raw


def _has_data(table: str) -> SkillyardError:
    message = f"The cluster has other data: its table '{table}' differs from the home's."
    fix = "Name an empty database. `bot export` and `bot import` add a bot to one in use."
    return bad_input("cluster_not_empty", message, fix)


def _differs(table: str) -> SkillyardError:
    message = f"PostgreSQL gave back other rows of '{table}' than it was given, so none were kept."
    return SkillyardError("copy_failed", message, "Name an empty database, with no tables.")
