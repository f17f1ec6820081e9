"""The statements on the search index of memories."""

from collections.abc import Sequence

from skillyard.storage.database import Connection
from skillyard.storage.dialect import Choices


def add(db: Connection, number: int, grams: Sequence[str]) -> None:
    insert = f"INSERT INTO memory_grams (rowid, grams) VALUES (?, {db.dialect.grams})"
    db.execute(insert, (number, " ".join(grams)))


def remove(db: Connection, number: int) -> None:
    db.execute("DELETE FROM memory_grams WHERE rowid = ?", (number,))


def match(db: Connection, choices: Choices, before: int, limit: int) -> list[int]:
    """The numbers of the memories that have every gram of any one choice, the newest first."""
    test, values = db.dialect.having_grams(choices)
    query = f"SELECT rowid FROM memory_grams WHERE {test} AND rowid < ? ORDER BY rowid DESC LIMIT ?"
    return [number for (number,) in db.execute(query, (*values, before, limit))]
