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
        self._names = {
            spelling: name for name, value in secrets.items() for spelling in _spellings(value)
        }
        longest_first = sorted(self._names, key=len, reverse=True)
        # What is redacted already is passed over, so that doing it twice changes nothing.
        self._pattern = re.compile("|".join([r"\[redacted \w+\]", *map(re.escape, longest_first)]))

    def text(self, text: str) -> str:
        if not self._names:
            return text
        return self._pattern.sub(
            lambda match: f"[redacted {name}]" if (name := self._names.get(match[0])) else match[0],
            text,
        )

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
    value = value.strip()
    data = value.encode(errors="replace")
    spellings = {value, json.dumps(value)[1:-1], quote(data, safe="")}
    if len(data) >= 9:  # its whole groups of three bytes, wherever in a longer text it starts
        for start in range(3):
            part = data[start:]
            spellings.add(base64.b64encode(part[: len(part) // 3 * 3]).decode())
    return spellings - {""}
