"""Parses and measures untrusted JSON, within the limits and without changing a number."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, TypeAlias

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.limits import Limits
from skillyard.core.text import shorten

Place: TypeAlias = tuple[str | int, ...]
"""The keys and indices that lead to a value."""

INEXACT_FIX = "Put it in quotes, or round it to 15 digits."

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_INEXACT = object()


def load_json(text: str, limits: Limits, what: str, size: str = "parse_bytes") -> Any:
    """Parse JSON. Raises `json_invalid` or `limit`.

    `what` names the text, to start a sentence. `size` names the limit on its length.
    """
    if len(text) > getattr(limits, size):
        raise limits.exceeded(size, what)
    # Count before parsing, since the values take 25 times the memory of their text.
    most = limits.parse_values
    if _count_separators(text) > most and _count_separators(_STRING.sub("", text)) > most:
        raise limits.exceeded("parse_values", what)
    is_exact = True

    def number(written: str) -> Any:
        nonlocal is_exact
        if fits_float(written):
            return float(written)
        is_exact = False
        return _INEXACT

    try:
        value = msgspec.json.Decoder(float_hook=number).decode(text)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise bad_input("json_invalid", f"{what} cannot be read: {error}.", "Correct it.") from None
    except RecursionError:
        raise limits.exceeded("parse_depth", what) from None
    measure(value, limits, what, size)
    if not is_exact:
        place = dotted(next((at for at, leaf in leaves(value) if leaf is _INEXACT), ()))
        message = f"{what} cannot be read: the number at {place} would not stay exact."
        raise bad_input("json_invalid", message, INEXACT_FIX)
    return value


def copy_json(data: Any, limits: Limits, what: str) -> Any:
    """Copy a caller's data, within the limits. Raises `ValueError` if it is not JSON data."""

    def plain(value: Any) -> dict[str, Any]:
        if isinstance(value, Mapping):
            return dict(value)
        raise TypeError(f"it holds a value of type {type(value).__name__}")

    measure(data, limits, what)
    try:
        text = json.dumps(data, allow_nan=False, ensure_ascii=False, default=plain)
        text.encode()  # half of a surrogate pair is refused here
    except (TypeError, RecursionError) as error:
        raise ValueError(error) from None
    return load_json(text, limits, what)


def measure(value: Any, limits: Limits, what: str, size: str = "parse_bytes") -> int:
    """Return the memory that `value` takes, or raise `limit` if it is past a parse limit.

    `size` names the limit on its text. A part that is shared counts each time, as it will once
    the value is written out.
    """
    level, values, characters, memory = [value], 1, 0, 0
    for _ in range(limits.parse_depth):
        memory += sum(map(sys.getsizeof, level))
        holders = [each for each in level if isinstance(each, dict | list | tuple)]
        values += sum(map(len, holders))
        if values > limits.parse_values:
            raise limits.exceeded("parse_values", what)
        keys = [key for each in holders if isinstance(each, dict) for key in each]
        memory += sum(map(sys.getsizeof, keys))
        characters += sum(map(_length, level + keys))
        if characters > getattr(limits, size):
            raise limits.exceeded(size, what)
        level = [x for each in holders for x in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return memory
    raise limits.exceeded("parse_depth", what)


def fits_float(number: str | int) -> bool:
    """Whether a number is unchanged by being read as a float and written again."""
    try:
        written = repr(float(number))
        return written == number or Decimal(written) == Decimal(number)
    except (OverflowError, InvalidOperation):
        return False


def leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yield each scalar inside `value`, with its place."""
    if isinstance(value, dict | list | tuple):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*place, key))
    else:
        yield place, value


def dotted(place: Place) -> str:
    """Write a place for a message, such as `rows.0.id` in backticks."""
    return f"`{shorten('.'.join(map(str, place)), 200)}`" if place else "the top"


def _count_separators(text: str) -> int:
    """Count commas or opening brackets. Outside strings, they never outnumber the values."""
    return max(text.count(","), text.count("[") + text.count("{"))


def _length(value: Any) -> int:
    """Estimate the length of a scalar as text, erring on the short side."""
    if isinstance(value, str):
        return len(value)
    return value.bit_length() // 4 if isinstance(value, int) else 0
