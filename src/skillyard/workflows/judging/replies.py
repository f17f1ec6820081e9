"""Reads what a judge said, a model or the host's, into probabilities. No I/O."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

from skillyard.core.judgement import Answer, Question
from skillyard.core.messages import AssistantMessage
from skillyard.workflows.judging.answers import option_for
from skillyard.workflows.judging.logprobs import measured
from skillyard.workflows.judging.prompt import by_key, by_label

_LEAD = 0.001  # What an answer that was given keeps over a tie, however unsure the model is.


class UnusableError(Exception):
    """Says what is wrong, to follow "The reply". It never quotes what was said."""


def from_model(reply: AssistantMessage, questions: Sequence[Question]) -> dict[str, Answer]:
    if reply.stop != "end":
        raise UnusableError("was cut short" if reply.stop == "length" else "was a refusal")
    said, answers = _object_in(reply.text), {}
    for key, question in by_key(questions).items():
        entry, options = said.get(key), by_label(question)
        label = _label(entry.get("answer"), options) if isinstance(entry, dict) else None
        if label is None or not isinstance(entry, dict):
            raise UnusableError(f"gives none of the options of '{question.id}'")
        if found := measured(reply.tokens, key, label, options):
            answers[question.id] = Answer({options[x]: found[x] for x in options}, "logprobs")
        elif _is_weight(stated := entry.get("probability")) and stated <= 1:
            answers[question.id] = Answer(_spread(question, options[label], stated), "stated")
        else:
            raise UnusableError(f"gives no probability from 0 to 1 for '{question.id}'")
    return answers


def from_host(said: object, questions: Sequence[Question]) -> dict[str, Answer]:
    if not isinstance(said, Mapping):
        raise UnusableError("is not a mapping of question ids to answers")
    answers = {}
    for question in questions:
        weights = _weights(question, said.get(question.id))
        if not weights.keys() <= question.options.keys():
            raise UnusableError(f"gives '{question.id}' an option that it does not have")
        if not all(map(_is_weight, weights.values())):
            raise UnusableError(f"gives '{question.id}' a probability that is out of range")
        if not (total := sum(weights.values())):
            raise UnusableError(f"has no answer to '{question.id}'")
        shares = {option: weights.get(option, 0) / total for option in question.options}
        answers[question.id] = Answer(shares, "host")
    return answers


def _object_in(text: str) -> dict[str, Any]:
    """A server that ignores the schema lets a code fence, or a sentence, stand around it."""
    try:
        said: dict[str, Any] = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        raise UnusableError("is not a JSON object") from None
    return said


def _label(answer: object, options: dict[str, str]) -> str | None:
    """Takes `"Yes"` and `true` for `"yes"`, and `2` for `"2"`."""
    if not isinstance(answer, str | int):
        return None
    if (text := option_for(answer)) in options:
        return text
    alike = (label for label in options if text.lower() in (label.lower(), options[label].lower()))
    return next(alike, None)


def _spread(question: Question, given: str, stated: float) -> dict[str, float]:
    """The doubt goes to the other options. A score's goes to its neighbours, to spare the mean."""
    others = [option for option in question.options if option != given]
    tie = 1 / len(question.options)
    if question.kind == "score":
        others, tie = [level for level in others if abs(int(level) - int(given)) == 1], 0.5
    kept = max(float(stated), tie + _LEAD) if others else 1.0
    doubt = {option: round((1 - kept) / len(others), 12) for option in others}
    return dict.fromkeys(question.options, 0.0) | doubt | {given: kept}


def _weights(question: Question, said: object) -> dict[str, Any]:
    match said:
        case Mapping():
            return {option_for(option): weight for option, weight in said.items()}
        case int() | float() if question.kind == "boolean":
            return {"true": float(said), "false": 1 - said}
        case str() | int():
            return {option_for(said): 1}
        case float() if question.kind == "score" and math.isfinite(said):
            below, part = math.floor(said), said % 1
            return {str(below): 1 - part} | ({str(below + 1): part} if part else {})
    return {}


def _is_weight(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and 0 <= value < math.inf
