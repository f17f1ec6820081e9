"""A Skillyard's database and blobs, opened at their first use: listing skills needs neither."""

import threading

from skillyard.core.paths import data_dir
from skillyard.core.scope import Scope
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Database
from skillyard.storage.ledger import Ledger
from skillyard.storage.sqlite import SqliteDatabase


class Store:
    def __init__(self) -> None:
        self._open: tuple[Database, Blobs] | None = None
        self._opening = threading.Lock()

    def ledger(self, scope: Scope) -> Ledger:
        with self._opening:
            self._open = self._open or (SqliteDatabase(data_dir()), Blobs(data_dir() / "blobs"))
            return Ledger(*self._open, scope)

    def close(self) -> None:
        with self._opening:
            if self._open:
                self._open[0].close()
                self._open = None
