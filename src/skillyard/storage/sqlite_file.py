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

_BUSY_MS = 30_000
_LEAST_ROOM = 64 * KIB
_INDEX_BYTES = 32 * KIB  # SQLite's index of the log grows by this much
_MOST_REWRITTEN = 512 * MIB  # other processes must not wait `_BUSY_MS` for it
_LEAST, _MOST = 256 * KIB, 64 * MIB
_MOUNTS = Path("/proc/self/mountinfo")
_NETWORKED = ("nfs", "cifs", "smb", "afs", "ceph", "lustre", "gpfs", "fuse.sshfs", "fuse.glusterfs")


class SqliteConnection(apsw.Connection):
    dialect = SQLITE


def connect(path: Path, *, was_used: bool) -> SqliteConnection:
    """Open the ledger, creating or migrating it. A file that is refused is not written to."""
    if not path.exists():
        path.touch(0o600)  # SQLite gives its other files the same mode
    elif was_used and not path.stat().st_size:  # SQLite would take it for new, and drop its log
        raise damaged(path, "it is empty")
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
    """Say so if the folder is on a network file system, where WAL is unsafe. Only Linux tells."""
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

    `rewrite` also clears them out of the index of memories, and of pages that were rearranged.
    """
    steps = ["PRAGMA wal_checkpoint(TRUNCATE)"]
    if rewrite and path.stat().st_size <= _MOST_REWRITTEN:
        steps += ["INSERT INTO memory_grams (memory_grams) VALUES ('optimize')", "VACUUM", *steps]
    with closing(connect(path, was_used=True)) as connection:
        for step in steps:
            try:
                connection.execute(step).fetchall()
            except apsw.Error as error:
                if (fault := explain(error, path)).code not in PASSING:
                    skip_checkpoint(connection)
                    raise fault from error


def skip_checkpoint(connection: apsw.Connection) -> None:
    """Keep SQLite from writing its log into a file that may be damaged when it closes."""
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
    connection.set_busy_timeout(_BUSY_MS)
    version, scripts = connection.pragma("user_version"), migrations(SQLITE)
    if version > len(scripts):
        raise too_new(path, version, "set SKILLYARD_HOME to another folder")
    if version < 1 and (version or connection.execute("SELECT count(*) FROM sqlite_schema").get):
        raise damaged(path, "it is not a ledger")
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
        """Grow it as far as there is room, with random bytes in case the disk compresses."""
        with suppress(OSError):
            descriptor = os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            with open(descriptor, "ab") as file:
                file.write(os.urandom(max(0, self._wanted() - file.tell())))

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
