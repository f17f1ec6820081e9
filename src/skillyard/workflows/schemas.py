"""A workflow's JSON Schemas: making one stand alone, and holding a value to it. No I/O."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any, Literal

import msgspec

from skillyard.core.errors import SkillyardError

_REFERENCE = re.compile(r'"\$ref":"#/definitions/([^"/]+)')
_DECLARES_ELSEWHERE = {"$ref", "patternProperties", "allOf", "anyOf", "oneOf", "if"}


class Schemas:
    def __init__(self, by_id: Mapping[str, dict[str, Any]]) -> None:
        self._by_id = by_id
        self._validators: dict[str, Any] = {}

    def __getitem__(self, schema_id: str) -> dict[str, Any]:
        """With the others that it refers to, and no more, as its `definitions`."""
        schema = self._by_id[schema_id]
        reached: dict[str, Any] = {}
        pending = [schema]
        for each in pending:
            for name in _REFERENCE.findall(msgspec.json.encode(each).decode()):
                if name in self._by_id and name not in reached:
                    reached[name] = self._by_id[name]
                    pending.append(reached[name])
        definitions = reached | schema.get("definitions", {})
        return schema | {"definitions": definitions} if definitions else schema

    def validator(self, schema_id: str) -> Any:
        """Raises `ValueError` for a bad schema. Its messages hold no part of a value."""
        import jsonschema_rs

        if schema_id not in self._validators:
            made = jsonschema_rs.validator_for(self[schema_id], offline=True, mask="the value")
            self._validators[schema_id] = made
        return self._validators[schema_id]

    def misfit(self, schema_id: str, value: Any) -> str:
        """Why `value` does not fit, or nothing if it does."""
        errors = islice(self.validator(schema_id).iter_errors(value), 5)
        return "; ".join(
            f"{'.'.join(map(str, error.instance_path)) or 'at the top'}: {error.message}"
            for error in errors
        )

    def require(
        self, schema_id: str, value: Any, what: Literal["input", "output"], **details: Any
    ) -> None:
        if misfit := self.misfit(schema_id, value):
            message = f"The {what} does not fit the schema {schema_id}: {misfit}."
            fix = f"Correct the {what}, or the schema."
            raise SkillyardError(f"{what}_invalid", message, fix, bad_input=True, **details)


def declared(value: Any, schema: dict[str, Any], root: dict[str, Any] | None = None) -> Any:
    """`value` without the keys that a schema with `properties` does not name, at any depth."""
    root = root or schema
    schema = _resolved(schema, root)
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        return [declared(item, schema["items"], root) for item in value]
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    is_open = schema.get("additionalProperties") or _DECLARES_ELSEWHERE & schema.keys()
    return {
        key: declared(item, part, root) if isinstance(part, dict) else item
        for key, item in value.items()
        if (part := schema["properties"].get(key)) is not None
        or is_open
        or key in schema.get("required", ())
    }


def _resolved(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    """What a reference, or a choice of one schema or null, stands for. If in doubt, anything."""
    seen: set[int] = set()
    while isinstance(schema, dict) and id(schema) not in seen:
        seen.add(id(schema))
        others = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
        if "properties" in schema:
            return schema
        if str(schema.get("$ref")).partition("/")[0] == "#":
            steps, schema = schema["$ref"].split("/")[1:], root
            for step in steps:
                schema = schema.get(step) if isinstance(schema, dict) else None
        elif len(others) == 1:
            schema = others[0]
        else:
            return schema
    return {}
