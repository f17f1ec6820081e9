"""The `submit` tool, by which a model ends a turn with a result that must fit a schema."""

import os
from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

from skillyard.core.bounded import abounded, bounded
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import MessageAdded, facts_of
from skillyard.core.json_text import copy_json
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolCall, ToolResult, ToolSpec, UserMessage
from skillyard.core.text import shorten
from skillyard.storage.journal import Journal
from skillyard.tools.function import convert, object_schema
from skillyard.tools.tool import READ_ONLY, CallContext, Output

SUBMIT = "submit"
_SHARED = ("$defs", "definitions")
_MOST_REMINDERS = 2

Review = Callable[[Any], Awaitable[str | None]]
"""Gives an objection to a value that fits its schema, or None to accept it."""


def _unchanged(value: Any) -> Any:
    return value


class Submit:
    """The tool. It checks a value against `schema`, and then against the host's `output_type`.

    `prepared` transforms the value first. It must pickle, since the check runs in a child process.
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

    def argument_error(self, arguments: dict[str, Any]) -> str:
        return ""

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        return False

    async def run(self, arguments: dict[str, Any], context: CallContext) -> Output:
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


class Submissions:
    """Decides, round by round, whether a turn that must submit a value is done."""

    def __init__(
        self,
        submit: Submit,
        journal: Journal,
        review: Review | None = None,
        most_rejections: int | None = None,
    ) -> None:
        self.value: Any = None
        self._submit, self._journal, self._review = submit, journal, review
        self._most_rejections = most_rejections
        self._rejections = self._reminders = 0

    async def accepts(self, round_: int, steps: Iterable[tuple[ToolCall, ToolResult]]) -> bool:
        for call, result in steps:
            if call.name != SUBMIT:
                continue
            if result.is_error:
                self._rejections += 1
                if self._rejections == self._most_rejections:
                    raise _gave_up()
                continue
            self.value = self._submit.prepared(msgspec.json.decode(call.arguments)["value"])
            objection = await self._review(self.value) if self._review else None
            if objection:
                await say_after(round_, objection, self._journal)
            return objection is None
        return False

    async def remind(self, round_: int) -> None:
        self._reminders += 1
        if self._reminders > _MOST_REMINDERS:
            raise _gave_up()
        await say_after(round_, f"Give the result by calling {SUBMIT}.", self._journal)


async def say_after(round_: int, text: str, journal: Journal) -> None:
    """Add a message to the conversation, only once however often the run is resumed."""
    own = (event for event in journal.events if event.step == journal.step)
    if all(each.after_round != round_ for each in facts_of(own, MessageAdded)):
        await journal.append(MessageAdded(UserMessage(text), round_))


def _gave_up() -> SkillyardError:
    message = "The model did not submit a value that fits the schema."
    return SkillyardError("output_invalid", message, "Try a simpler schema or a stronger model.")


def schema_of(output_type: Any, limits: Limits) -> dict[str, Any]:
    """Return a checked JSON Schema for a schema, a pydantic model or a type that msgspec knows."""
    try:
        given = output_type if isinstance(output_type, dict) else object_schema(output_type)
        schema: dict[str, Any] = copy_json(given, limits, "The schema")
    except (TypeError, ValueError) as error:
        raise bad_input("schema_invalid", *_refusal(error)) from None
    if refusal := bounded(limits, "Checking the schema", _try_out, schema):
        raise bad_input("schema_invalid", *refusal)
    return schema


def _try_out(schema: dict[str, Any]) -> tuple[str, str] | None:
    """Apply the schema once, so that a broken or too costly one is refused before a run."""
    try:
        _problems(schema, _unchanged, {})
    except (TypeError, ValueError) as error:
        return _refusal(error)
    return None


def _refusal(error: Exception) -> tuple[str, str]:
    """Return the message and the fix for a schema that cannot be used."""
    reason = shorten(str(getattr(error, "message", error)), 300)
    place = [str(step) for step in getattr(error, "instance_path", ())]
    if type(getattr(error, "kind", None)).__name__ == "Referencing":
        fix = "Have each $ref lead to a part of the schema itself: no remote $ref is fetched."
    elif place[-1:] == ["type"]:
        types = "object, array, string, number, integer, boolean or null"
        fix = f"Correct `{'.'.join(place)}`: a type is {types}."
    elif place:
        fix = f"Correct `{'.'.join(place)}`."
    else:
        fix = "Give a JSON Schema, the path of one, or a type that JSON can carry."
    return f"The schema cannot be used: {reason.rstrip('.')}.", fix


def as_output_type(value: Any, output_type: Any) -> Any:
    """Convert `value` to `output_type`, if that is a type. Raises `ValueError` on a mismatch."""
    if output_type is None or isinstance(output_type, dict | str | os.PathLike):
        return value
    return convert(value, output_type)


def errors_in(value: Any, schema: dict[str, Any], mask: str | None = None) -> Iterator[Any]:
    """Validate a value, or raise `ValueError` for a bad schema. Call it through `bounded`."""
    import jsonschema_rs

    # At its own limit on backtracking, the library would reject a value that fits.
    patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=1 << 62)
    made = jsonschema_rs.validator_for(schema, offline=True, mask=mask, pattern_options=patterns)
    return made.iter_errors(value)


def _problems(schema: dict[str, Any], prepared: Callable[[Any], Any], value: Any) -> list[str]:
    return [
        f"{'.'.join(map(str, ['value', *error.instance_path]))}: {shorten(error.message, 300)}"
        for error in islice(errors_in(prepared(value), schema), 10)
    ]


def _nested(part: Any) -> Any:
    """Rewrite a schema's `$ref`s for its place under `value`, with its `$defs` at the top."""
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
