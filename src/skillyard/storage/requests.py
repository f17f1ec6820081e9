"""Asking a person. The question and its answer are events, so a run can wait with no process."""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from itertools import count
from typing import Literal

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import Answered, Event, facts_of
from skillyard.core.messages import ToolCall
from skillyard.core.results import Request
from skillyard.storage.journal import Facts, Journal, OutcomeUnknown, R

Reason = Literal["approval", "outcome_unknown"]


class Waits(Exception):
    """The run cannot go on until a request is answered."""


def request_for(journal: Journal, key: str, reason: Reason, call: ToolCall) -> Request:
    """Its id is a hash of the step and the arguments, so an answer is good for nothing else."""
    bound = msgspec.json.encode([journal.run_id, key, reason, call.name, call.arguments])
    request_id = f"req_{hashlib.sha256(bound).hexdigest()[:24]}"
    return Request(request_id, reason, key, call.name, msgspec.json.decode(call.arguments or "{}"))


async def answer_to(journal: Journal, request: Request) -> Answered:
    """The recorded answer. If there is none yet, the request is opened and `Waits` is raised."""
    if answer := journal.answers.get(request.request_id):
        return answer
    if request.request_id not in journal.answers:
        await journal.append(request)
    raise Waits


def unanswered(events: Sequence[Event]) -> list[Request]:
    answered = {answer.request_id for answer in facts_of(events, Answered)}
    return [each for each in facts_of(events, Request) if each.request_id not in answered]


async def effect_or_ask(
    journal: Journal,
    key: str,
    call: ToolCall,
    act: Callable[[], Awaitable[tuple[R, Facts]]],
    kind: type[R],
) -> R:
    """An unrepeatable effect that has no model to be told of a doubt: a person resolves it."""
    attempts = (f"{key}#{attempt}" for attempt in count(1))
    while True:
        attempt = next(attempts)
        try:
            return await journal.effect(attempt, call, act, repeatable=False)
        except OutcomeUnknown as unknown:
            answer = await answer_to(
                journal, request_for(journal, attempt, "outcome_unknown", call)
            )
            if answer.answer == "result":
                return await journal.settle(attempt, msgspec.convert(answer.value, kind))
            if answer.answer == "fail":
                raise SkillyardError(unknown.code, unknown.message, unknown.fix) from None
