"""The shared database: PostgreSQL, with a thread for each connection of a pool."""

import asyncio
import secrets
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

import psycopg

from skillyard.storage.cluster.holds import IS_HELD, Holds
from skillyard.storage.cluster.migrating import migrate
from skillyard.storage.cluster.transactions import Transactions, explain
from skillyard.storage.database import Connection, Held, T
from skillyard.storage.faults import closed
from skillyard.storage.finishing import finishing

_CONNECTIONS = 8


class PostgresDatabase:
    """Every write is durable: a worker outlives the server's crash, and goes on from it."""

    keeps_order = False

    def __init__(self, url: str, lease_seconds: float) -> None:
        self.transactions = Transactions(url, _CONNECTIONS, lease_seconds)
        try:
            try:
                with self.transactions.connect() as raw:
                    self.cluster_id = migrate(raw)
            except psycopg.Error as error:
                raise explain(error) from None
        except BaseException:
            self.transactions.close()
            raise
        self._holds = Holds(self.transactions, Transactions(url, 1, lease_seconds), lease_seconds)
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "skillyard-ledger")

    async def read(self, query: Callable[[Connection], T]) -> T:
        return await self._submit(lambda: self.transactions.attempt(query, writes=False))

    async def write(self, change: Callable[[Connection], T], *, durable: bool = False) -> T:
        return await finishing(self._submit(lambda: self.transactions.attempt(change, writes=True)))

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[threading.Event]:
        ticket = secrets.token_hex(8)
        try:
            yield await self._take(name, ticket)
        finally:
            await finishing(self._submit(lambda: self._holds.release(name, ticket)))

    async def is_held(self, name: str) -> bool:
        return bool(await self.read(lambda db: db.execute(IS_HELD, (name,))))

    @asynccontextmanager
    async def deleting(self, *, rewrite: bool = False) -> AsyncIterator[None]:
        """The server's disk is its administrator's to look after."""
        yield

    def close(self) -> None:
        self.transactions.close()
        self._threads.shutdown()
        self._holds.close()

    async def _take(self, name: str, ticket: str) -> threading.Event:
        for _ in range(4):  # whoever has seen a run stop is often faster than its owner's release
            with suppress(Held):
                return await finishing(self._submit(lambda: self._holds.take(name, ticket)))
            await asyncio.sleep(0.05)
        raise Held(name)

    def _submit(self, work: Callable[[], T]) -> asyncio.Future[T]:
        try:
            return asyncio.wrap_future(self._threads.submit(work))
        except RuntimeError:
            raise closed() from None
