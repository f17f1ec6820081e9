"""The `submit` tool, by which a model gives a result that must fit a schema."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from skillyard.core.bounded import abounded, bounded
from skillyard.core.errors import bad_input
from skillyard.core.json_text import copy_json
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolSpec
from skillyard.core.text import shorten
from skillyard.tools.function import convert, object_schema
from skillyard.tools.tool import READ_ONLY, Output, ToolContext

SUBMIT = "submit"
_SHARED = ("$defs", "definitions")


def schema_of(output_type: Any, limits: Limits) -> dict[str, Any]:
    """A checked JSON Schema, given one, a pydantic model, or any type that msgspec knows."""
    try:
        given = output_type if isinstance(output_type, dict) else object_schema(output_type)
        schema: dict[str, Any] = copy_json(given, limits, "The schema")
    except (TypeError, ValueError) as error:
        raise bad_input("schema_invalid", *_refusal(error)) from None
    if refusal := bounded(limits, "Checking the schema", _try_out, schema):
        raise bad_input("schema_invalid", *refusal)
    return schema


def _try_out(schema: dict[str, Any]) -> tuple[str, str] | None:
    """Apply it once, so that one that is too costly for any value is refused before a run."""
    try:
        _problems(schema, _unchanged, {})
    except (TypeError, ValueError) as error:
        return _refusal(error)
    return None


def _refusal(error: Exception) -> tuple[str, str]:
    reason = shorten(str(getattr(error, "message", error)), 300)
    return f"The schema cannot be used: {reason.rstrip('.')}.", _fix_for(error)


def _fix_for(error: Exception) -> str:
    if type(getattr(error, "kind", None)).__name__ == "Referencing":
        return "Have each $ref lead to a part of the schema itself: no remote $ref is fetched."
    place = [str(step) for step in getattr(error, "instance_path", ())]
    if place[-1:] == ["type"]:
        types = "object, array, string, number, integer, boolean or null"
        return f"Correct `{'.'.join(place)}`: a type is {types}."
    if place:
        return f"Correct `{'.'.join(place)}`."
    return "Give a JSON Schema, the path of one, or a type that JSON can carry."


def as_output_type(value: Any, output_type: Any) -> Any:
    """An instance of `output_type`, if that is a type. Raises `ValueError` if `value` is none."""
    if output_type is None or isinstance(output_type, dict | str | os.PathLike):
        return value
    return convert(value, output_type)


def _unchanged(value: Any) -> Any:
    return value


class Submit:
    """`output_type` is the host's, if it gave one: a type can check more than its schema does.

    `prepared` is applied to a value before the schema is, and must pickle.
    """

    traits = READ_ONLY

    def __init__(
        self,
        schema: dict[str, Any],
        output_type: Any,
        limits: Limits,
        prepared: Callable[[Any], Any] = _unchanged,
    ) -> None:
        self.prepared = prepared
        self._schema, self._output_type, self._limits = schema, output_type, limits
        inner = _nested(schema)
        shared = {key: inner.pop(key) for key in _SHARED if key in inner}
        value = {key: part for key, part in inner.items() if key not in ("$schema", "$id")}
        parameters = {"type": "object", "properties": {"value": value}, "required": ["value"]}
        text = "Give the result of the task. This ends it, so call it last."
        self.spec = ToolSpec(SUBMIT, text, parameters | shared)

    def fault_in(self, arguments: dict[str, Any]) -> str:
        return ""

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        return False

    async def run(self, arguments: dict[str, Any], context: ToolContext) -> Output:
        if "value" not in arguments:
            return Output('Rejected: put the result under "value".', is_error=True)
        value, what = arguments["value"], "Checking the result against its schema"
        problems = await abounded(self._limits, what, _problems, self._schema, self.prepared, value)
        try:
            if not problems:
                as_output_type(self.prepared(value), self._output_type)
                return Output("Accepted.")
        except ValueError as error:
            problems = [shorten(str(error), 1000)]
        return Output("\n".join(["Rejected. Correct this and submit again:", *problems]), True)


def errors_in(value: Any, schema: dict[str, Any], mask: str | None = None) -> Iterator[Any]:
    """Raises `ValueError` for a bad schema. It can cost anything, so call it through `bounded`."""
    import jsonschema_rs

    # At its own limit on backtracking, the library would call a value that fits a misfit.
    patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=1 << 62)
    made = jsonschema_rs.validator_for(schema, offline=True, mask=mask, pattern_options=patterns)
    return made.iter_errors(value)


def _problems(schema: dict[str, Any], prepared: Callable[[Any], Any], value: Any) -> list[str]:
    return [
        f"{'.'.join(map(str, ['value', *error.instance_path]))}: {shorten(error.message, 300)}"
        for error in islice(errors_in(prepared(value), schema), 10)
    ]


def _nested(part: Any) -> Any:
    """With its references as they must be once it stands under `value`, and its `$defs` above."""
    if isinstance(part, list):
        return [_nested(item) for item in part]
    if not isinstance(part, dict):
        return part
    copy = {key: _nested(item) for key, item in part.items()}
    if isinstance(reference := copy.get("$ref"), str):
        steps = reference.split("/")
        if steps[0] == "#" and not set(steps[1:2]) & set(_SHARED):
            copy["$ref"] = "/".join(["#", "properties", "value", *steps[1:]])
    return copy
