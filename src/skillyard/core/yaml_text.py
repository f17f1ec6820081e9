"""YAML without surprises: a scalar stays text unless the caller types it, and size is bounded.

Values are built from the parser's events, not by PyYAML's composer, which recurses without a
bound and lets aliases multiply.
"""

from collections.abc import Callable, Iterator
from typing import Any

import yaml

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.json_text import measure
from skillyard.core.limits import Limits

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def load_yaml(text: str, limits: Limits, unquoted: Callable[[str], Any] = str) -> Any:
    """Strings, lists and dicts; None for an empty document. Raises `yaml_invalid` or `limit`.

    `unquoted` may give a type to a value written with no quotes or tag. It never sees a key.
    It may refuse the value with a `SkillyardError`, whose message is a clause.
    """
    if len(text) > limits.parse_bytes:
        raise limits.exceeded("parse_bytes", "The YAML")
    try:
        value = _Builder(yaml_events(text), limits, unquoted).document()
    except yaml.MarkedYAMLError as error:
        raise _invalid(error.problem_mark, str(error.problem)) from None
    except (yaml.YAMLError, UnicodeError):
        raise _invalid(None, "it holds a control character") from None
    measure(value, limits, "The YAML")  # with its aliases expanded
    return value


def yaml_events(text: str) -> Iterator[Any]:
    return iter(yaml.parse(text, _LOADER))


def _invalid(mark: Any, problem: str, fix: str = "Correct it.") -> SkillyardError:
    where = f" on line {mark.line + 1}" if mark else ""
    return bad_input("yaml_invalid", f"Invalid YAML{where}: {problem}.", fix)


class _Builder:
    def __init__(
        self, events: Iterator[Any], limits: Limits, unquoted: Callable[[str], Any]
    ) -> None:
        self._events = events
        self._limits = limits
        self._unquoted = unquoted
        self._values = 0
        self._anchors: dict[str, Any] = {}

    def document(self) -> Any:
        next(self._events)  # the stream's start
        if isinstance(next(self._events), yaml.StreamEndEvent):
            return None
        value = self._value(next(self._events), depth=1)
        next(self._events)  # the document's end
        if not isinstance(after := next(self._events), yaml.StreamEndEvent):
            raise _invalid(after.start_mark, "a second document starts")
        return value

    def _value(self, event: Any, depth: int, is_key: bool = False) -> Any:
        if depth > self._limits.parse_depth:
            raise self._limits.exceeded("parse_depth", "The YAML's nesting")
        self._values += 1
        if self._values > self._limits.parse_values:
            raise self._limits.exceeded("parse_values", "The YAML's number of values")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _invalid(event.start_mark, f"*{event.anchor} refers to nothing")
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _invalid(event.start_mark, f"the tag {event.tag} is not allowed")
        if isinstance(event, yaml.ScalarEvent):
            is_text = is_key or event.style or event.tag
            try:
                value = event.value if is_text else self._unquoted(event.value)
            except SkillyardError as error:
                raise _invalid(event.start_mark, error.message, error.fix) from None
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._children():
            key = self._value(event, depth + 1, is_key=True)
            if not isinstance(key, str):
                raise _invalid(event.start_mark, "a key is not text")
            if key in mapping:
                raise _invalid(event.start_mark, f"the key '{key}' is there twice")
            mapping[key] = self._value(next(self._events), depth + 1)
        return mapping

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event
