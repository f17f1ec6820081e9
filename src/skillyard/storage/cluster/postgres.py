"""A cluster's database on PostgreSQL, with a thread for each connection of a pool."""

import asyncio
import os
import secrets
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from skillyard.core.aio import uncancellable
from skillyard.core.fs.faults import closed, too_new, writing_to
from skillyard.core.fs.write import private_folder
from skillyard.storage.cluster.bucket import Bucket, profile_warning
from skillyard.storage.cluster.holds import IS_HELD, Holds
from skillyard.storage.cluster.transactions import Raw, Transactions, log
from skillyard.storage.database import POSTGRES, Connection, Held, T
from skillyard.storage.schema import migrations

_CONNECTIONS = 8
_LOCK = int.from_bytes(b"skillyrd")
# What SQLite keeps in its file's header, and in the kernel's locks.
_OWN_TABLES = b"""
    CREATE TABLE cluster (id TEXT NOT NULL, format INTEGER NOT NULL, has_bucket BOOLEAN NOT NULL);
    INSERT INTO cluster VALUES (right(gen_random_uuid()::text, 12), 0, false);
    CREATE TABLE holders (id TEXT PRIMARY KEY, expires_at TIMESTAMPTZ NOT NULL);
    CREATE TABLE holds (
        name TEXT COLLATE "C" PRIMARY KEY,
        holder TEXT NOT NULL REFERENCES holders ON DELETE CASCADE,
        ticket TEXT NOT NULL
    );
    CREATE INDEX holds_by_holder ON holds (holder);
"""


class PostgresDatabase:
    """A `Database`. Every write is durable, since a worker goes on after the server has crashed."""

    keeps_order = False

    def __init__(self, url: str, lease_seconds: float) -> None:
        self.transactions = Transactions(url, _CONNECTIONS, lease_seconds)
        try:
            with self.transactions.connect() as raw:
                self.cluster_id = _migrate(raw)
        except BaseException:
            self.transactions.close()
            raise
        self._holds = Holds(self.transactions, Transactions(url, 1, lease_seconds), lease_seconds)
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "skillyard-ledger")

    async def read(self, query: Callable[[Connection], T]) -> T:
        return await self._submit(lambda: self.transactions.attempt(query, writes=False))

    async def write(
        self, change: Callable[[Connection], T], *, durable: bool = False, brief: bool = False
    ) -> T:
        return await uncancellable(
            self._submit(lambda: self.transactions.attempt(change, writes=True))
        )

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[threading.Event]:
        ticket = secrets.token_hex(8)
        try:
            yield await self._take(name, ticket)
        finally:
            await uncancellable(self._submit(lambda: self._holds.release(name, ticket)))

    async def is_held(self, name: str) -> bool:
        return bool(await self.read(lambda db: db.execute(IS_HELD, (name,))))

    async def check(self) -> None:
        def touch(db: Connection) -> None:
            db.execute("UPDATE cluster SET id = id")  # its commit waits for a synchronous standby

        await self._submit(lambda: self.transactions.attempt(touch, writes=True, patience_s=1))

    @asynccontextmanager
    async def deleting(self, *, rewrite: bool = False) -> AsyncIterator[None]:
        """Do nothing: the server's administrator looks after its disk."""
        yield

    def close(self) -> None:
        self.transactions.close()
        self._threads.shutdown()
        self._holds.close()

    async def _take(self, name: str, ticket: str) -> threading.Event:
        for _ in range(4):  # a run can be seen to stop just before its owner lets go
            with suppress(Held):
                return await uncancellable(self._submit(lambda: self._holds.take(name, ticket)))
            await asyncio.sleep(0.05)
        raise Held(name)

    def _submit(self, work: Callable[[], T]) -> asyncio.Future[T]:
        try:
            return asyncio.wrap_future(self._threads.submit(work))
        except RuntimeError:
            raise closed() from None


def _migrate(raw: Raw) -> str:
    """Create or migrate the tables, one process at a time. Returns the cluster's id."""
    with raw.transaction():
        raw.execute(b"SET LOCAL idle_in_transaction_session_timeout = '10s'")
        raw.execute(b"SELECT pg_advisory_xact_lock($1)", [_LOCK])
        if not has_tables(raw):
            raw.execute(_OWN_TABLES)
        cluster_id, version, _ = read_cluster(raw)
        for number, script in enumerate(migrations(POSTGRES)[version:], version + 1):
            raw.execute(f"{script} UPDATE cluster SET format = {number}".encode())
    return cluster_id


def has_tables(raw: Raw) -> bool:
    return raw.execute(b"SELECT to_regclass('cluster')").fetchall() != [(None,)]


def read_cluster(raw: Raw) -> tuple[str, int, bool]:
    """Return the cluster's id, its format, and whether it has marked a bucket as its own."""
    [(cluster_id, version, has_bucket)] = raw.execute(b"SELECT id, format, has_bucket FROM cluster")
    if version > len(migrations(POSTGRES)):
        raise too_new("The database", version, "name another one")
    return cluster_id, version, has_bucket


def open_cluster(
    database_url: str, blobs_url: str, lease_seconds: float, home: Path
) -> tuple[PostgresDatabase, Bucket]:
    """Open a database and its bucket. This machine keeps only a cache, in a folder of its own."""
    if warning := profile_warning(os.environ):
        log.warning("%s", warning)
    database = PostgresDatabase(database_url, lease_seconds)
    try:
        own = home / f"cluster-{database.cluster_id}"
        with writing_to(home):
            home.mkdir(0o700, parents=True, exist_ok=True)
            private_folder(own)
        bucket = Bucket(f"{blobs_url.rstrip('/')}/{database.cluster_id}", own / "blobs")
        used = database.transactions.attempt(
            lambda db: db.execute("SELECT 1 FROM cluster WHERE has_bucket"), writes=False
        )
        bucket.claim(is_new=not used)
        if not used:
            database.transactions.attempt(
                lambda db: db.execute("UPDATE cluster SET has_bucket = true"), writes=True
            )
    except BaseException:
        database.close()
        raise
    return database, bucket
