"""One bot's memory: texts by key, and the block that reminds a new turn of them."""

import re
from collections.abc import Collection, Iterable
from html import escape
from itertools import islice

import msgspec

from skillyard.bots.search import Search, excerpt
from skillyard.core.clock import iso, now_ms
from skillyard.core.errors import SkillyardError, bad_input, check_count
from skillyard.core.limits import Limits
from skillyard.core.metadata import Metadata
from skillyard.storage import memories
from skillyard.storage.database import Connection, Database
from skillyard.storage.memories import Row

_KEY_CHARS = 200
_NOT_IN_TEXT = re.compile("[\0\ud800-\udfff]")
_NOT_IN_KEY = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_CONSIDERED = 100  # of the best matches, and as many of the newest
_OPENING = "<memories>\nNotes that were saved earlier, each as it stands now.\n"
_CLOSING = "</memories>"
_MISFITS = 3  # after so many that did not fit, the block counts as full
_SHORTEST_QUOTE = 30  # a shorter text, such as "yes", may be in a conversation by chance


class MemoryEntry(msgspec.Struct, frozen=True):
    key: str
    text: str
    saved_at: str
    metadata: Metadata = {}

    def __hash__(self) -> int:
        return hash(self.key)


class Memory:
    def __init__(self, database: Database, scope: str, bot: str, limits: Limits) -> None:
        self._database, self._owner, self.limits = database, (scope, bot), limits

    async def save(self, key: str, text: str, metadata: Metadata | None = None) -> None:
        self.check(key, text)
        await self._database.write(
            lambda db: memories.save(db, *self._owner, key, text, now_ms(), metadata or {}),
            durable=True,
        )

    async def forget(self, key: str) -> bool:
        """Delete a memory, and return whether there was one."""
        _check_key(key)
        return await self._database.write(
            lambda db: memories.forget(db, *self._owner, key), durable=True
        )

    async def text_of(self, key: str) -> str | None:
        _check_key(key)
        return (await self.texts_of([key])).get(key)

    async def texts_of(self, keys: Collection[str]) -> dict[str, str]:
        """Return the text of each key that exists."""

        def find(db: Connection) -> dict[str, str]:
            rows = (memories.by_key(db, *self._owner, key) for key in keys)
            return {row.key: row.text for row in rows if row}

        return await self._database.read(find)

    async def search(self, query: str = "", limit: int = 20, offset: int = 0) -> list[MemoryEntry]:
        """Return the best matches first, or with no query the newest."""
        _check_string("query", query)
        check_count("limit", limit)
        check_count("offset", offset, least=0)

        def find(db: Connection) -> list[Row]:
            if not query.strip():
                return memories.newest(db, *self._owner, limit, offset)
            return list(islice(Search(db, *self._owner, query), offset, offset + limit))

        rows = await self._database.read(find)
        return [
            MemoryEntry(row.key, row.text, iso(row.saved_at), msgspec.json.decode(row.metadata))
            for row in rows
        ]

    async def recall(self, task: str, shown: str) -> str:
        """Return the block for a turn's opening message. `shown` is the conversation so far."""

        def find(db: Connection) -> str:
            search = Search(db, *self._owner, task)
            newest = memories.newest(db, *self._owner, _CONSIDERED)
            return _block(search, newest, shown, self.limits.recall_chars)

        return await self._database.read(find)

    def check(self, key: str, text: str) -> None:
        """Raise unless this memory can be saved."""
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
        fix = "Give one." if field == "key" else "Give one, or forget it."
        raise _invalid(field, "is empty", fix)
    if found := forbidden.search(value):
        kind = "a control character" if found[0] < "\ud800" else "not valid Unicode"
        problem = f"has U+{ord(found[0]):04X}, which is {kind}, at character {found.end()}"
        raise _invalid(field, problem, "Take that out.")


def _check_string(field: str, value: object) -> None:
    if not isinstance(value, str):
        raise _invalid(field, f"is of type {type(value).__name__}", "Give a string.")


def _invalid(field: str, problem: str, fix: str) -> SkillyardError:
    return bad_input("memory_invalid", f"The {field} {problem}.", fix)


def _block(matches: Search, newest: Iterable[Row], shown: str, budget: int) -> str:
    """List the best, then the newest, in `budget` characters. Return "" if none is new."""
    room = budget - len(_OPENING + _more(matches.total, 0) + _CLOSING)
    entries: list[str] = []
    known: set[str] = set()
    for rows in (matches.best()[:_CONSIDERED], newest):
        misfits = 0
        for row in rows:
            if row.key in known:
                continue
            text = excerpt(matches.query, row.text, budget // 4)
            entry = _entry(row, text)
            if len(entry) > room:
                if (misfits := misfits + 1) == _MISFITS:
                    break
                continue
            known.add(row.key)
            if not _is_in(shown, row, text):
                entries.append(entry)
            elif rows is not newest:
                continue
            # One that was shown takes room too, or each turn would recall ever older ones.
            room -= len(entry)
    more = _more(matches.total, len(known))
    return "".join([_OPENING, *entries, more, _CLOSING]) if entries else ""


def _more(total: int, known: int) -> str:
    left = "Many" if total > memories.COUNTED else f"{total - known:,}"
    return f"{left} more left out; search them with memory_search.\n" if total > known else ""


def _entry(row: Row, text: str) -> str:
    part = ' excerpt="true"' if text != row.text else ""
    return f"{_tag(row)}{part}>{escape(text, quote=False)}</memory>\n"


def _tag(row: Row) -> str:
    return f'<memory key="{escape(row.key)}"'


def _is_in(shown: str, row: Row, text: str) -> bool:
    """Whether the conversation has this memory already. Only its latest reminder counts."""
    if (at := shown.rfind(_tag(row))) >= 0:
        return shown.startswith(_entry(row, text), at)
    return len(text) >= _SHORTEST_QUOTE and text in shown
