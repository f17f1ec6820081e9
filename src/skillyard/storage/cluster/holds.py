"""Named locks in PostgreSQL, which a process holds as long as it renews its row. All calls block.

A holder whose row has expired keeps its locks until somebody wants one, so an outage of the
database costs no lease. Then it loses them all, and the fence of each of its sessions rises.
"""

import secrets
import threading
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from skillyard.core.fs.faults import StorageFault
from skillyard.storage.cluster.transactions import Transactions
from skillyard.storage.database import Connection, Held

IS_HELD = """
    SELECT 1 FROM holds JOIN holders ON id = holder
    WHERE name = ? AND expires_at > clock_timestamp()
"""
_EXPIRY = "clock_timestamp() + make_interval(secs => ?)"
_RENEW = f"UPDATE holders SET expires_at = {_EXPIRY} WHERE id = ? RETURNING 1"
_RELEASE = "DELETE FROM holds WHERE name = ? AND ticket = ?"


class _Holder(NamedTuple):
    id: str
    lost: threading.Event


class Holds:
    """This process's locks. `renewals` is a pool of its own, so they never wait behind work."""

    def __init__(self, shared: Transactions, renewals: Transactions, seconds: float) -> None:
        self._shared, self._renewals, self._seconds = shared, renewals, seconds
        self._holder: _Holder | None = None
        self._joining = threading.Lock()
        self._tickets: dict[str, str] = {}
        """For each name in use here, a random id of that use. It stays even if the lock is lost."""
        self._unreleased: set[tuple[str, str]] = set()
        self._closing = threading.Event()
        self._thread = threading.Thread(
            target=self._keep_renewing, name="skillyard-holds", daemon=True
        )
        self._thread.start()

    def take(self, name: str, ticket: str) -> threading.Event:
        """Take a lock. Call `release` even if this fails, since it may have committed."""
        if self._tickets.setdefault(name, ticket) != ticket:
            raise Held(name)
        while True:
            holder = self._current_holder()
            if self._shared.attempt(partial(self._claim, holder.id, name, ticket), writes=True):
                return holder.lost
            holder.lost.set()

    def release(self, name: str, ticket: str) -> None:
        if self._tickets.get(name) != ticket:
            return
        try:
            self._shared.attempt(
                lambda db: db.execute(_RELEASE, (name, ticket)), writes=False, patience_s=0
            )
        except StorageFault:
            self._unreleased.add((name, ticket))
        del self._tickets[name]

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        if holder := self._holder:
            with suppress(StorageFault):
                self._renewals.attempt(
                    lambda db: _evict(db, [holder.id]), writes=True, patience_s=0
                )
        self._renewals.close()

    def _current_holder(self) -> _Holder:
        def join(db: Connection) -> None:
            _evict_expired(db, "expires_at < clock_timestamp() - interval '1 day'")
            db.execute(f"INSERT INTO holders VALUES (?, {_EXPIRY})", (holder.id, self._seconds))

        with self._joining:
            if not self._holder or self._holder.lost.is_set():
                holder = _Holder(secrets.token_hex(8), threading.Event())
                self._shared.attempt(join, writes=True)
                self._holder = holder
            return self._holder

    def _claim(self, holder: str, name: str, ticket: str, db: Connection) -> bool:
        """Insert the lock's row. Returns False if this holder has itself been evicted."""
        insert = """
            INSERT INTO holds SELECT ?, id, ? FROM holders WHERE id = ? FOR KEY SHARE
            ON CONFLICT DO NOTHING RETURNING 1
        """
        if db.execute(insert, (name, ticket, holder)):
            return True
        if not db.execute(_RENEW, (self._seconds, holder)):
            return False
        _evict_expired(db, "id = (SELECT holder FROM holds WHERE name = ?)", name)
        if db.execute(insert, (name, ticket, holder)):
            return True
        raise Held(name)

    def _keep_renewing(self) -> None:
        pause = self._seconds / 5
        while not self._closing.wait(pause):
            try:
                self._renewals.attempt(self._renew, writes=False, patience_s=0)
                pause = self._seconds / 5
            except StorageFault:
                pause = 0.1

    def _renew(self, db: Connection) -> None:
        if (holder := self._holder) and not db.execute(_RENEW, (self._seconds, holder.id)):
            holder.lost.set()
        for owed in list(self._unreleased):
            db.execute(_RELEASE, owed)
            self._unreleased.remove(owed)


def _evict_expired(db: Connection, which: str, *values: str) -> None:
    query = f"SELECT id FROM holders WHERE {which} AND expires_at <= clock_timestamp() FOR UPDATE"
    _evict(db, [holder for (holder,) in db.execute(query, values)])


def _evict(db: Connection, holders: list[str]) -> None:
    """Take all locks from these holders, and stop them from appending to their sessions."""
    for holder in holders:
        names = "SELECT name FROM holds WHERE holder = ?"
        db.execute(f"UPDATE sessions SET fence = fence + 1 WHERE id IN ({names})", (holder,))
        db.execute("DELETE FROM holders WHERE id = ?", (holder,))
