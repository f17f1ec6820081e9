"""Corrects a model's tool call where its meaning is clear. No I/O.

It handles a misspelled name, and a list or an object that was sent as text. A call that could be
meant as it stands is never changed.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.json_text import load_json
from skillyard.core.limits import Limits

Schema: TypeAlias = dict[str, Any]

OTHER_NAMES = {
    **dict.fromkeys(("file_path", "file", "filename"), "path"),
    **dict.fromkeys(("skill", "skill_name"), "skill_id"),
    "content": "text",
    "cmd": "command",
    "args": "arguments",
    "tool_name": "tool",
    "old_string": "old",
    "old_str": "old",
    "new_string": "new",
    "new_str": "new",
}
"""What other hosts call the arguments of our built-in tools."""

_WRAPPING = re.compile(r"^(?:functions?|tools?|default_api)[.:]|<\|.*", re.S)
_SHORTEST_TYPO = 5


def name_meant(name: str, names: Collection[str]) -> str:
    """Return the one of `names` that `name` is a spelling of, or else `name` itself."""
    if name in names:
        return name
    written = _letters(_WRAPPING.sub("", name))
    alike = [each for each in names if _letters(each) == written]
    alike = alike or [each for each in names if _is_typo(written, _letters(each))]
    return alike[0] if len(alike) == 1 else name


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _is_typo(one: str, other: str) -> bool:
    """Whether two names differ by one extra letter, or by two that are swapped.

    A changed letter does not count: `get_user` is not `set_user`.
    """
    short, long = sorted((one, other), key=len)
    if len(long) < _SHORTEST_TYPO or len(long) > len(short) + 1:
        return False
    return any(
        short in (long[:at] + long[at + 1 :], long[:at] + long[at : at + 2][::-1] + long[at + 2 :])
        for at, letter in enumerate(long)
        if letter.isalpha()
    )


class Mender(msgspec.Struct, frozen=True):
    """Mends the arguments of one tool, by the schema of its `parameters`."""

    parameters: Schema
    limits: Limits
    other_names: Mapping[str, str] = {}

    def arguments(self, given: Any) -> Any:
        """Return the corrected arguments. By default a tool takes only those that it names."""
        with suppress(RecursionError):
            top = {"type": "object", "additionalProperties": False} | self.parameters
            return self._value(given, [top])
        return given

    def _value(self, value: Any, schemas: Iterable[Any]) -> Any:
        if not isinstance(value, str | list | dict):
            return value
        options = self._options(schemas)
        if isinstance(value, str) and not _allowing("string", options):
            value = self._structure(value, options)
        if isinstance(value, list) and (arrays := _allowing("array", options)):
            items = [None if "prefixItems" in each else each.get("items") for each in arrays]
            return [self._value(item, items) for item in value]
        if isinstance(value, dict) and (objects := _allowing("object", options)):
            return {
                key: self._value(item, [_property(each, key) for each in objects])
                for key, item in self._renamed(value, objects).items()
            }
        return value

    def _structure(self, text: str, options: list[Schema]) -> Any:
        """Parse text as JSON, if that gives a list or an object that the schema allows."""
        with suppress(SkillyardError):
            value = load_json(text, self.limits, "An argument")
            kind = "object" if isinstance(value, dict) else "array"
            if isinstance(value, dict | list) and _allowing(kind, options):
                return value
        return text

    def _renamed(self, value: dict[str, Any], objects: list[Schema]) -> dict[str, Any]:
        """Rename each unknown key to the absent one that it means, if no other key means that."""
        known = [name for each in objects for name in _part(each, "properties", dict)]
        is_open = any(each.get("additionalProperties") is not False for each in objects)
        absent = {
            name
            for name in known
            if name not in value
            and (not is_open or all(name in _part(each, "required", list) for each in objects))
        }
        if not absent:
            return value
        meant = [
            key if key in known else name_meant(self.other_names.get(key, key), set(known))
            for key in value
        ]
        return {
            new if new in absent and meant.count(new) == 1 else key: item
            for new, (key, item) in zip(meant, value.items(), strict=True)
        }

    def _options(self, schemas: Iterable[Any]) -> list[Schema]:
        """List the plain schemas that a value may fit, through references and alternatives."""
        options, waiting, seen = list[Schema](), [*schemas], set[int]()
        while waiting:
            if (each := waiting.pop()) is False or id(each) in seen:
                continue
            seen.add(id(each))
            if not isinstance(each, dict):
                options.append({})
                continue
            inner = [part for key in ("anyOf", "oneOf", "allOf") for part in _part(each, key, list)]
            inner += [self._target(each["$ref"])] if "$ref" in each else []
            waiting += inner
            if not inner or "properties" in each:
                options.append(each)
        return options

    def _target(self, reference: Any) -> Any:
        """Follow a `$ref`. One that leads nowhere gives None, which allows any value."""
        start, *steps = str(reference).split("/")
        found: Any = self.parameters if start == "#" else None
        for step in steps:
            found = found.get(step) if isinstance(found, dict) else None
        return found


def _allowing(kind: str, options: list[Schema]) -> list[Schema]:
    return [each for each in options if kind in (_part(each, "type", str | list) or kind)]


def _property(schema: Schema, key: str) -> Any:
    rest = {} if "patternProperties" in schema else schema.get("additionalProperties", {})
    return _part(schema, "properties", dict).get(key, rest)


def _part(schema: Schema, key: str, kind: Any) -> Any:
    """Return a part of a schema, or an empty one if it is malformed, as an MCP server's may be."""
    return part if isinstance(part := schema.get(key), kind) else {}
