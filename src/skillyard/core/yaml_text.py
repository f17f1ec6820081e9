"""Parses YAML within the limits. A scalar stays text unless the caller gives it a type.

Values are built from the parser's events, not by PyYAML's composer, which recurses without a
bound and lets aliases multiply.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import yaml

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.json_text import measure
from skillyard.core.limits import Limits

Lines: TypeAlias = dict[str | int, tuple[int, "Lines"]]
"""For each key or index of a collection: its line, and the lines of what it holds."""

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def load_yaml(
    text: str, limits: Limits, unquoted: Callable[[str], Any] = str, lines: Lines | None = None
) -> Any:
    """Return strings, lists and dicts, or None if it is empty. Raises `yaml_invalid` or `limit`.

    `unquoted` converts each value that has no quotes or tag. It may refuse a value or a key, with a
    `SkillyardError` whose message is a clause. `lines` is filled in, with the document as item 0.
    """
    if len(text) > limits.parse_bytes:
        raise limits.exceeded("parse_bytes", "The YAML")
    try:
        value = _Builder(text, limits, unquoted).document(lines)
    except yaml.MarkedYAMLError as error:
        raise _invalid(error.problem_mark, str(error.problem)) from None
    except (yaml.YAMLError, UnicodeError):
        raise _invalid(None, "it holds a control character") from None
    measure(value, limits, "The YAML")  # with its aliases expanded
    return value


class _Builder:
    def __init__(self, text: str, limits: Limits, unquoted: Callable[[str], Any]) -> None:
        self._events: Iterator[Any] = iter(yaml.parse(text, _LOADER))
        self._limits = limits
        self._unquoted = unquoted
        self._values = 0
        self._anchors: dict[str, Any] = {}

    def document(self, lines: Lines | None) -> Any:
        next(self._events)  # the stream's start
        if isinstance(next(self._events), yaml.StreamEndEvent):
            return None
        event = next(self._events)
        value = self._value(event, 1, _note(lines, 0, event))
        next(self._events)  # the document's end
        if not isinstance(after := next(self._events), yaml.StreamEndEvent):
            raise _invalid(after.start_mark, "a second document starts")
        return value

    def _value(self, event: Any, depth: int, lines: Lines | None, is_key: bool = False) -> Any:
        if depth > self._limits.parse_depth:
            raise self._limits.exceeded("parse_depth", "The YAML's nesting")
        self._count(1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _invalid(event.start_mark, f"*{event.anchor} refers to nothing")
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _invalid(event.start_mark, f"the tag {event.tag} is not allowed")
        if isinstance(event, yaml.ScalarEvent):
            try:
                typed = self._unquoted(event.value) if _is_bare(event) else event.value
            except SkillyardError as error:
                raise _invalid(event.start_mark, error.message, error.fix) from None
            value = event.value if is_key else typed
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [
                self._value(item, depth + 1, _note(lines, index, item))
                for index, item in enumerate(self._children())
            ]
        else:
            value = self._mapping(depth, lines)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int, lines: Lines | None) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merge = None
        for event in self._children():
            key = self._value(event, depth + 1, None, is_key=True)
            if not isinstance(key, str):
                raise _invalid(event.start_mark, "a key is not text")
            if key in mapping:
                raise _invalid(event.start_mark, f"the key '{key}' is there twice")
            mapping[key] = self._value(next(self._events), depth + 1, _note(lines, key, event))
            merge = event if key == "<<" and _is_bare(event) else merge
        return self._merged(mapping.pop("<<"), merge) | mapping if merge else mapping

    def _merged(self, given: Any, key: Any) -> dict[str, Any]:
        """Join the mappings that `<<` names. The first that has a key gives its value."""
        merged: dict[str, Any] = {}
        for each in reversed(given) if isinstance(given, list) else [given]:
            if not isinstance(each, dict):
                raise _invalid(key.start_mark, "<< takes a mapping, or a list of them")
            self._count(len(each))
            merged |= each
        return merged

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > self._limits.parse_values:
            raise self._limits.exceeded("parse_values", "The YAML's number of values")

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event


def _is_bare(event: Any) -> bool:
    return isinstance(event, yaml.ScalarEvent) and not (event.style or event.tag)


def _note(lines: Lines | None, key: str | int, event: Any) -> Lines | None:
    """Record the line of a member, if lines are wanted. Return the table for its own members."""
    return None if lines is None else lines.setdefault(key, (event.start_mark.line + 1, {}))[1]


def _invalid(mark: Any, problem: str, fix: str = "Correct it.") -> SkillyardError:
    where = f" on line {mark.line + 1}" if mark else ""
    return bad_input("yaml_invalid", f"Invalid YAML{where}: {problem}.", fix)
