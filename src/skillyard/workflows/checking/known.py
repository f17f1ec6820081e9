"""What is known of a value before the run: its keys, its types and what it can be. No I/O."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from skillyard.workflows.predicates import type_of
from skillyard.workflows.state import MISSING, lookup

_JOINS = ("allOf", "anyOf", "oneOf")
_ADD_KEYS = {"if", "patternProperties", "dependentSchemas", "dependencies", "unevaluatedProperties"}
_MOST_ITEMS = 1000


class _Schema(NamedTuple):
    """A value that fits `part` of the schema `root`."""

    part: dict[str, Any]
    root: dict[str, Any]
    is_exact: bool
    """Whether an object has only the keys under `properties`, though the schema allows more."""

    @property
    def names(self) -> list[str]:
        return [*self.part.get("properties", ()), *self.part.get("required", ())]

    @property
    def values(self) -> list[Any] | None:
        if "const" in self.part or self.part.get("type") == "null":
            return [self.part.get("const")]
        return self.part.get("enum")

    @property
    def types(self) -> set[str] | None:
        if self.values is not None:
            return {str(type_of(value)) for value in self.values}
        if not (named := self.part.get("type", "object" if "properties" in self.part else None)):
            return None
        listed = named if isinstance(named, list) else [named]
        return {"number" if each == "integer" else each for each in listed}

    def at(self, step: str) -> "Known":
        types = self.types or {"array", "object"}
        if step.isdecimal() and "array" in types:
            return ANYTHING if "prefixItems" in self.part else self._of(self.part.get("items"))
        if "object" not in types:
            return NOTHING
        if step in self.names:
            return self._of(self.part.get("properties", {}).get(step, {}))
        if _ADD_KEYS & self.part.keys():
            return ANYTHING
        if (others := self.part.get("additionalProperties")) is not None:
            return self._of(others) if others else NOTHING if others is False else ANYTHING
        return NOTHING if self.is_exact and "properties" in self.part else ANYTHING

    def _of(self, part: Any) -> "Known":
        return Known(_options(part, self.root, self.is_exact))


class _Value(NamedTuple):
    """A part of the real input."""

    part: Any

    @property
    def names(self) -> list[str]:
        return list(self.part) if isinstance(self.part, dict) else []

    def at(self, step: str) -> "Known":
        found = lookup({"value": self.part}, f"value.{step}")
        return NOTHING if found is MISSING else Known.given(found)


_UNDECLARED = _Schema({}, {}, False)


class Known:
    """The options for one value. With none, the value is surely absent and this object is false."""

    def __init__(self, options: Iterable[_Schema | _Value]) -> None:
        self.options = list({id(each.part): each for each in options}.values())

    @staticmethod
    def fitting(schema: dict[str, Any], *, is_exact: bool = False) -> "Known":
        """A value of a valid schema, in which a `Known` may stand for a subschema."""
        return Known(_options(schema, schema, is_exact))

    @staticmethod
    def given(value: Any) -> "Known":
        return Known([_Value(value)])

    @staticmethod
    def any_of(choices: Iterable["Known"]) -> "Known":
        return Known(option for each in choices for option in each.options)

    def __bool__(self) -> bool:
        return bool(self.options)

    def __or__(self, other: "Known") -> "Known":
        return Known.any_of([self, other])

    def at(self, step: str) -> "Known":
        return Known.any_of(option.at(step) for option in self.options)

    @property
    def item(self) -> "Known":
        """Any one item, if this is a list."""
        match self.options:
            case [_Value(list(items))]:
                return Known(map(_Value, items)) if 0 < len(items) <= _MOST_ITEMS else ANYTHING
        return (all(isinstance(x, _Schema) for x in self.options) and self.at("0")) or ANYTHING

    @property
    def names(self) -> list[str]:
        """The keys that are declared, or really there."""
        return list(dict.fromkeys(name for option in self.options for name in option.names))

    @property
    def is_declared(self) -> bool:
        return any(option is not _UNDECLARED for option in self.options)

    @property
    def types(self) -> set[str] | None:
        """The JSON types that it can have, or None for any."""
        each = [schema.types for schema in self._schemas]
        return None if None in each else {name for types in each for name in types or ()}

    @property
    def values(self) -> list[Any] | None:
        """All the values that it can have, or None if they are not listed."""
        each = [schema.values for schema in self._schemas]
        return None if None in each else [value for values in each for value in values or ()]

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that it can be, as a number."""
        parts = [x.part for x in self._schemas if "number" in (x.types or {"number"})] or [{}]
        return (
            min(part.get("minimum", float("-inf")) for part in parts),
            max(part.get("maximum", float("inf")) for part in parts),
        )

    @property
    def _schemas(self) -> list[_Schema]:
        return [each if isinstance(each, _Schema) else _UNDECLARED for each in self.options]


ANYTHING = Known([_UNDECLARED])
NOTHING = Known([])


def record(keys: Mapping[str, Any], others: Known | bool = False) -> Known:
    """An object with these keys, each a schema or a `Known`."""
    return Known.fitting({"properties": dict(keys), "additionalProperties": others or False})


def list_of(item: Any) -> Known:
    return Known.fitting({"type": "array", "items": item})


def is_typo(word: str, meant: Iterable[str]) -> bool:
    """Whether a word is one letter off another, or the same but for case, `_` and `-`."""
    spellings, unnumbered = _less_a_letter(word), word.rstrip("0123456789")
    others = (each for each in meant if each.rstrip("0123456789") != unnumbered)
    return any(not spellings.isdisjoint(_less_a_letter(each)) for each in others)


def _less_a_letter(word: str) -> set[str]:
    """Return a word, and each way to drop a letter from it unless it is very short or long."""
    word = re.sub("[_-]", "", word.lower())
    places = range(len(word)) if 4 <= len(word) <= 64 else ()
    return {word, *(word[:index] + word[index + 1 :] for index in places)}


def _options(part: Any, root: dict[str, Any], is_exact: bool) -> Iterator[_Schema | _Value]:
    """Follow references and joins. `allOf` is read like `anyOf`, which refuses nothing valid."""
    pending, seen = [part], set()
    for each in pending:
        if isinstance(each, Known):
            yield from each.options
        elif not isinstance(each, dict):
            yield _UNDECLARED
        elif id(each) not in seen:
            seen.add(id(each))
            members = [member for join in _JOINS for member in each.get(join, ())]
            members += [_target(each["$ref"], root)] if "$ref" in each else []
            pending += members
            if not members or {"properties", "required", "items"} & each.keys():
                yield _Schema(each, root, is_exact and not members)


def _target(reference: str, root: dict[str, Any]) -> Any:
    match reference.split("/"):
        case ["#"]:
            return root
        case ["#", "definitions" | "$defs" as table, name]:
            return root.get(table, {}).get(name)
    return None
