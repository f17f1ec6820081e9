"""A cluster's trust in skills: one row, which all its machines and scopes share."""

from collections.abc import Callable

import msgspec

from skillyard.core.aio import block_on
from skillyard.core.trust import T, TrustStore
from skillyard.storage.database import Connection, Database, select


class TrustRow:
    """A `TrustKeeper`. The database is opened at the first use."""

    def __init__(self, database: Callable[[], Database]) -> None:
        self._database = database

    def read(self) -> TrustStore:
        rows = block_on(select(self._database(), "SELECT data FROM trust"))
        return msgspec.json.decode(rows[0][0], type=TrustStore) if rows else TrustStore()

    def change(self, edit: Callable[[TrustStore], T]) -> T:
        def change(db: Connection) -> T:
            lock = """
                INSERT INTO trust VALUES (1, '{}')
                ON CONFLICT (id) DO UPDATE SET data = trust.data RETURNING data
            """
            [(data,)] = db.execute(lock)
            result = edit(store := msgspec.json.decode(data, type=TrustStore))
            db.execute("UPDATE trust SET data = ?", (msgspec.json.encode(store).decode(),))
            return result

        return block_on(self._database().write(change, durable=True))
