"""The block that reminds a new turn of a bot's memories."""

from collections.abc import Iterable
from html import escape

from skillyard.assistant.matching import excerpt
from skillyard.assistant.searching import Search
from skillyard.storage import memories
from skillyard.storage.memories import Row

CONSIDERED = 100
"""So many matches, and so many of the newest."""

_OPENING = "<memories>\nNotes that were saved earlier, each as it stands now.\n"
_CLOSING = "</memories>"
_MISFITS = 3  # after so many that did not fit, the block counts as full
_TELLING_CHARS = 30  # a shorter text, such as "yes", may be in a conversation by chance


def block(matches: Search, newest: Iterable[Row], shown: str, budget: int) -> str:
    """In at most `budget` characters; "" if there is nothing new to say."""
    room = budget - len(_OPENING + _more(matches.total, 0) + _CLOSING)
    entries: list[str] = []
    known: set[str] = set()
    for rows in (matches.best()[:CONSIDERED], newest):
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
            # Even if it was shown: or each turn of a session would dig further into the past.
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
    """The last reminder of its key decides, as that overrules what came before it."""
    if (at := shown.rfind(_tag(row))) >= 0:
        return shown.startswith(_entry(row, text), at)
    return len(text) >= _TELLING_CHARS and text in shown
