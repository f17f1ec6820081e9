"""Runs transactions on PostgreSQL, and retries through a restart or a failover. All calls block.

Nothing here outlasts a transaction on the server, so a pooler may give each to another session.
"""

import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeAlias

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolClosed

from skillyard.core.errors import bad_input
from skillyard.core.fs.faults import StorageFault, closed
from skillyard.storage.database import POSTGRES, Connection, T

log = logging.getLogger("skillyard.storage")
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())  # it logs every attempt

Raw: TypeAlias = psycopg.Connection[tuple[Any, ...]]

_PATIENCE_S = 30
_RACES = 8
_LOST_RACE = (errors.UniqueViolation, errors.DeadlockDetected, errors.SerializationFailure)
# So that a server which vanishes is noticed. The URL's own options win.
_OPTIONS = {
    "application_name": "skillyard",
    "client_encoding": "UTF8",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
# PostgreSQL's text cannot hold a zero byte. Unicode sets U+FDD0 aside for a program's own use.
_ESCAPE = "\ufdd0"
_ESCAPED = re.compile(f"{_ESCAPE}([0{_ESCAPE}])")


class Statements:
    """A `Connection` over psycopg's."""

    dialect = POSTGRES

    def __init__(self, raw: Raw) -> None:
        self.raw = raw

    def execute(self, sql: str, values: Sequence[Any] = (), /) -> Iterable[Any]:
        cursor = self.raw.execute(_numbered(sql), list(map(escaped, values)))
        rows = cursor.fetchall() if cursor.rownumber is not None else ()
        return [tuple(map(_unescaped, row)) for row in rows]

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        """Run them one by one: a client that stalls in a pipeline would keep its locks."""
        for row in rows:
            self.execute(sql, row)


class Transactions:
    """A pool of connections. A transaction idle for `idle_s` is cut off, to free its locks."""

    def __init__(self, url: str, connections: int, idle_s: float) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # whose message may quote the password
            fix = "Write it as postgresql://USER@HOST:PORT/NAME."
            raise bad_input("settings_invalid", "The database setting is no URL.", fix) from None
        # Only to choose among hosts: PgBouncer goes on calling a promoted server a standby.
        if "," in str(given.get("host") or os.environ.get("PGHOST")):
            given.setdefault("target_session_attrs", "read-write")
        self._options: dict[str, Any] = {**_OPTIONS, **given, "autocommit": True}
        self._options |= {"cursor_factory": psycopg.RawCursor, "prepare_threshold": None}
        self._begin = (
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on;"
            f" SET LOCAL idle_in_transaction_session_timeout = {int(min(idle_s, 1e6) * 1000)}"
        ).encode()
        self._quiet_until = 0.0
        self._pool: ConnectionPool[Raw] = ConnectionPool(
            kwargs=self._options,
            configure=_require_writable,
            min_size=0,
            max_size=connections,
            timeout=2,
            reconnect_timeout=2,  # past that the pool would back off, and be late for a restart
            open=True,
        )

    @contextmanager
    def connect(self) -> Iterator[Raw]:
        """Connect directly, since the pool would not say why it fails."""
        try:
            with psycopg.connect(**self._options) as raw:
                _require_utf8(raw)
                _require_writable(raw)
                yield raw
        except psycopg.Error as error:
            raise _explain(error) from None

    def attempt(
        self, work: Callable[[Connection], T], *, writes: bool, patience_s: float = _PATIENCE_S
    ) -> T:
        """Run `work`, retrying after an outage or a lost race, but not after a failed commit."""
        deadline, races = time.monotonic() + patience_s, 0
        while True:
            try:
                with self._connection() as raw:
                    return self._write(raw, work) if writes else work(Statements(raw))
            except PoolClosed:
                raise closed() from None
            except _LOST_RACE as error:
                if (races := races + 1) == _RACES:
                    raise _explain(error) from error
            except psycopg.Error as error:
                if not _is_outage(error) or time.monotonic() > deadline:
                    raise _explain(error) from error
                if time.monotonic() > self._quiet_until:
                    self._quiet_until = time.monotonic() + _PATIENCE_S
                    log.warning("%s Trying again.", _explain(error).message)
                time.sleep(0.05)

    def close(self) -> None:
        self._pool.close(timeout=1)

    @contextmanager
    def _connection(self) -> Iterator[Raw]:
        """Lend a connection. A read-only one is closed mid-transaction, so a pooler drops it."""
        with self._pool.connection() as raw:
            try:
                yield raw
            except errors.ReadOnlySqlTransaction:
                raw.close()
                raise
            except BaseException:
                with suppress(psycopg.Error):
                    raw.rollback()
                raise

    def _write(self, raw: Raw, change: Callable[[Connection], T]) -> T:
        raw.execute(self._begin)
        outcome = change(Statements(raw))
        try:
            raw.commit()
        except psycopg.Error as error:
            raise _explain(error) from error
        return outcome


def escaped(value: Any) -> Any:
    """Escape the zero bytes in a text. Different texts stay different, as two scopes must."""
    if isinstance(value, str):
        return value.replace(_ESCAPE, _ESCAPE * 2).replace("\0", f"{_ESCAPE}0")
    return value


def _unescaped(value: Any) -> Any:
    if isinstance(value, str) and _ESCAPE in value:
        return _ESCAPED.sub(lambda found: found[1].replace("0", "\0"), value)
    return value


def _require_utf8(raw: Raw) -> None:
    if (encoding := raw.info.parameter_status("server_encoding")) != "UTF8":
        message = f"The database {raw.info.dbname} has the encoding {encoding}, and not UTF8."
        fix = "Make one with `createdb -E UTF8 -T template0`, and move any data with `pg_dump`."
        raise StorageFault("database_failed", message, fix)


def _require_writable(raw: Raw) -> None:
    """Refuse a standby for reads too: one that lags could hide that a command has run."""
    raw.execute(b"BEGIN")
    if raw.execute(b"SHOW transaction_read_only").fetchall() == [("on",)]:
        raw.close()
        raise errors.ReadOnlySqlTransaction("it is read-only")
    raw.commit()


def _explain(error: psycopg.Error) -> StorageFault:
    reason = str(error).partition("\n")[0].rstrip(".")
    if _is_outage(error):
        fix = "Check that it is running, and the `database` setting."
        return StorageFault("database_unreachable", f"Cannot reach PostgreSQL: {reason}.", fix)
    code = "disk_full" if isinstance(error, errors.DiskFull) else "database_failed"
    return StorageFault(code, f"PostgreSQL refused: {reason}.", "Its log may say more.")


def _is_outage(error: psycopg.Error) -> bool:
    """Whether the connection failed, or the server is restarting, read-only or cut us off."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(("08", "57P", "25006", "25P03"))


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> bytes:
    numbers = iter(range(1, len(sql)))
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()
