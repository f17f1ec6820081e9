"""Takes the values of secrets out of text, and out of events before they are stored or shown."""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

T = TypeVar("T")

# The fields that hold free text. The others are ours: a short secret must not garble a hash or id.
_TEXT_FIELDS = frozenset(
    """
    text prompt argv arguments output value message fix stdout stderr notes attributes event host
    label env input rubric summary error
    """.split()  # noqa: SIM905
)


class Redactor:
    """Knows each value as it is, and as JSON, a URL or base64 spells it."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        spellings = {
            pattern: name for name, value in secrets.items() for pattern in _spellings(value)
        }
        longest_first = sorted(spellings, key=len, reverse=True)
        self._names = [spellings[pattern] for pattern in longest_first]
        # What is redacted already is passed over, so that doing it twice changes nothing.
        self._pattern = re.compile(
            "|".join([r"\[redacted \w+\]", *map("({})".format, longest_first)])
        )

    def text(self, text: str) -> str:
        return self._pattern.sub(self._stand_in, text) if self._names else text

    def _stand_in(self, match: re.Match[str]) -> str:
        return f"[redacted {self._names[match.lastindex - 1]}]" if match.lastindex else match[0]

    def fact(self, fact: T) -> T:
        result: T = self._walk(fact, is_text=False) if self._names else fact
        return result

    def value(self, value: T) -> T:
        """Plain data, all of whose strings are text."""
        result: T = self._walk(value, is_text=True) if self._names else value
        return result

    def _walk(self, value: Any, *, is_text: bool) -> Any:
        match value:
            case str() if is_text:
                return self.text(value)
            case msgspec.Struct():
                fields = {
                    name: self._walk(getattr(value, name), is_text=name in _TEXT_FIELDS)
                    for name in value.__struct_fields__
                }
                return msgspec.structs.replace(value, **fields)
            case dict():
                return {key: self._walk(item, is_text=is_text) for key, item in value.items()}
            case list() | tuple():
                return type(value)(self._walk(item, is_text=is_text) for item in value)
        return value


def _spellings(value: str) -> set[str]:
    """As patterns. A shell may change its white space, and `base64` wraps its lines."""
    value = value.strip()
    data = value.encode(errors="replace")
    patterns = {r"\s+".join(map(re.escape, value.split()))}
    patterns |= {re.escape(json.dumps(value)[1:-1]), re.escape(quote(data, safe=""))}
    if len(data) >= 9:  # its whole groups of three bytes, wherever in a longer text it starts
        for start in range(3):
            part = data[start:]
            encoded = base64.b64encode(part[: len(part) // 3 * 3]).decode()
            patterns.add(r"\r?\n?".join(map(re.escape, encoded)))
    return patterns - {""}
