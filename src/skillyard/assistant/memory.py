"""One bot's memory: texts by key, and those that a new turn is reminded of."""

import re
from collections.abc import Collection
from itertools import islice

import msgspec

from skillyard.assistant import recalling
from skillyard.assistant.searching import Search
from skillyard.core.clock import iso, now_ms
from skillyard.core.errors import SkillyardError, bad_input, check_count
from skillyard.core.limits import Limits
from skillyard.storage import memories
from skillyard.storage.database import Connection, Database
from skillyard.storage.memories import Row

_KEY_CHARS = 200
_NOT_IN_TEXT = re.compile("[\0\ud800-\udfff]")
_NOT_IN_KEY = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class MemoryEntry(msgspec.Struct, frozen=True):
    key: str
    text: str
    saved_at: str


class Memory:
    def __init__(self, database: Database, scope: str, bot: str, limits: Limits) -> None:
        self._database, self._owner, self.limits = database, (scope, bot), limits

    async def save(self, key: str, text: str) -> None:
        self.check(key, text)
        await self._database.write(
            lambda db: memories.save(db, *self._owner, key, text, now_ms()), durable=True
        )

    async def forget(self, key: str) -> bool:
        """Whether there was one."""
        _check_key(key)
        return await self._database.write(
            lambda db: memories.forget(db, *self._owner, key), durable=True
        )

    async def text_of(self, key: str) -> str | None:
        _check_key(key)
        row = await self._database.read(lambda db: memories.by_key(db, *self._owner, key))
        return row.text if row else None

    async def texts_of(self, keys: Collection[str]) -> dict[str, str]:
        """By key, for those that are there."""

        def find(db: Connection) -> dict[str, str]:
            rows = (memories.by_key(db, *self._owner, key) for key in keys)
            return {row.key: row.text for row in rows if row}

        return await self._database.read(find)

    async def search(self, query: str = "", limit: int = 20, offset: int = 0) -> list[MemoryEntry]:
        """The best first; with no query, the newest first."""
        _check_string("query", query)
        check_count("limit", limit)
        check_count("offset", offset, least=0)

        def find(db: Connection) -> list[Row]:
            if not query.strip():
                return memories.newest(db, *self._owner, limit, offset)
            return list(islice(Search(db, *self._owner, query), offset, offset + limit))

        rows = await self._database.read(find)
        return [MemoryEntry(row.key, row.text, iso(row.saved_at)) for row in rows]

    async def recall(self, task: str, shown: str) -> str:
        """The block for a turn's opening message. `shown` is the conversation so far."""

        def find(db: Connection) -> str:
            search = Search(db, *self._owner, task)
            newest = memories.newest(db, *self._owner, recalling.CONSIDERED)
            return recalling.block(search, newest, shown, self.limits.recall_chars)

        return await self._database.read(find)

    def check(self, key: str, text: str) -> None:
        """Raises unless this can be saved."""
        _check_key(key)
        _check_filled("text", text, _NOT_IN_TEXT)
        if (size := len(text.encode())) > self.limits.remembered_bytes:
            most = self.limits.describe("remembered_bytes")
            fix = "Split it among several keys, or raise limits.remembered_bytes."
            raise _invalid("text", f"is {size:,} bytes, and the most is {most}", fix)


def _check_key(key: str) -> None:
    _check_filled("key", key, _NOT_IN_KEY)
    if len(key) > _KEY_CHARS:
        problem = f"is {len(key):,} characters, and the most is {_KEY_CHARS}"
        raise _invalid("key", problem, "Give a short name, and put the rest in the text.")
    if key != key.strip():
        raise _invalid("key", "starts or ends with a space", "Take that out.")


def _check_filled(field: str, value: str, forbidden: re.Pattern[str]) -> None:
    _check_string(field, value)
    if not value.strip():
        raise _invalid(
            field, "is empty", "Give one." if field == "key" else "Give one, or forget it."
        )
    if found := forbidden.search(value):
        kind = "a control character" if found[0] < "\ud800" else "not valid Unicode"
        problem = f"has U+{ord(found[0]):04X}, which is {kind}, at character {found.end()}"
        raise _invalid(field, problem, "Take that out.")


def _check_string(field: str, value: object) -> None:
    if not isinstance(value, str):
        raise _invalid(field, f"is of type {type(value).__name__}", "Give a string.")


def _invalid(field: str, problem: str, fix: str) -> SkillyardError:
    return bad_input("memory_invalid", f"The {field} {problem}.", fix)
