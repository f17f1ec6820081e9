"""Asks a judge: any model, or the host's own function."""

import copy
from collections.abc import Sequence
from typing import Any

from skillyard.core.aio import call_host
from skillyard.core.errors import SkillyardError
from skillyard.core.judgement import HostJudge, Judgement, Question
from skillyard.core.messages import Usage
from skillyard.models.model import Model
from skillyard.workflows.judging.prompt import request_for
from skillyard.workflows.judging.replies import UnusableError, from_host, from_model

_ATTEMPTS = 2


async def ask_model(model: Model, state: Any, questions: Sequence[Question]) -> Judgement:
    """One request for all the questions, and one more if its reply cannot be used."""
    usage, problem = Usage(), ""
    for _ in range(_ATTEMPTS):
        reminder = problem and f"Your last reply {problem}. Answer every question, in JSON alone."
        reply = await model.respond(request_for(state, questions, reminder), lambda _: None)
        usage += reply.usage
        try:
            return Judgement(from_model(reply, questions), usage)
        except UnusableError as error:
            problem = str(error)
    raise SkillyardError(
        "judge_failed",
        f"{model.name} was asked twice to judge, and its last reply {problem}.",
        "Ask fewer or plainer questions, or use a stronger model.",
    )


async def ask_host(judge: HostJudge, state: Any, questions: Sequence[Question]) -> Judgement:
    """The judge gets copies: what it changed in the run's own state, a resume would not see."""
    given = copy.deepcopy((state, questions))
    try:
        said = await call_host(judge, *given)
    except Exception as error:  # Its message is left out, since it may quote the state.
        problem = f"The host's judge raised {type(error).__name__}."
        raise SkillyardError("judge_failed", problem, "Fix the judge function.") from error
    try:
        return Judgement(from_host(said, questions))
    except UnusableError as error:
        raise SkillyardError(
            "judge_failed",
            f"The reply of the host's judge {error}.",
            "For each question's id, return an option, a probability of yes, "
            "or the probability of each option.",
        ) from None
