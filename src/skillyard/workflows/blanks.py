"""Reads the ways in which an agent says that it has no value for a field. No I/O."""

import re
from typing import Any, TypeAlias

_Schema: TypeAlias = dict[str, Any]

_NULL_WORDS = ("null", "none", "n/a")
_BLANK = re.compile(
    r"-?|none|null|nil|n/?a|unknown|not\s+(stated|found|available|applicable|published)"
)


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_BLANK.fullmatch(value.strip().lower()))
    return value is None or value is False or value == []


def with_nulls(value: Any, schema: _Schema) -> Any:
    """Turn each word for null in `value` into null, where the schema names null as a choice."""

    def convert(value: Any, candidates: list[Any]) -> Any:
        if isinstance(value, str) and (word := value.strip().lower()) in _NULL_WORDS:
            is_null = candidates and all(_means_null(word, _forms([x], schema)) for x in candidates)
            return None if is_null else value
        if not isinstance(value, dict | list):
            return value
        forms = _forms(candidates, schema)
        if isinstance(value, list):
            return [convert(item, _members(forms, index)) for index, item in enumerate(value)]
        return {key: convert(item, _members(forms, key)) for key, item in value.items()}

    return convert(value, [schema])


def _forms(schemas: list[Any], root: _Schema) -> list[_Schema]:
    """Return the schemas, and all that they lead to by a reference or a combination."""
    forms: dict[int, _Schema] = {}
    pending = list(schemas)
    for each in pending:
        if isinstance(each, dict) and id(each) not in forms:
            forms[id(each)] = each
            pending += [part for key in ("anyOf", "oneOf", "allOf") for part in each.get(key, ())]
            pending.append(referred(each, root))
    return list(forms.values())


def referred(schema: _Schema, root: _Schema) -> Any:
    """Return what the schema's local `$ref` points at, or None."""
    start, *steps = str(schema.get("$ref")).split("/")
    target: Any = root if start == "#" else None
    for step in steps:
        target = target.get(step) if isinstance(target, dict) else None
    return target


def _members(forms: list[_Schema], key: str | int) -> list[Any]:
    """Return the schemas that `forms` give to one item of a list, or one key of an object."""

    def member(form: _Schema) -> Any:
        if isinstance(key, str):
            return form.get("properties", {}).get(key, form.get("additionalProperties"))
        first = form.get("prefixItems", ())
        return first[key] if key < len(first) else form.get("items")

    return [each for each in map(member, forms) if isinstance(each, dict)]


def _means_null(word: str, forms: list[_Schema]) -> bool:
    options = [each for form in forms for each in _options(form)]
    return None in options and word not in (x.lower() for x in options if isinstance(x, str))


def _options(form: _Schema) -> list[Any]:
    """Return the values that a schema names. The type `null` names one."""
    if "const" in form:
        return [form["const"]]
    return list(form.get("enum", [None] if "null" in form.get("type", ()) else []))
