"""Validates values against a workflow's JSON Schemas, and drops the keys that they do not name."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

import msgspec

from skillyard.core.bounded import abounded, bounded
from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.text import shorten
from skillyard.tools.submit import errors_in
from skillyard.workflows.blanks import referred, with_nulls

_REFERENCE = re.compile(r'"\$ref":"#/definitions/([^"/]+)')
_MAY_ADD_KEYS = {"$ref", "patternProperties", "allOf", "anyOf", "oneOf", "if"}


class Schemas:
    def __init__(self, by_id: Mapping[str, dict[str, Any]], limits: Limits) -> None:
        self._by_id, self._limits = by_id, limits
        self._standalone: dict[str, dict[str, Any]] = {}

    def __getitem__(self, schema_id: str) -> dict[str, Any]:
        """Return a self-contained schema, with those that it refers to as its `definitions`."""
        if schema_id in self._standalone:
            return self._standalone[schema_id]
        schema = self._by_id[schema_id]
        reached: dict[str, Any] = {}
        pending = [schema]
        for each in pending:
            for name in _REFERENCE.findall(msgspec.json.encode(each).decode()):
                if name in self._by_id and name not in reached:
                    reached[name] = self._by_id[name]
                    pending.append(reached[name])
        definitions = reached | schema.get("definitions", {})
        self._standalone[schema_id] = (
            schema | {"definitions": definitions} if definitions else schema
        )
        return self._standalone[schema_id]

    def misfit(self, schema_id: str, value: Any) -> str:
        """Say why `value` does not fit, or return "" if it does. This blocks."""
        return bounded(self._limits, _applying(schema_id), misfit, self[schema_id], value)

    async def amisfit(self, schema_id: str, value: Any) -> str:
        return await abounded(self._limits, _applying(schema_id), misfit, self[schema_id], value)


def misfit(schema: dict[str, Any], value: Any) -> str:
    """Say why `value` does not fit, without quoting it. Call this through `bounded`."""
    reasons = (
        f"{'.'.join(map(str, error.instance_path)) or 'at the top'}: {error.message}"
        for error in islice(errors_in(value, schema, mask="the value"), 5)
    )
    return "; ".join(shorten(reason, 500) for reason in reasons)


def does_not_fit(schema_id: str, why: str, what: str, **details: Any) -> SkillyardError:
    message = f"The {what} does not fit the schema {schema_id}: {why}."
    fix = f"Correct the {what}, or the schema."
    return SkillyardError(f"{what}_invalid", message, fix, bad_input=True, **details)


def _applying(schema_id: str) -> str:
    return f"Applying the schema {schema_id}"


def as_submitted(value: Any, schema: dict[str, Any]) -> Any:
    """Return what an agent's submission counts as, before it is checked."""
    return with_nulls(declared(value, schema), schema)


def declared(value: Any, schema: dict[str, Any], root: dict[str, Any] | None = None) -> Any:
    """Return `value` without the keys that its schema does not name, at any depth."""
    root = root or schema
    schema = _resolved(schema, root)
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        return [declared(item, schema["items"], root) for item in value]
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    is_open = schema.get("additionalProperties") or _MAY_ADD_KEYS & schema.keys()
    return {
        key: declared(item, part, root) if isinstance(part, dict) else item
        for key, item in value.items()
        if (part := schema["properties"].get(key)) is not None
        or is_open
        or key in schema.get("required", ())
    }


def _resolved(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    """Follow local references and "this or null". If that fails, return the empty schema."""
    seen: set[int] = set()
    while isinstance(schema, dict) and id(schema) not in seen:
        seen.add(id(schema))
        others = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
        if "properties" in schema:
            return schema
        if str(schema.get("$ref")).partition("/")[0] == "#":
            schema = referred(schema, root)
        elif len(others) == 1:
            schema = others[0]
        else:
            return schema
    return {}
