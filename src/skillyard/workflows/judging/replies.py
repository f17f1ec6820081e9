"""Reads what a judge said, a model or the host's, into probabilities. No I/O.

Reads how likely each option was from the logprobs at the tokens of an answer. No I/O.
"""

import json
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeGuard

from skillyard.core.judgement import Answer, Question
from skillyard.core.messages import AssistantMessage, Token
from skillyard.workflows.judging.prompt import by_key, by_label
from skillyard.workflows.judging.questions import option_for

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


def measured(
    tokens: Sequence[Token], key: str, given: str, labels: Collection[str]
) -> dict[str, float] | None:
    """The probability of each label, or none if the tokens do not tell.

    Labels may begin alike, so this follows the `given` one token by token. At each, the candidates
    that could spell some label divide what probability is left. Where a candidate that was not
    taken fits several labels, nothing tells them apart, and they share it equally.
    """
    probabilities = dict.fromkeys(labels, 0.0)
    left, written = 1.0, ""
    for token, lead in _from_answer(tokens, key, given):
        fitting = {
            text: fits
            for text in token.logprobs
            if text.startswith(lead)
            and text != lead
            and (fits := _spelt_by(written + text.removeprefix(lead), labels))
        }
        total = sum(math.exp(token.logprobs[text]) for text in fitting)
        # A token with no rivals listed would pass for a certainty.
        if len(token.logprobs) < 2 or token.text not in fitting or not total:
            return None
        shares = {text: left * math.exp(token.logprobs[text]) / total for text in fitting}
        left = shares.pop(token.text)
        for text, share in shares.items():
            for label in fitting[text]:
                probabilities[label] += share / len(fitting[text])
        if fitting[token.text] == [given]:
            probabilities[given] += left
            return probabilities
        written += token.text.removeprefix(lead)
    return None


def _from_answer(tokens: Sequence[Token], key: str, given: str) -> Iterator[tuple[Token, str]]:
    """The tokens from the answer on, each with any part of it that comes before the answer."""
    pattern = rf'"{re.escape(key)}"\s*:\s*\{{[^{{}}]*?"answer"\s*:\s*"(?={re.escape(given)}")'
    found = list(re.finditer(pattern, "".join(token.text for token in tokens)))
    if not found:
        return
    before = found[-1].end()  # An earlier one is a draft, in the model's reasoning.
    for token in tokens:
        if before < len(token.text):
            yield token, token.text[:before]
        before = max(0, before - len(token.text))


def _spelt_by(text: str, labels: Collection[str]) -> list[str]:
    """The labels that `text` begins, or completes with the closing quote."""
    return [label for label in labels if label.startswith(text) or text.startswith(f'{label}"')]
