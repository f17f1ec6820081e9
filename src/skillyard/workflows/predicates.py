"""Tests the predicates that need no judge. No I/O."""

import re
from typing import Any

from skillyard.core.json_text import leaves
from skillyard.workflows import document as d
from skillyard.workflows.state import MISSING, lookup

_TYPES: dict[type, d.JsonType] = {
    str: "string", int: "number", float: "number", bool: "boolean",
    list: "array", dict: "object", type(None): "null",
}  # fmt: skip
_SHORTEST_QUOTE = 8
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_WORD = re.compile(r"[^\W_]+")


def type_of(value: Any) -> d.JsonType | None:
    """Return the JSON type of a value. `MISSING` has none."""
    return _TYPES.get(type(value))


def holds(predicate: d.Mechanical, state: Any) -> bool:
    if isinstance(predicate, d.Not):
        return not holds(predicate.of, state)
    value = lookup(state, predicate.key if isinstance(predicate, d.NoNewItems) else predicate.path)
    is_number = type_of(value) == "number"
    match predicate:
        case d.FieldEquals():
            return _same(value, predicate.value)
        case d.FieldTrue():
            return value is True
        case d.In():
            return any(_same(value, each) for each in predicate.values)
        case d.CountGte(n=n):
            return (len(value) if isinstance(value, list) else value if is_number else 0) >= n
        case d.Gte(n=n):
            return is_number and value >= n
        case d.Lt(n=n):
            return is_number and value < n
        case d.Empty():
            return value in (MISSING, None, "", [])
        case d.NoNewItems():
            return value in (MISSING, None, "", [], 0)
        case d.FieldType():
            return type_of(value) == predicate.type
        case d.QuoteMissing():
            pages = [lookup(state, path) for path in predicate.pages]
            return _is_any_missing(_quotes(predicate, value), pages)


def absent_path(predicate: d.Mechanical, state: Any) -> str | None:
    """Return the predicate's path if it needs a value there, and the state has none."""
    match predicate:
        case d.Not():
            return absent_path(predicate.of, state)
        case d.Empty() | d.NoNewItems() | d.FieldType():
            return None
    return predicate.path if lookup(state, predicate.path) is MISSING else None


def doubt(predicate: d.Mechanical, state: Any) -> str:
    """Say why the predicate's value cannot be compared, without quoting it, or return ""."""
    match predicate:
        case d.Not():
            return doubt(predicate.of, state)
        case d.Empty() | d.NoNewItems() | d.FieldType():
            return ""
    path, value = predicate.path, lookup(state, predicate.path)
    if value is MISSING:
        return f"'{path}' is absent"
    if isinstance(predicate, d.QuoteMissing):
        is_text = all(isinstance(quote, str) for quote in _quotes(predicate, value))
        return "" if is_text else f"a quote at '{path}' is absent, or is not text"
    wanted = compared_types(predicate)
    if type_of(value) in wanted or wanted == ["null"]:  # any value may be tested for null
        return ""
    return f"'{path}' is of type {type_of(value)}, not {' or '.join(wanted)}"


def compared_types(predicate: d.Mechanical) -> list[str]:
    """Return the types of value that a comparison can hold for."""
    match predicate:
        case d.FieldEquals():
            return [str(type_of(predicate.value))]
        case d.In():
            return sorted({str(type_of(each)) for each in predicate.values})
        case d.FieldTrue():
            return ["boolean"]
        case d.CountGte():
            return ["array", "number"]
    return ["number"]


def _same(one: Any, other: Any) -> bool:
    """Compare as JSON does: 1 equals 1.0, but not true."""
    return type_of(one) == type_of(other) and bool(one == other)


def _quotes(predicate: d.QuoteMissing, value: Any) -> list[Any]:
    records = value if isinstance(value, list) else [value]
    return [lookup(record, predicate.field or "") for record in records]


def _is_any_missing(quotes: list[Any], pages: list[Any]) -> bool:
    """Whether a quote is in no string below `pages`, neither as it is nor by its words alone."""
    texts = [_folded(page) for _, page in leaves(pages) if isinstance(page, str)]
    # A folded quote has no line break, so it cannot run from one page into the next.
    as_written, as_words = "\n".join(texts), "\n".join(map(_words, texts))
    return any(
        quote not in as_written and not (_words(quote) and _words(quote) in as_words)
        for quote in (_folded(each) for each in quotes if isinstance(each, str))
        if len(quote) >= _SHORTEST_QUOTE
    )


def _folded(text: str) -> str:
    return " ".join(text.casefold().translate(_PLAIN_MARKS).split())


def _words(text: str) -> str:
    return " ".join(_WORD.findall(text))
