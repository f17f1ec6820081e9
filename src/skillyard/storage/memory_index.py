"""The statements on the search index of memories: all that another database must replace."""

from collections.abc import Sequence

from skillyard.storage.database import Connection


def add(db: Connection, number: int, grams: Sequence[str]) -> None:
    db.execute("INSERT INTO memory_grams (rowid, grams) VALUES (?, ?)", (number, " ".join(grams)))


def remove(db: Connection, number: int) -> None:
    db.execute("DELETE FROM memory_grams WHERE rowid = ?", (number,))


def match(db: Connection, choices: Sequence[Sequence[str]], before: int, limit: int) -> list[int]:
    """The numbers of the memories that have every gram of any one choice, the newest first.

    A gram holds no ASCII but letters and digits, so none can be syntax.
    """
    query = " OR ".join(" AND ".join(f'"{gram}"' for gram in grams) for grams in choices)
    rows = db.execute(
        "SELECT rowid FROM memory_grams WHERE memory_grams MATCH ? AND rowid < ?"
        " ORDER BY rowid DESC LIMIT ?",
        (query, before, limit),
    )
    return [number for (number,) in rows]
