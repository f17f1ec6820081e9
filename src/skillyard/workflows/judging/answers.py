"""What a judge's probabilities come to: a value, a confidence and a record. No I/O."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from skillyard.core.judgement import Answer, Question

_PLACES = 10  # So that a threshold of 0.8 is met by 0.7999999999999999.


def value_of(question: Question, answer: Answer) -> bool | str | int:
    """Yes from 0.5, the likeliest option (the first, of equals), or the level nearest the mean."""
    match question.kind:
        case "boolean":
            return level_of(question, answer) >= 0.5
        case "choice":
            return max(question.options, key=answer.probabilities.__getitem__)
        case "score":
            return math.floor(level_of(question, answer) + 0.5)


def level_of(question: Question, answer: Answer) -> float:
    """The probability of yes, a score's mean level, or the probability of a choice's value."""
    match question.kind:
        case "boolean":
            level = answer.probabilities["true"]
        case "choice":
            level = max(answer.probabilities.values())
        case "score":
            level = sum(int(option) * p for option, p in answer.probabilities.items())
    return round(level, _PLACES)


def confidence_of(question: Question, answer: Answer) -> float:
    """How far the value's probability is from a blind guess (0) towards certainty (1)."""
    if len(question.options) == 1:
        return 1.0
    guess = 1 / len(question.options)
    probability = answer.probabilities[option_for(value_of(question, answer))]
    return round(max(0.0, (probability - guess) / (1 - guess)), 4)


def option_for(value: bool | str | int) -> str:
    """The key of a value among its question's options."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def record(questions: Sequence[Question], answers: Mapping[str, Answer]) -> dict[str, Any]:
    """What a workflow finds at `<as>$answers`."""
    entries = {question.id: _entry(question, answers[question.id]) for question in questions}
    confidence = {name: entry["confidence"] for name, entry in entries.items()}
    return {
        "answers": entries,
        "confidence": confidence,
        "weakest": min(confidence, key=confidence.__getitem__, default=None),
        "min_confidence": min(confidence.values(), default=None),
    }


def _entry(question: Question, answer: Answer) -> dict[str, Any]:
    """The names are AgentRun's, since documents read them. Its word for a boolean is `noul`."""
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
