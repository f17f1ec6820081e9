"""The questions that a judge is asked, and its answers."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import msgspec

from skillyard.core.messages import Tagged, Usage


class Question(msgspec.Struct, frozen=True):
    """One question for a judge. `options` maps each possible answer to its meaning.

    The options are `true` and `false` for a boolean, and `0`, `1`, … for the levels of a score.
    """

    id: str
    kind: Literal["boolean", "choice", "score"]
    text: str
    options: dict[str, str]


class Answer(msgspec.Struct, frozen=True, omit_defaults=True):
    probabilities: dict[str, float]
    """One for each option. They add up to 1."""
    source: Literal["logprobs", "stated", "host"]
    is_unclear: bool = False
    """Whether the model gave its own answer less chance than a guess. Its confidence is then 0."""


class Judgement(Tagged, frozen=True, tag="judgement"):
    answers: dict[str, Answer]
    usage: Usage = Usage()


HostAnswers: TypeAlias = Mapping[str, bool | int | float | str | Mapping[str, float]]
"""By question id: an option, a boolean's probability of yes, or the probability of each option."""

HostJudge: TypeAlias = Callable[[Any, Sequence[Question]], HostAnswers | Awaitable[HostAnswers]]
"""A host's own judge. It gets the state and the questions."""
