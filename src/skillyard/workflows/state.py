"""Reads a workflow's state: its paths and `{placeholders}`. No I/O.

A state is never changed in place. Each step makes a new one, so branches can share it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.json_text import leaves

State: TypeAlias = dict[str, Any]
Steps: TypeAlias = tuple[str, ...]
"""A path that has been split."""

MISSING: Any = object()

_PATH = r"[^\W\d][\w$-]*(?:\.[\w$-]+)*+"
_PLACEHOLDER = re.compile(rf"\{{\{{({_PATH}\??)\}}\}}|\{{({_PATH})(\?)?\}}")
_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")


def steps_of(path: str, state: Any = ()) -> list[str]:
    """Split a path. A leading `state.` is dropped, unless the state has a key of that name."""
    steps = path.split(".") if path else []
    return steps[1:] if steps[:1] == ["state"] and "state" not in state else steps


def lookup(value: Any, path: str) -> Any:
    """Return the value at a path such as `a.b.0`, or `MISSING`."""
    return value_at(value, steps_of(path, value if isinstance(value, dict) else ()))


def value_at(value: Any, steps: Iterable[str]) -> Any:
    for step in steps:
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and _INDEX.fullmatch(step) and int(step) < len(value):
            value = value[int(step)]
        else:
            return MISSING
    return value


def replaced(state: State, values: Mapping[Steps, Any]) -> State:
    """Return the state with these values. Only what holds them is copied."""
    state = dict(state)
    for steps, value in values.items():
        holder: Any = state
        for step in steps[:-1]:
            key = _key(holder, step)
            holder[key] = holder = holder[key].copy()
        holder[_key(holder, steps[-1])] = value
    return state


def _key(holder: Any, step: str) -> str | int:
    return int(step) if isinstance(holder, list) else step


def items_at(path: str, state: State) -> list[Any]:
    if isinstance(items := lookup(state, path), list):
        return items
    raise state_invalid("expected_list", f"'{path}' is not a list.", "Point itemsPath at one.")


def with_item(state: State, items: list[Any], index: int) -> State:
    return state | {"item": items[index], "item_index": index}


def has_content(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_content, value.values() if isinstance(value, dict) else value))
    return bool(value.strip()) if isinstance(value, str) else value not in (MISSING, None)


def fill(template: Any, state: State) -> Any:
    """Replace a template's placeholders. One that is a whole string keeps its value's type."""
    if isinstance(template, dict):
        return {key: fill(item, state) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, state) for item in template]
    if not isinstance(template, str):
        return template
    if (whole := _PLACEHOLDER.fullmatch(template)) and whole[2]:
        return _placeholder_value(whole, state)
    return fill_text(template, state)


def fill_text(template: Any, state: State) -> str:
    """Fill in a template that must give text. An absent `{a?}` is empty."""
    if not isinstance(template, str):
        return as_text(fill(template, state))
    return _PLACEHOLDER.sub(lambda match: as_text(_placeholder_value(match, state, "")), template)


def describe(template: str, state: State) -> str:
    """Fill in a text for a person or a judge. A missing `{a}` is shown as unset."""

    def show(match: re.Match[str]) -> str:
        is_unset = match[2] and lookup(state, match[2]) is MISSING
        if is_unset and not match[3]:
            return f"({match[2]}: unset)"
        return as_text(_placeholder_value(match, state, ""))

    return _PLACEHOLDER.sub(show, template)


def inserted_values(template: Any, state: State) -> Iterator[Any]:
    """Yield the value of each placeholder in `template`."""
    for _, text in leaves(template):
        if isinstance(text, str):
            yield from (lookup(state, x[2]) for x in _PLACEHOLDER.finditer(text) if x[2])


def paths_in(template: str) -> Iterator[str]:
    """Yield the paths of a text's placeholders, except optional ones."""
    return (match[2] for match in _PLACEHOLDER.finditer(template) if match[2] and not match[3])


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _placeholder_value(match: re.Match[str], state: State, if_absent: Any = None) -> Any:
    literal, path, optional = match.groups()
    if literal:
        return f"{{{literal}}}"
    value = lookup(state, path)
    if value is MISSING and not optional:
        fix = f"Have an earlier step write it, or write {{{path}?}} to allow that."
        raise state_invalid("missing_interpolation", f"The state has no '{path}'.", fix)
    return if_absent if value is MISSING else value


def state_invalid(reason: str, message: str, fix: str) -> SkillyardError:
    return SkillyardError("state_invalid", message, fix, reason=reason)


def without_values(message: str, value: Any) -> str:
    """Remove the state's strings from an error message. Short ones stay: they may be its words."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            message = without_values(message, each)
    elif isinstance(value, str) and 6 <= len(value) <= len(message):
        for spelling in (value, repr(value)[1:-1], " ".join(value.split()) or value):
            message = message.replace(spelling, "…")
    return message
