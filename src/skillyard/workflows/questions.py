"""Makes questions for a judge from a flat JSON Schema, and values from its answers. No I/O."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.judgement import Answer, Question

MAX_OPTIONS = 240
MIN_LEVELS, MAX_LEVELS = 2, 10
_KINDS = "a boolean, a string enum, or an integer with a list of criteria"
_DECIMALS = 10  # So that a threshold of 0.8 is met by 0.7999999999999999.


def questions_of(schema: dict[str, Any]) -> list[Question]:
    """Make a question of each property. A `$ref` may point into the schema's `definitions`."""
    definitions = schema.get("definitions") or {}
    root = _follow_ref(schema, definitions) or {}
    properties = root.get("properties")
    if not properties or not isinstance(properties, dict) or _types(root) not in ([], ["object"]):
        raise bad_input(
            "workflow_invalid",
            "A judge's schema must be an object with at least one property.",
            f"Give it a property for each question: {_KINDS}.",
        )
    return [_question(name, _follow_ref(part, definitions)) for name, part in properties.items()]


def _question(name: str, schema: dict[str, Any] | None) -> Question:
    if schema is None:
        raise _invalid(name, "leads to no schema", f"Make it {_KINDS}, or a $ref to one.")
    text = _text(schema.get("description"))
    if not text:
        raise _invalid(name, "has no description", "Write the question as its description.")
    match _types(schema), "enum" in schema:
        case ["boolean"], False:
            return Question(name, "boolean", text, _criteria(name, schema, ["true", "false"]))
        case [] | ["string"], True:
            return Question(name, "choice", text, _criteria(name, schema, _options(name, schema)))
        case ["integer"], False:
            return Question(name, "score", text, _levels(name, schema))
    fix = f"Make it {_KINDS}. For text or lists, use a decide node."
    raise _invalid(name, "is not a question that a judge can answer", fix)


def _options(name: str, schema: dict[str, Any]) -> list[str]:
    options = schema["enum"]
    if not isinstance(options, list) or not all(isinstance(option, str) for option in options):
        raise _invalid(name, "has an enum that is not a list of strings", "Quote each option.")
    if not 1 <= len(options) <= MAX_OPTIONS:
        raise _invalid(name, f"has {len(options)} options", f"Give it 1 to {MAX_OPTIONS}.")
    return options


def _criteria(name: str, schema: dict[str, Any], options: list[str]) -> dict[str, str]:
    criteria = schema.get("criteria") or {}
    if not isinstance(criteria, dict):
        fix = f"Say what each option means, as in criteria: {{'{options[0]}': ...}}."
        raise _invalid(name, "has criteria that are not an object", fix)
    for key in criteria:
        if key not in options:
            fix = f"Key its criteria by its options, such as '{options[0]}'."
            raise _invalid(name, f"has criteria for '{key}', which is not an option", fix)
    return {option: _text(criteria.get(option)) for option in options}


def _levels(name: str, schema: dict[str, Any]) -> dict[str, str]:
    criteria = schema.get("criteria")
    levels = [_text(level) for level in criteria] if isinstance(criteria, list) else []
    if not all(levels) or not MIN_LEVELS <= len(levels) <= MAX_LEVELS:
        fix = f"Give it criteria: a list of {MIN_LEVELS} to {MAX_LEVELS} texts, the lowest first."
        raise _invalid(name, "is a score without a usable list of levels", fix)
    for bound, level in (("minimum", 0), ("maximum", len(levels) - 1)):
        if schema.get(bound, level) != level:
            fix = f"Levels count from 0, so set it to {level} or leave it out."
            raise _invalid(name, f"has a {bound} that does not match its criteria", fix)
    return {str(level): meaning for level, meaning in enumerate(levels)}


def _follow_ref(schema: Any, definitions: dict[str, Any]) -> dict[str, Any] | None:
    """Resolve a `$ref`. Keywords beside it win, so that two questions can share one scale."""
    seen = set()
    while isinstance(schema, dict) and "$ref" in schema:
        name = str(schema["$ref"]).removeprefix("#/definitions/")
        if name in seen or not isinstance(definitions.get(name), dict):
            return None
        seen.add(name)
        schema = definitions[name] | {key: schema[key] for key in schema if key != "$ref"}
    return schema if isinstance(schema, dict) else None


def _types(schema: dict[str, Any]) -> list[Any]:
    """Return a schema's types without `null`, since a judge always answers."""
    declared = schema.get("type", [])
    return [t for t in (declared if isinstance(declared, list) else [declared]) if t != "null"]


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""


def _invalid(name: str, problem: str, fix: str) -> SkillyardError:
    return bad_input("workflow_invalid", f"The property '{name}' {problem}.", fix)


def value_of(question: Question, answer: Answer) -> bool | str | int:
    """Return true from 0.5 up, the first likeliest option, or the level nearest the mean."""
    match question.kind:
        case "boolean":
            return level_of(question, answer) >= 0.5
        case "choice":
            return max(question.options, key=answer.probabilities.__getitem__)
        case "score":
            return math.floor(level_of(question, answer) + 0.5)


def level_of(question: Question, answer: Answer) -> float:
    """Return the probability of yes, that of the likeliest option, or a score's mean level."""
    match question.kind:
        case "boolean":
            level = answer.probabilities["true"]
        case "choice":
            level = max(answer.probabilities.values())
        case "score":
            level = sum(int(option) * p for option, p in answer.probabilities.items())
    return round(level, _DECIMALS)


def confidence_of(question: Question, answer: Answer) -> float:
    """Scale the probability of an answer's value from a blind guess (0) to certainty (1)."""
    if answer.is_unclear:
        return 0.0
    if len(question.options) == 1:
        return 1.0
    guess = 1 / len(question.options)
    probability = answer.probabilities[option_for(value_of(question, answer))]
    return round(max(0.0, (probability - guess) / (1 - guess)), 4)


def option_for(value: bool | str | int) -> str:
    """Return a value's key in `Question.options`."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def record(questions: Sequence[Question], answers: Mapping[str, Answer]) -> dict[str, Any]:
    """Build the record that a workflow finds at `<as>$answers`."""
    entries = {question.id: _entry(question, answers[question.id]) for question in questions}
    confidence = {name: entry["confidence"] for name, entry in entries.items()}
    return {
        "answers": entries,
        "confidence": confidence,
        "weakest": min(confidence, key=confidence.__getitem__, default=None),
        "min_confidence": min(confidence.values(), default=None),
    }


def _entry(question: Question, answer: Answer) -> dict[str, Any]:
    """Describe one answer in AgentRun's field names. Its word for a boolean is `noul`."""
    entry: dict[str, Any]
    match question.kind:
        case "boolean":
            entry = {"type": "noul", "noul": level_of(question, answer)}
        case "choice":
            entry = {"type": "choice", "choice": value_of(question, answer)}
        case "score":
            legend = dict(question.options)
            entry = {"type": "score", "score": level_of(question, answer), "legend": legend}
    return entry | {
        "probabilities": dict(answer.probabilities),
        "confidence": confidence_of(question, answer),
        "source": answer.source,
    }
