"""Reading a workflow's state: paths and `{placeholders}`. No I/O.

A state is never changed in place. A step makes a new one, so a branch's copy costs nothing.
"""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.json_text import leaves

State: TypeAlias = dict[str, Any]

MISSING: Any = object()

_PATH = r"[^\W\d][\w$-]*(?:\.[\w$-]+)*+"
_PLACEHOLDER = re.compile(rf"\{{\{{({_PATH}\??)\}}\}}|\{{({_PATH})(\?)?\}}")
_INDEX = re.compile(r"\d{1,9}")


def invalid(reason: str, message: str, fix: str) -> SkillyardError:
    return SkillyardError("state_invalid", message, fix, reason=reason)


def steps_of(path: str, state: Any = ()) -> list[str]:
    """`state.` in front means the state itself, unless that has a key of that name."""
    steps = path.split(".") if path else []
    return steps[1:] if steps[:1] == ["state"] and "state" not in state else steps


def lookup(value: Any, path: str) -> Any:
    """What is at `a.b.0`, or `MISSING`."""
    for step in steps_of(path, value if isinstance(value, dict) else ()):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and _INDEX.fullmatch(step) and int(step) < len(value):
            value = value[int(step)]
        else:
            return MISSING
    return value


def fill(template: Any, state: State) -> Any:
    """At any depth. A placeholder that is a whole string keeps its value's type."""
    if isinstance(template, dict):
        return {key: fill(item, state) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, state) for item in template]
    if not isinstance(template, str):
        return template
    if (whole := _PLACEHOLDER.fullmatch(template)) and whole[2]:
        return _value(whole, state)
    return _PLACEHOLDER.sub(lambda match: as_text(_value(match, state)), template)


def describe(template: str, state: State) -> str:
    """For people and judges to read, so what is missing is shown and does not fail."""

    def show(match: re.Match[str]) -> str:
        is_unset = match[2] and lookup(state, match[2]) is MISSING
        return f"({match[2]}: unset)" if is_unset else as_text(_value(match, state))

    return _PLACEHOLDER.sub(show, template)


def inserted(template: Any, state: State) -> Iterator[Any]:
    """Yield the value of each placeholder, at any depth."""
    for _, text in leaves(template):
        if isinstance(text, str):
            yield from (lookup(state, x[2]) for x in _PLACEHOLDER.finditer(text) if x[2])


def paths_in(template: str) -> Iterator[str]:
    """Those that must be there for `fill`."""
    return (match[2] for match in _PLACEHOLDER.finditer(template) if match[2] and not match[3])


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def without_values(message: str, value: Any) -> str:
    """`message`, less any text of `value` that it quotes whole. Shorter ones would match words."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            message = without_values(message, each)
    elif isinstance(value, str) and 6 <= len(value) <= len(message):
        for spelling in (value, repr(value)[1:-1], " ".join(value.split()) or value):
            message = message.replace(spelling, "…")
    return message


def require(path: str, state: State) -> None:
    if not holds_something(lookup(state, path)):
        message = f"'{path}' is required, and holds nothing."
        raise invalid("required_nonempty", message, "Have an earlier step fill it.")


def items_at(path: str, state: State) -> list[Any]:
    if isinstance(items := lookup(state, path), list):
        return items
    raise invalid("expected_list", f"'{path}' is not a list.", "Point itemsPath at one.")


def holds_something(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(holds_something, value.values() if isinstance(value, dict) else value))
    return bool(value.strip()) if isinstance(value, str) else value not in (MISSING, None)


def _value(match: re.Match[str], state: State) -> Any:
    literal, path, optional = match.groups()
    if literal:
        return f"{{{literal}}}"
    value = lookup(state, path)
    if value is MISSING and not optional:
        fix = f"Have an earlier step write it, or write {{{path}?}} to allow that."
        raise invalid("missing_interpolation", f"The state has no '{path}'.", fix)
    return None if value is MISSING else value
