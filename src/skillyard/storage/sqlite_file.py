"""Opens the ledger's file, and says what is wrong with one that cannot be used."""

import shutil
from contextlib import suppress
from pathlib import Path

import apsw

from skillyard.storage.dialect import SQLITE
from skillyard.storage.faults import StorageFault, damaged, disk_full, too_new, unwritable
from skillyard.storage.private import close_to_others
from skillyard.storage.schema import migrations

_BUSY_MS = 30_000
_LEAST_ROOM = 64 * 1024


class SqliteConnection(apsw.Connection):
    dialect = SQLITE


def connect(path: Path, *, was_used: bool) -> SqliteConnection:
    """Make or migrate it. A file that is refused is not written to."""
    if not path.exists():
        path.touch(0o600)  # SQLite gives its other files the same mode
    elif was_used and not path.stat().st_size:  # SQLite would take it for new, and drop its log
        raise damaged(path, "it is empty")
    for each in path.parent.glob(f"{path.name}*"):
        close_to_others(each)
    try:
        connection = SqliteConnection(str(path))
        try:
            _prepare(connection, path)
        except BaseException:
            spare(connection)
            connection.close()
            raise
    except (apsw.Error, UnicodeDecodeError) as error:
        raise explain(error, path) from error
    return connection


def spare(connection: apsw.Connection) -> None:
    """Keep it from writing its log into a doubtful file as it closes."""
    connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)


def explain(error: Exception, path: Path) -> StorageFault:
    match error:
        case apsw.FullError():
            return disk_full(path)
        case apsw.BusyError():
            return StorageFault(
                "database_busy",
                f"Another process has kept {path} locked for {_BUSY_MS // 1000} s.",
                "End it or let it go on, then try again.",
            )
        case apsw.ReadOnlyError() | apsw.CantOpenError() | apsw.IOError():
            # With no room for its index of the log, SQLite reports just an I/O error.
            with suppress(OSError):
                if shutil.disk_usage(path.parent).free < _LEAST_ROOM:
                    return disk_full(path)
            return unwritable(path, error)
    return damaged(path, error)


def _prepare(connection: apsw.Connection, path: Path) -> None:
    connection.set_busy_timeout(_BUSY_MS)
    version, scripts = connection.pragma("user_version"), migrations(SQLITE)
    if version > len(scripts):
        raise too_new(path, version, "set SKILLYARD_HOME to another folder")
    if version < 1 and (version or connection.execute("SELECT count(*) FROM sqlite_schema").get):
        raise damaged(path, "it is not a ledger")
    connection.pragma("journal_mode", "wal")
    connection.pragma("foreign_keys", True)
    for number, script in enumerate(scripts[version:], version + 1):
        connection.execute(f"BEGIN IMMEDIATE; {script} PRAGMA user_version={number}; COMMIT")
