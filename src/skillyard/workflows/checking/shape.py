"""Converts data to the document's types, and reports every mistake. msgspec stops at the first.

An unreadable value is replaced with a dummy of the right type, so the other checks can go on.
"""

import functools
import operator
import re
import sys
from typing import Any

from msgspec import inspect as t

from skillyard.core.errors import did_you_mean
from skillyard.core.json_text import Place
from skillyard.workflows.checking.findings import Findings, one_of
from skillyard.workflows.document import Workflow

_KINDS: dict[type[t.Type], tuple[str, tuple[type, ...]]] = {
    t.StrType: ("text", (str,)),
    t.IntType: ("a whole number", (int,)),
    t.FloatType: ("a number", (float, int)),
    t.BoolType: ("true or false", (bool,)),
    t.NoneType: ("null", (type(None),)),
    t.ListType: ("a list", (list,)),
    t.DictType: ("a mapping", (dict,)),
    t.StructType: ("a mapping", (dict,)),
}
_NUMBER = re.compile(r"-?[\d.]+")
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}

# What AgentRun has and Skillyard does not, each with what to use instead.
_JUDGED = ("judge", "pick", "sift", "route", "ask")
_ONE_JUDGE = "Remove it. The judge is the run's model (--model), or the host's own function."
_UNSUPPORTED_FIELDS = {(tag, name): _ONE_JUDGE for tag in _JUDGED for name in ("provider", "model")}
_NEVER_RETRIED = (
    "effect_not_granted", "effect_produces_missing", "effect_path_escape", "effect_code_unsafe",
    "effect_unknown_transport", "output_invalid", "state_invalid",
)  # fmt: skip
_UNSUPPORTED_VALUES = {
    ("context", "fork"): "Use `context: fresh`, and give the agent what it needs in `state`.",
    ("evidence", "required"): "Use `if_supported`, or fetch the evidence in an earlier step.",
} | {("on", x): "Use effect_timeout, effect_exit or effect_transport." for x in _NEVER_RETRIED}


def read_workflow(data: Any, found: Findings) -> Workflow:
    workflow: Workflow = _read(data, _workflow_type(), (), found)
    return workflow


@functools.cache
def _workflow_type() -> t.Type:
    return t.type_info(Workflow)


def _read(value: Any, expected: t.Type, place: Place, found: Findings) -> Any:
    options = expected.types if isinstance(expected, t.UnionType) else (expected,)
    fitting = [option for option in options if _fits(value, option)]
    match fitting:
        case []:
            _refuse(value, options, place, found)
        case [t.StructType(tag_field=str(tag_field)), *_]:
            by_tag = {str(each.tag): each for each in fitting if isinstance(each, t.StructType)}
            if isinstance(tag := value.get(tag_field), str) and tag in by_tag:
                return _struct(value, by_tag[tag], place, found)
            if isinstance(tag, str):
                found.unknown((*place, tag_field), tag_field, tag, by_tag)
            else:
                message = f"'{tag_field}' must say which kind this is."
                found.add((*place, tag_field), "missing_field", message, one_of(by_tag))
        case [t.StructType() as struct]:
            return _struct(value, struct, place, found)
        case [t.ListType(item_type=item)]:
            return [_read(each, item, (*place, index), found) for index, each in enumerate(value)]
        case [t.DictType(value_type=item)]:
            return {key: _read(each, item, (*place, key), found) for key, each in value.items()}
        case _:
            return value
    found.give_up_on(place)
    return _dummy(expected)


def _struct(value: dict[str, Any], struct: t.StructType, place: Place, found: Findings) -> Any:
    fields = {field.encode_name: field for field in struct.fields}
    absent = [name for name in fields if name not in value]
    owner = f"The {struct.tag} {struct.tag_field}" if struct.tag else _name(place)
    for key in value:
        if fix := _UNSUPPORTED_FIELDS.get((str(struct.tag), key)):
            found.add((*place, key), "unsupported_field", f"'{key}' is not supported.", fix)
        elif key not in fields and key != struct.tag_field:
            guess = did_you_mean(key, absent)
            fix = guess.strip() or "Remove it, or move it under a node's 'metadata'."
            found.add((*place, key), "unknown_field", f"{owner} has no field '{key}'.", fix)
            for meant in (name for name in absent if f"'{name}'" in guess):
                found.give_up_on((*place, meant))
    values = {}
    for name, field in fields.items():
        if name in value:
            values[field.name] = _read(value[name], field.type, (*place, name), found)
        elif field.required:
            fix = f"Add it, as {_describe(field.type)}."
            found.add((*place, name), "missing_field", f"{owner} needs '{name}'.", fix)
            found.give_up_on((*place, name))
            values[field.name] = _dummy(field.type)
    return struct.cls(**values)


def _fits(value: Any, expected: t.Type) -> bool:
    """Whether the value itself has the type and bounds. Its members are not checked."""
    match expected:
        case t.AnyType():
            return True
        case t.LiteralType():
            return any(type(value) is type(each) and value == each for each in expected.values)
        case _ if type(value) not in _KINDS[type(expected)][1]:
            return False
        case t.StrType() | t.ListType():
            return len(value) >= (expected.min_length or 0)
        case t.IntType() | t.FloatType():
            within = (getattr(operator, name)(value, to) for name, to in _bounds(expected).items())
            return abs(value) <= sys.float_info.max and all(within)
    return True


def _refuse(value: Any, options: tuple[t.Type, ...], place: Place, found: Findings) -> None:
    key = next((step for step in reversed(place) if isinstance(step, str)), "")
    if isinstance(value, str) and (fix := _UNSUPPORTED_VALUES.get((key, value))):
        found.add(place, "unsupported_field", f"`{key}: {value}` is not supported.", fix)
        return
    described = [_describe(each) for each in options if not isinstance(each, t.NoneType)]
    wanted = " or ".join(dict.fromkeys(described)).replace("a whole number or a number", "a number")
    fix = f"Write {wanted}."
    match options[0], value:
        case t.IntType() | t.FloatType() | t.LiteralType(), str() if _NUMBER.fullmatch(value):
            fix = "Remove the quotes."
        case t.LiteralType(values=choices), str():
            fix = did_you_mean(value, map(str, choices)) + fix
        case t.StrType(), int() | float():
            fix = "Put it in quotes."
    found.add(place, "invalid_value", f"{_name(place)} must be {wanted}.", fix)


def _name(place: Place) -> str:
    match place:
        case (*_, str(key)):
            return f"'{key}'"
        case (*_, key, index):
            return f"Item {index} of '{key}'"
    return "The workflow"


def _describe(expected: t.Type) -> str:
    match expected:
        case t.UnionType():
            return _describe(expected.types[0])
        case t.LiteralType():
            return " or ".join(map(str, expected.values))
        case t.StructType(tag_field=str(tag_field)):
            return f"a {tag_field}"
        case t.StrType(min_length=1):
            return "text that is not empty"
        case t.ListType(min_length=int(length)):
            return f"a list of {length} or more"
    bounds = [f"{_BOUNDS[name]} {bound:g}" for name, bound in _bounds(expected).items()]
    return f"{_KINDS[type(expected)][0]} {' and '.join(bounds)}".strip()


def _bounds(expected: t.Type) -> dict[str, float]:
    return {name: to for name in _BOUNDS if (to := getattr(expected, name, None)) is not None}


def _dummy(expected: t.Type) -> Any:
    match expected:
        case t.UnionType():
            return None if expected.includes_none else _dummy(expected.types[0])
        case t.LiteralType():
            return expected.values[0]
        case t.StructType():
            required = [field for field in expected.fields if field.required]
            return expected.cls(**{field.name: _dummy(field.type) for field in required})
    return _KINDS[type(expected)][1][0]()
