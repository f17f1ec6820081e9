"""Makes up the values of a dry run: each fits a JSON Schema, or answers a judge's question."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from skillyard.core.bounded import abounded
from skillyard.core.errors import SkillyardError
from skillyard.core.judgement import Answer, Judgement, Question
from skillyard.core.limits import Limits
from skillyard.workflows import document as d
from skillyard.workflows.blanks import referred
from skillyard.workflows.context import Frame
from skillyard.workflows.schemas import misfit
from skillyard.workflows.state import State

MOST_VALUES, MOST_CHARACTERS = 10_000, 1_000_000
_FORMATS = {
    "date": "2001-02-03",
    "date-time": "2001-02-03T04:05:06Z",
    "time": "04:05:06Z",
    "email": "name@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_TYPE_OF_KEYWORD = {"properties": "object", "required": "object", "items": "array"}


class CannotMakeUp(Exception):
    """No value was found for a schema. It is no `SkillyardError`, so no map collects it."""


class _EndlessError(ValueError):
    """A `$ref` leads back to itself."""


async def value_for(schema: dict[str, Any], limits: Limits, what: str) -> Any:
    """Return a value that fits `schema`, or raise `CannotMakeUp`. `what` starts its message."""
    try:
        value, why_not = await abounded(limits, "Making it up", _checked_value, schema)
    except SkillyardError as error:
        value, why_not = None, error.message.rstrip(".")
    if why_not:
        raise CannotMakeUp(f"{what} cannot be made up: {why_not}.")
    return value


async def result_of(call: d.Call, state: State, frame: Frame) -> Any:
    """Fill in a call's placeholders, since one may be missing, and make up its result."""
    frame.fill([call.args, call.env, call.input, call.produces], state)
    if call.out is None:
        return {"code": 0, "stdout": "{}", "stderr": ""}
    what = f"The result of {frame.path}"
    return await value_for(frame.schemas[call.out], frame.context.limits, what)


def judgement_of(questions: Sequence[Question]) -> Judgement:
    """Answer with certainty: yes, the first option of a choice, or the top level of a score."""
    answers = {}
    for question in questions:
        given = list(question.options)[-1 if question.kind == "score" else 0]
        answers[question.id] = Answer(dict.fromkeys(question.options, 0.0) | {given: 1.0}, "host")
    return Judgement(answers)


def _checked_value(schema: dict[str, Any]) -> tuple[Any, str]:
    try:
        value = _Maker(schema).make(schema, ())
    except (ValueError, OverflowError) as error:
        return None, str(error)
    why = misfit(schema, value)
    return value, why and f"a plain value does not fit ({why}), so give the schema `examples`"


class _Maker:
    """Builds the plainest value that has every property, and an item in every list."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._root, self._values, self._characters = root, 0, 0

    def make(self, schema: Any, references: tuple[str, ...]) -> Any:
        """Return a value, or raise `ValueError`. `references` are those followed to get here."""
        self._spend(values=1)
        schema, references = self._flattened(schema, references)
        given = [schema["const"]] if "const" in schema else schema.get("examples")
        if given := given or schema.get("enum"):
            self._spend(characters=len(msgspec.json.encode(given[0])))
            return given[0]
        if (union := "anyOf" if "anyOf" in schema else "oneOf") in schema:
            shared = {key: part for key, part in schema.items() if key != union}
            for option in sorted(schema[union], key=lambda each: each == {"type": "null"}):
                with suppress(_EndlessError):
                    return self.make({"allOf": [shared, option]}, references)
            raise _EndlessError("its schema contains itself")
        match _type_of(schema):
            case "object":
                return self._object(schema, references)
            case "array":
                return self._array(schema, references)
            case "integer" | "number" as kind:
                return _number(schema, is_whole=kind == "integer")
            case "string":
                return self._text(schema)
            case kind:
                return True if kind == "boolean" else None

    def _flattened(
        self, schema: Any, references: tuple[str, ...]
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        """Merge a schema's `$ref` and `allOf` into it."""
        schema = dict(schema) if isinstance(schema, dict) else {}
        parts = list(schema.pop("allOf", ()))
        if reference := schema.pop("$ref", None):
            if reference in references:
                raise _EndlessError("its schema contains itself")
            references += (reference,)
            parts.append(referred({"$ref": reference}, self._root))
        for each in parts:
            part, references = self._flattened(each, references)
            both = {
                "properties": part.get("properties", {}) | schema.get("properties", {}),
                "required": [*part.get("required", ()), *schema.get("required", ())],
            }
            schema = part | schema | {key: merged for key, merged in both.items() if merged}
        return schema, references

    def _object(self, schema: dict[str, Any], references: tuple[str, ...]) -> dict[str, Any]:
        made, required = {}, schema.get("required", ())
        others = dict.fromkeys(required, schema.get("additionalProperties"))
        for name, part in (others | schema.get("properties", {})).items():
            with suppress(*[] if name in required else [_EndlessError]):
                made[name] = self.make(part, references)
        return made

    def _array(self, schema: dict[str, Any], references: tuple[str, ...]) -> list[Any]:
        first, least = schema.get("prefixItems", []), int(schema.get("minItems", 0))
        made: list[Any] = []
        for index in range(int(min(max(1, least, len(first)), schema.get("maxItems", math.inf)))):
            part = first[index] if index < len(first) else schema.get("items")
            with suppress(*[] if index < least else [_EndlessError]):
                made.append(self.make(part, references))
        return made

    def _text(self, schema: dict[str, Any]) -> str:
        if "pattern" in schema:
            raise ValueError("its schema has a `pattern`, so give that part `examples`")
        length = int(min(max(1, schema.get("minLength", 1)), schema.get("maxLength", math.inf)))
        self._spend(characters=length)
        return _FORMATS.get(schema.get("format", "")) or "x" * length

    def _spend(self, values: int = 0, characters: int = 0) -> None:
        self._values += values
        self._characters += characters
        if self._values > MOST_VALUES or self._characters > MOST_CHARACTERS:
            most = f"{MOST_VALUES:,} values or {MOST_CHARACTERS:,} characters"
            raise ValueError(f"its schema asks for more than {most}")


def _type_of(schema: dict[str, Any]) -> str:
    """Return the first type that is not null, or else the one that the keywords suggest."""
    implied = [kind for keyword, kind in _TYPE_OF_KEYWORD.items() if keyword in schema]
    named = schema.get("type") or implied or "string"
    return named if isinstance(named, str) else min(named, key=lambda kind: kind == "null")


def _number(schema: dict[str, Any], *, is_whole: bool) -> float:
    """Return the whole number, or the multiple, that is nearest to 1 within the bounds."""
    least, most = schema.get("minimum", -math.inf), schema.get("maximum", math.inf)
    above, below = (
        schema.get("exclusiveMinimum", -math.inf),
        schema.get("exclusiveMaximum", math.inf),
    )
    low, high, step = max(least, above), min(most, below), schema.get("multipleOf", 1)
    near = min(max(1, low), high) // step * step
    fitting = [
        each
        for each in (near, near + step, near - step, *([] if is_whole else [low / 2 + high / 2]))
        if least <= each <= most and above < each < below
    ]
    number: float = fitting[0] if fitting else near
    return int(number) if number % 1 == 0 else number
