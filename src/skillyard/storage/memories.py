"""The rows of bots' memories. Every statement names its scope and its bot."""

from typing import NamedTuple, TypeAlias

from skillyard.storage import grams, memory_index
from skillyard.storage.database import Connection

Wanted: TypeAlias = tuple[tuple[str, ...], ...]
"""Choices, of which a memory must meet one by holding all of its pieces of folded text."""

END = 2**63 - 1
"""Above every memory's number."""

COUNTED = 2_000

_SELECT = "SELECT number, key, text, saved_at FROM memories WHERE scope = ? AND bot = ?"
_MOST_GRAMS = 12  # more would cost time and rule out next to nothing


class Row(NamedTuple):
    number: int
    key: str
    text: str
    saved_at: int


def save(db: Connection, scope: str, bot: str, key: str, text: str, at: int) -> None:
    """It replaces any memory of that key, and is now the newest."""
    forget(db, scope, bot, key)
    [(number,)] = db.execute(
        "INSERT INTO memories (scope, bot, key, saved_at, text) VALUES (?, ?, ?, ?, ?)"
        " RETURNING number",
        (scope, bot, key, at, text),
    )
    memory_index.add(db, number, grams.held_by(scope, bot, grams.fold(f"{key} {text}")))


def forget(db: Connection, scope: str, bot: str, key: str) -> bool:
    """Whether there was one."""
    return _delete(db, "scope = ? AND bot = ? AND key = ?", scope, bot, key)


def forget_all(db: Connection, scope: str, bot: str) -> None:
    _delete(db, "scope = ? AND bot = ?", scope, bot)


def newest(db: Connection, scope: str, bot: str, limit: int, offset: int = 0) -> list[Row]:
    return _rows(db, "ORDER BY number DESC LIMIT ? OFFSET ?", scope, bot, limit, offset)


def by_key(db: Connection, scope: str, bot: str, key: str) -> Row | None:
    return next(iter(_rows(db, "AND key = ?", scope, bot, key)), None)


def by_number(db: Connection, scope: str, bot: str, number: int) -> Row | None:
    return next(iter(_rows(db, "AND number = ?", scope, bot, number)), None)


def rough_count(db: Connection, scope: str, bot: str) -> int:
    """Exact up to `COUNTED`. Past that, counting is slow, and this is an upper bound."""
    numbers = "SELECT number FROM memories WHERE scope = ? AND bot = ? ORDER BY number"
    [(total, span)] = db.execute(
        f"SELECT count(*), ({numbers} DESC LIMIT 1) - min(number) + 1"
        f" FROM ({numbers} LIMIT ?) AS oldest",
        (scope, bot, scope, bot, COUNTED + 1),
    )
    return int(total if total <= COUNTED else span)


def candidates(
    db: Connection, scope: str, bot: str, wanted: Wanted, limit: int, before: int = END
) -> list[int]:
    """The numbers of those that may hold what is wanted, the newest first."""
    choices = (grams.needed_for(scope, bot, pieces) for pieces in wanted)
    spread = [needed[:: len(needed) // _MOST_GRAMS + 1] for needed in choices if needed]
    return memory_index.match(db, spread, before, limit) if spread else []


def _rows(db: Connection, rest: str, *values: str | int) -> list[Row]:
    return [Row(*row) for row in db.execute(f"{_SELECT} {rest}", values)]


def _delete(db: Connection, where: str, *values: str) -> bool:
    gone = list(db.execute(f"DELETE FROM memories WHERE {where} RETURNING number", values))
    for (number,) in gone:
        memory_index.remove(db, number)
    return bool(gone)
