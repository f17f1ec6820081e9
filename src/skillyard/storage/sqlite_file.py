"""Looks after the ledger's SQLite file: opening, migrating, erasing, and room on its disk."""

import os
import shutil
from contextlib import closing, suppress
from pathlib import Path

import apsw

from skillyard.core.fs.faults import PASSING, StorageFault, damaged, disk_full, too_new, unwritable
from skillyard.core.fs.write import close_to_others
from skillyard.core.limits import KIB, MIB
from skillyard.storage.database import SQLITE
from skillyard.storage.schema import migrations

BUSY_MS = 30_000
_LEAST_ROOM = 64 * KIB
_INDEX_BYTES = 32 * KIB  # SQLite's index of the log grows by this much
_MOST_REWRITTEN = 512 * MIB  # other processes must not wait `BUSY_MS` for a rewrite
_PAGES_AT_ONCE = 4096
_CHECKPOINT = "PRAGMA wal_checkpoint(TRUNCATE)"
_SHRINKABLE = "PRAGMA auto_vacuum=INCREMENTAL"  # it applies to a new file, or at the next VACUUM
_OPTIMIZE = "INSERT INTO memory_grams (memory_grams) VALUES ('optimize')"
_LEAST, _MOST = 256 * KIB, 64 * MIB
_MOUNTS = Path("/proc/self/mountinfo")
_NETWORKED = ("nfs", "cifs", "smb", "afs", "ceph", "lustre", "gpfs", "fuse.sshfs", "fuse.glusterfs")


class SqliteConnection(apsw.Connection):
    dialect = SQLITE


def connect(path: Path) -> SqliteConnection:
    """Open the ledger, creating or migrating it. A file that is refused is not written to."""
    if not path.exists():
        path.touch(0o600)  # SQLite gives its other files the same mode
    elif not path.stat().st_size and path.with_name("sessions").exists():
        raise damaged(path, "it is empty")  # SQLite would take it for new, and drop its log
    for each in path.parent.glob(f"{path.name}*"):
        close_to_others(each)
    while True:
        try:
            return _opened(path)
        except (apsw.Error, UnicodeDecodeError) as error:
            fault = explain(error, path)
            if not (fault.code == "disk_full" and Reserve(path).release(_INDEX_BYTES)):
                raise fault from error


def network_warning(folder: Path) -> str:
    """Return a warning if the folder is on a network file system, where WAL is unsafe (Linux)."""
    with suppress(OSError):
        number = folder.stat().st_dev
        device = f"{os.major(number)}:{os.minor(number)}"
        for mount in _MOUNTS.read_text("latin-1").split("\n"):
            kind = mount.partition(" - ")[2].partition(" ")[0]
            if kind.startswith(_NETWORKED) and mount.split(" ")[2] == device:
                return (
                    f"{folder} is on a network file system ({kind}), which can damage the ledger."
                    " Set SKILLYARD_HOME to a folder on a local disk."
                )
    return ""


def erase(path: Path, *, rewrite: bool) -> None:
    """Empty the log, which still holds deleted rows. A step that lacks room or time is skipped.

    `rewrite` also shrinks the file, and clears the rows out of the index of memories and out of
    pages that were rearranged.
    """
    with closing(connect(path)) as connection:
        for step in [_CHECKPOINT, *(_shrinking_steps(connection) if rewrite else [])]:
            try:
                connection.execute(step).fetchall()
            except apsw.Error as error:
                if (fault := explain(error, path)).code not in PASSING:
                    skip_checkpoint(connection)
                    raise fault from error


def _shrinking_steps(connection: apsw.Connection) -> list[str]:
    """Rewrite the whole file if that is quick. Otherwise give back its free pages, in batches."""
    pages, free, size = map(connection.pragma, ("page_count", "freelist_count", "page_size"))
    if (pages - free) * size <= _MOST_REWRITTEN:
        return [_OPTIMIZE, _SHRINKABLE, "VACUUM", _CHECKPOINT]
    batches = len(range(0, free, _PAGES_AT_ONCE))
    return [f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})", _CHECKPOINT] * batches


def skip_checkpoint(connection: apsw.Connection) -> None:
    """Keep SQLite from writing its log into a file that may be damaged when it closes."""
    connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)


def explain(error: Exception, path: Path) -> StorageFault:
    """Turn an error of SQLite into one that names its cause and its fix."""
    match error:
        case apsw.FullError():
            return disk_full(path)
        case apsw.BusyError():
            return StorageFault(
                "database_busy",
                f"Another process has kept {path} locked for {BUSY_MS // 1000} s.",
                "End it or let it go on, then try again.",
            )
        case apsw.ReadOnlyError() | apsw.CantOpenError() | apsw.IOError():
            # With no room for its index of the log, SQLite reports just an I/O error.
            with suppress(OSError):
                if shutil.disk_usage(path.parent).free < _LEAST_ROOM:
                    return disk_full(path)
            return unwritable(path, error)
    return damaged(path, error)


def _opened(path: Path) -> SqliteConnection:
    connection = SqliteConnection(str(path))
    try:
        _prepare(connection, path)
    except BaseException:
        skip_checkpoint(connection)
        connection.close()
        raise
    return connection


def _prepare(connection: apsw.Connection, path: Path) -> None:
    connection.set_busy_timeout(BUSY_MS)
    version, scripts = connection.pragma("user_version"), migrations(SQLITE)
    if version > len(scripts):
        raise too_new(path, version, "set SKILLYARD_HOME to another folder")
    if version < 1 and (version or connection.execute("SELECT count(*) FROM sqlite_schema").get):
        raise damaged(path, "it is not a ledger")
    if not version:
        connection.execute(_SHRINKABLE)
    connection.pragma("journal_mode", "wal")
    connection.pragma("foreign_keys", True)
    connection.pragma("secure_delete", True)
    connection.pragma("fullfsync", True)  # on macOS, fsync alone does not reach the disk
    for number, script in enumerate(scripts[version:], version + 1):
        connection.execute(f"BEGIN IMMEDIATE; {script} PRAGMA user_version={number}; COMMIT")


class Reserve:
    """A file that reserves disk space, since SQLite needs some even to read or to delete.

    It is about the ledger's size, as deleting a page first writes it to the log.
    """

    def __init__(self, ledger: Path) -> None:
        self._ledger, self._file = ledger, ledger.with_name("reserve")

    def fill(self) -> None:
        """Give it its size as far as there is room. It is random, in case the disk compresses."""
        with suppress(OSError):
            descriptor = os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            with open(descriptor, "ab") as file:
                if (missing := self._wanted() - file.tell()) < 0:
                    file.truncate(file.tell() + missing)
                file.write(os.urandom(max(0, missing)))

    def release(self, size: int = _MOST) -> bool:
        """Free up to `size` bytes if the disk is short of room. Returns whether it did."""
        with suppress(OSError):
            held = self._file.stat().st_size
            if held and shutil.disk_usage(self._file).free < self._wanted():
                os.truncate(self._file, max(0, held - size))
                return True
        return False

    def _wanted(self) -> int:
        return min(_LEAST + self._ledger.stat().st_size, _MOST)
