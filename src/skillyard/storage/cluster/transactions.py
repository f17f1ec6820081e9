"""Statements and transactions on PostgreSQL, through a restart of its server. It blocks."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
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
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())  # it tells of each attempt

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


class Statements:
    dialect = POSTGRES

    def __init__(self, raw: Raw) -> None:
        self.raw = raw

    def execute(self, sql: str, values: Sequence[Any] = (), /) -> Iterable[Any]:
        """PostgreSQL's text cannot hold a zero byte. Only a title or a name could have one."""
        plain = [each.replace("\0", "\ufffd") if isinstance(each, str) else each for each in values]
        cursor = self.raw.execute(_numbered(sql), plain)
        return cursor.fetchall() if cursor.rownumber is not None else ()

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        """Not as a pipeline: a client that stalls in one is not idle, and would keep its locks."""
        for row in rows:
            self.execute(sql, row)


class Transactions:
    """A client that stalls in a transaction for `idle_s` is cut off, which frees its locks."""

    def __init__(self, url: str, connections: int, idle_s: float) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # whose message may quote the password
            fix = "Write it as postgresql://USER@HOST:PORT/NAME."
            raise bad_input("settings_invalid", "The database setting is no URL.", fix) from None
        self._options: dict[str, Any] = {**_OPTIONS, **given, "autocommit": True}
        self._options["cursor_factory"] = psycopg.RawCursor
        self._begin = (
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f" SET LOCAL idle_in_transaction_session_timeout = {int(min(idle_s, 1e6) * 1000)}"
        ).encode()
        self._quiet_until = 0.0
        self._pool: ConnectionPool[Raw] = ConnectionPool(
            kwargs=self._options,
            min_size=0,
            max_size=connections,
            timeout=2,
            reconnect_timeout=2,  # past that the pool would back off, and be late for a restart
            open=True,
        )

    def connect(self) -> Raw:
        """Outside the pool, which would not say why it fails."""
        return psycopg.connect(**self._options)

    def attempt(
        self, work: Callable[[Connection], T], *, writes: bool, patience_s: float = _PATIENCE_S
    ) -> T:
        """Again and again, until it is done or its commit is in doubt."""
        deadline, races = time.monotonic() + patience_s, 0
        while True:
            try:
                with self._pool.connection() as raw:
                    return self._write(raw, work) if writes else work(Statements(raw))
            except PoolClosed:
                raise closed() from None
            except _LOST_RACE as error:
                if (races := races + 1) == _RACES:
                    raise explain(error) from error
            except psycopg.Error as error:
                if not _is_outage(error) or time.monotonic() > deadline:
                    raise explain(error) from error
                if time.monotonic() > self._quiet_until:
                    self._quiet_until = time.monotonic() + _PATIENCE_S
                    log.warning("%s Trying again.", explain(error).message)
                time.sleep(0.05)

    def close(self) -> None:
        self._pool.close(timeout=1)

    def _write(self, raw: Raw, change: Callable[[Connection], T]) -> T:
        raw.execute(self._begin, prepare=False)
        try:
            outcome = change(Statements(raw))
        except BaseException:
            with suppress(psycopg.Error):
                raw.rollback()
            raise
        try:
            raw.commit()
        except psycopg.Error as error:
            raise explain(error) from error
        return outcome


def explain(error: psycopg.Error) -> StorageFault:
    reason = str(error).partition("\n")[0].rstrip(".")
    if _is_outage(error):
        fix = "Check that it is running, and the `database` setting."
        return StorageFault("database_unreachable", f"Cannot reach PostgreSQL: {reason}.", fix)
    code = "disk_full" if isinstance(error, errors.DiskFull) else "database_failed"
    return StorageFault(code, f"PostgreSQL refused: {reason}.", "Its log may say more.")


def _is_outage(error: psycopg.Error) -> bool:
    """The connection failed, the server is stopping or starting, or it cut us off as idle."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(("08", "57P", "25P03"))


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> bytes:
    numbers = iter(range(1, len(sql)))
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()
