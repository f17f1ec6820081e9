"""Reads how likely each option was from the logprobs at the tokens of an answer. No I/O."""

import math
import re
from collections.abc import Collection, Iterator, Sequence

from skillyard.core.messages import Token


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
