"""Bots' memories, and their search index. Every statement names its scope and its bot.

The index holds a text as grams: each piece of one to three characters, so that part of a word is
found in any script, and the start of each word, which tells "hi" from the "hi" in "this".
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from itertools import filterfalse
from typing import NamedTuple, TypeAlias

from skillyard.core.metadata import Metadata, metadata_json
from skillyard.storage.database import Connection

Wanted: TypeAlias = tuple[tuple[str, ...], ...]
"""A search, as alternatives. A memory matches one if it contains each of its folded strings."""
END = 2**63 - 1
"""Above every memory's number."""
COUNTED = 2_000
"""How many memories `rough_count` counts exactly."""
_SELECT = "SELECT number, key, text, saved_at, metadata FROM memories WHERE scope = ? AND bot = ?"
_MOST_GRAMS = 12  # more would cost time and rule out next to nothing
# Accents, Hebrew and Arabic vowel points, soft hyphens, joiners and variation selectors. The marks
# of other scripts are letters to their readers.
_OPTIONAL = re.compile(
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
    "\u200b-\u200f\ufe00-\ufe0f]"
)
# Letters that Unicode's decomposition leaves as they are.
_PLAINER = {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "\u2019": "'"}
# An index would split a gram at a space or at ASCII punctuation, so Braille stands in for those.
_UNSPLIT = {code: code if chr(code).isalnum() else 0x2800 + code for code in range(128)}
_START = "\u2000"  # a space, so no folded text has it
# These two are compiled at their first use: such wide ranges would add 5 ms to every start.
_WORD = r"[^\W_\u0e00-\U0010ffff]+"  # from Thai on, scripts often have no spaces
# Among the thousands of Chinese, Japanese and Korean characters, two say enough.
_WIDE = "[\u2e80-\U0010ffff]"


class Row(NamedTuple):
    number: int
    key: str
    text: str
    saved_at: int
    metadata: str


def save(
    db: Connection, scope: str, bot: str, key: str, text: str, at: int, metadata: Metadata
) -> None:
    """Save a memory as the newest, in place of any with that key."""
    forget(db, scope, bot, key)
    [(number,)] = db.execute(
        "INSERT INTO memories (scope, bot, key, saved_at, text, metadata)"
        " VALUES (?, ?, ?, ?, ?, ?) RETURNING number",
        (scope, bot, key, at, text, metadata_json(metadata)),
    )
    grams = " ".join(held_by(scope, bot, fold(f"{key} {text}")))
    insert = f"INSERT INTO memory_grams (rowid, grams) VALUES (?, {db.dialect.grams})"
    db.execute(insert, (number, grams))


def forget(db: Connection, scope: str, bot: str, key: str) -> bool:
    """Delete a memory, and return whether there was one."""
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
    """Count a bot's memories. Past `COUNTED` that is slow, so return an upper bound."""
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
    """Return the numbers of the memories that may hold what is wanted, the newest first."""
    choices = (_needed_for(scope, bot, pieces) for pieces in wanted)
    spread = [needed[:: len(needed) // _MOST_GRAMS + 1] for needed in choices if needed]
    if not spread:
        return []
    test, values = db.dialect.having_grams(spread)
    query = f"SELECT rowid FROM memory_grams WHERE {test} AND rowid < ? ORDER BY rowid DESC LIMIT ?"
    return [number for (number,) in db.execute(query, (*values, before, limit))]


def _rows(db: Connection, rest: str, *values: str | int) -> list[Row]:
    return [Row(*row) for row in db.execute(f"{_SELECT} {rest}", values)]


def _delete(db: Connection, where: str, *values: str) -> bool:
    gone = list(db.execute(f"DELETE FROM memories WHERE {where} RETURNING number", values))
    for (number,) in gone:
        db.execute("DELETE FROM memory_grams WHERE rowid = ?", (number,))
    return bool(gone)


def fold(text: str) -> str:
    """Remove case and accents, and leave one space between words."""
    if not text.isascii():
        text = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", text)
        for letter, plain in _PLAINER.items():
            text = text.replace(letter, plain)
    return " ".join(text.lower().split())


def at_start(word: str) -> str:
    """Mark a word to match only at a word's start. One of 1 or 2 letters must match whole."""
    return _START + word if re.fullmatch(_WORD, word) else word


def held_by(scope: str, bot: str, folded: str) -> list[str]:
    """Return all the grams of a text."""
    text = folded.translate(_UNSPLIT)
    threes = {text[at : at + 3] for at in range(len(text))}
    starts = (_START + start for start in {word[:3] for word in re.findall(_WORD, folded)})
    narrow = filterfalse(re.compile(_WIDE).search, threes)
    grams = {*text, *(three[:2] for three in threes), *narrow, *starts}
    return _tagged(scope, bot, grams)


def _needed_for(scope: str, bot: str, pieces: Iterable[str]) -> list[str]:
    """Return grams that any text has if it holds all these folded pieces.

    Each costs the index a seek, so they overlap by one character where they can.
    """
    grams = []
    for piece in pieces:
        text = piece.translate(_UNSPLIT)
        last = max(0, len(text) - 3)
        places = [*range(0, last, 2), last]
        if text.startswith(_START):
            grams.append(text[:4])
            places = [at for at in places if at > 1]
        for three in filter(None, (text[at : at + 3] for at in places)):
            grams += filter(None, (three[:2], three[1:])) if re.search(_WIDE, three) else [three]
    return _tagged(scope, bot, dict.fromkeys(grams))


def _tagged(scope: str, bot: str, grams: Iterable[str]) -> list[str]:
    """Prefix grams by bot, so a search skips other bots' memories. It is not an access check."""
    tag = hashlib.sha256(f"{scope}\0{bot}".encode()).hexdigest()[:8]
    return [tag + gram for gram in grams]
