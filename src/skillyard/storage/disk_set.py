"""A set of names that takes little memory however many there are. It is gone once closed."""

from collections.abc import Iterator

import apsw


class DiskSet:
    def __init__(self) -> None:
        # With no name, SQLite spills what outgrows its cache into a file that it has unlinked.
        self._db = apsw.Connection("")
        self._db.execute("CREATE TABLE names (name TEXT PRIMARY KEY) WITHOUT ROWID")

    def add(self, name: str) -> bool:
        """Whether it is new."""
        self._db.execute("INSERT INTO names VALUES (?) ON CONFLICT DO NOTHING", (name,))
        return bool(self._db.changes())

    def __contains__(self, name: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM names WHERE name = ?", (name,)).get)

    def __iter__(self) -> Iterator[str]:
        return (str(name) for (name,) in self._db.execute("SELECT name FROM names"))

    def close(self) -> None:
        self._db.close()
