"""Tidies a cell's text, knows the ways to write "no value", and words cells for messages."""

import re
import unicodedata

# In a column of text, these may be values: NA is also North America.
WORDS_FOR_MISSING = frozenset({"na", "none", "nil", "unknown", "missing"})
MISSING = WORDS_FOR_MISSING | {
    *("", "-", "--", "–", "—", ".", "..", "?", "n/a", "n.a.", "nan", "nat", "null", "\\n", "<na>"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
}

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff\ufffe\uffff]")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


def tidy(cell: str) -> str:
    """One line of visible text, in one spelling for what looks the same."""
    if cell.isascii() and cell.isprintable() and "  " not in cell:
        return cell.strip()
    cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell)).translate(_FULL_WIDTH)
    return " ".join(cell.split())


def shorten(text: str, width: int = 30) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def quote(cell: str) -> str:
    return f'"{shorten(tidy(cell))}"'


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")


def is_named(name: str, words: str) -> bool:
    """Whether a name such as "orderId" or "unit_price" has one of `words`, a regular expression."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name)
    return bool(re.search(rf"\b(?:{words})\b", spaced, re.IGNORECASE))
