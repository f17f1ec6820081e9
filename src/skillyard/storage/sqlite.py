"""The embedded database: SQLite in WAL mode, on a thread of its own.

An fsync on the event loop would stall every run in the process. The thread commits all the
changes that are waiting as one transaction, so many runs share each fsync.

Waking that thread costs more than a small change does. So the caller makes a `brief` change itself,
if the thread is idle and the change has to wait for neither the disk nor another process.
"""

import asyncio
import queue
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote

import apsw

from skillyard.core.fs.faults import StorageFault, closed, writing_to
from skillyard.core.fs.locks import is_locked, locked, wait_for_lock
from skillyard.core.fs.write import private_folder
from skillyard.storage import sqlite_file
from skillyard.storage.database import Connection, Held, T
from skillyard.storage.sqlite_file import Reserve, connect, erase, explain, skip_checkpoint

_FAULTS = (apsw.Error, UnicodeDecodeError)  # the latter from a row whose text is damaged
_LOG_PAGES = 1_000  # then the log is copied to the main file, as SQLite does by default
_NEVER = threading.Event()  # a live process never loses a flock
Outcome: TypeAlias = tuple[asyncio.Future[Any], Any]
"""A future, and its value or exception."""


class _Job(NamedTuple):
    work: Callable[[Connection], Any]
    writes: bool
    durable: bool
    future: asyncio.Future[Any]


class SqliteDatabase:
    """A `Database` in `folder`. Its named locks are the kernel's, on files in `locks`."""

    keeps_order = True

    def __init__(self, folder: Path) -> None:
        self._path = folder / "ledger.db"
        self._locks = folder / "locks"
        with writing_to(folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            private_folder(self._locks)
            # Switching to WAL ignores the busy time-out, so processes open the file in turn.
            with locked(self._locks):
                self._connection = connect(self._path)
        self._reserve = Reserve(self._path)
        self._reserve.fill()
        self._jobs: queue.Queue[_Job | None] = queue.Queue()
        self._in_use = threading.Lock()
        self._may_sync = True
        """Whether the next commit may sync, to copy the log or to start it afresh."""
        self._connection.set_wal_hook(self._after_commit)
        self._closed = False
        self._syncs: bool | None = None
        self._thread = threading.Thread(target=self._serve, name="skillyard-ledger", daemon=True)
        self._thread.start()

    async def read(self, query: Callable[[Connection], T]) -> T:
        return await self._submit(query, writes=False, durable=False)

    async def write(
        self, change: Callable[[Connection], T], *, durable: bool = False, brief: bool = False
    ) -> T:
        return await self._submit(change, writes=True, durable=durable, brief=brief)

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[threading.Event]:
        with writing_to(self._locks):
            try:  # several times, since `is_held` takes the lock for an instant
                lock = await wait_for_lock(self._lock_file(name), temporary=True, tries=20)
            except BlockingIOError:
                raise Held(name) from None
        with lock:
            yield _NEVER

    async def is_held(self, name: str) -> bool:
        return is_locked(self._lock_file(name))

    async def check(self) -> None:
        await self.write(lambda _: None)

    @asynccontextmanager
    async def deleting(self, *, rewrite: bool = False) -> AsyncIterator[None]:
        self._reserve.release()
        try:
            yield
            await asyncio.to_thread(erase, self._path, rewrite=rewrite)
        finally:
            await asyncio.to_thread(self._reserve.fill)

    def close(self) -> None:
        self._closed = True
        self._jobs.put(None)
        self._thread.join()

    def _lock_file(self, name: str) -> Path:
        return self._locks / quote(name, safe="")

    def _submit(
        self, work: Callable[[Connection], T], *, writes: bool, durable: bool, brief: bool = False
    ) -> asyncio.Future[T]:
        if self._closed:
            raise closed()
        job = _Job(work, writes, durable, asyncio.get_running_loop().create_future())
        if durable or not (brief and self._did_here(job)):
            self._jobs.put(job)  # it happens even if the future is cancelled
        return job.future

    def _did_here(self, job: _Job) -> bool:
        """Do a job on the caller's thread, unless it would have to wait. Return whether it did."""
        if self._may_sync or self._jobs.unfinished_tasks or not self._in_use.acquire(False):
            return False
        try:
            self._connection.set_busy_timeout(0)
            [outcome] = self._transact([job])
        finally:
            self._connection.set_busy_timeout(sqlite_file.BUSY_MS)
            self._in_use.release()
        if isinstance(outcome, StorageFault) and outcome.code == "database_busy":
            return False
        _set([(job.future, outcome)])
        return True

    def _after_commit(self, connection: apsw.Connection, name: str, pages: int) -> int:
        self._may_sync = pages >= _LOG_PAGES
        if self._may_sync and threading.current_thread() is self._thread:
            with suppress(apsw.Error):  # the next commit tries again
                connection.wal_checkpoint(name)
        return apsw.SQLITE_OK

    def _serve(self) -> None:
        closing = False
        while not closing:
            waiting = [self._jobs.get()]
            while not self._jobs.empty():
                waiting.append(self._jobs.get())
            closing = None in waiting
            jobs = [job for job in waiting if job]
            with self._in_use:
                outcomes = self._transact(jobs)
            for _ in jobs:
                self._jobs.task_done()
            _resolve(zip((job.future for job in jobs), outcomes, strict=True))
        self._connection.close()
        self._reserve.fill()

    def _transact(self, jobs: list[_Job]) -> list[Any]:
        """Run jobs in one transaction. Returns each one's value or exception."""
        connection = self._connection
        try:
            if (durable := any(job.durable for job in jobs)) != self._syncs:
                connection.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                self._syncs = durable
            connection.execute("BEGIN IMMEDIATE" if any(job.writes for job in jobs) else "BEGIN")
            try:
                outcomes = [self._attempt(job, is_alone=len(jobs) == 1) for job in jobs]
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")
        except _FAULTS as error:  # of the database itself, so it fails them all
            if not isinstance(error, apsw.BusyError):
                skip_checkpoint(connection)
            return [explain(error, self._path) for _ in jobs]
        return outcomes

    def _attempt(self, job: _Job, is_alone: bool) -> Any:
        """Run a job, and undo it if it fails. A savepoint is costly, so a lone job gets none."""
        try:
            with nullcontext() if is_alone or not job.writes else self._connection:
                return job.work(self._connection)
        except Exception as error:
            if isinstance(error, _FAULTS) and not isinstance(error, apsw.ConstraintError):
                raise
            if is_alone:
                self._connection.execute("ROLLBACK; BEGIN")
            return error


def _resolve(outcomes: Iterable[Outcome]) -> None:
    """Resolve futures from another thread, waking each of their event loops only once."""
    by_loop = defaultdict(list)
    for outcome in outcomes:
        by_loop[outcome[0].get_loop()].append(outcome)
    for loop, own in by_loop.items():
        with suppress(RuntimeError):  # it has closed
            loop.call_soon_threadsafe(_set, own)


def _set(outcomes: list[Outcome]) -> None:
    for future, outcome in outcomes:
        if not future.cancelled():
            (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)
