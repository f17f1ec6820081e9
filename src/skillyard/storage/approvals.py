"""Asking a person. The question and its answer are events, so a run can wait with no process."""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from itertools import count
from typing import Literal

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import Answered, Event, ItemFailed, ValueResult, facts_of
from skillyard.core.messages import ToolCall
from skillyard.core.results import Wait
from skillyard.storage.journal import Facts, Journal, OutcomeUnknown, R

Reason = Literal["approval", "outcome_unknown"]


class MustWait(Exception):
    """The run cannot go on until a request is answered."""


def request_id(journal: Journal, *about: str) -> str:
    """A hash of the step and of what is asked, so that an answer is good for nothing else."""
    bound = msgspec.json.encode([journal.run_id, *map(journal.redactor.text, about)])
    return f"req_{hashlib.sha256(bound).hexdigest()[:24]}"


def request_for(journal: Journal, key: str, reason: Reason, call: ToolCall) -> Wait:
    name = request_id(journal, key, reason, call.name, call.arguments)
    return Wait(name, reason, key, call.name, msgspec.json.decode(call.arguments or "{}"))


async def answer_to(journal: Journal, request: Wait) -> Answered:
    """The recorded answer. If there is none yet, the request is opened and `MustWait` is raised."""
    if answer := journal.answers.get(request.request_id):
        return answer
    if request.request_id not in journal.answers:
        await journal.append(request)
    raise MustWait


def unanswered(events: Sequence[Event]) -> list[Wait]:
    """Less those of a map's item that has failed meanwhile: nothing would read the answer."""
    answered = {answer.request_id for answer in facts_of(events, Answered)}
    failed = tuple(f"{item.path}/" for item in facts_of(events, ItemFailed))
    return [
        each
        for each in facts_of(events, Wait)
        if each.request_id not in answered and not f"{each.key}/".startswith(failed)
    ]


async def effect_or_ask(
    journal: Journal,
    key: str,
    call: ToolCall,
    act: Callable[[], Awaitable[tuple[R, Facts]]],
    kind: type[R],
    *,
    repeatable: bool = False,
    deferred: bool = False,
) -> R:
    """An effect that has no model to be told of a doubt: a person resolves it."""
    attempts = (f"{key}#{attempt}" for attempt in count(1))
    while True:
        attempt = next(attempts)
        try:
            return await journal.effect(
                attempt, call, act, repeatable=repeatable, deferred=deferred
            )
        except OutcomeUnknown as unknown:
            answer = await answer_to(
                journal, request_for(journal, attempt, "outcome_unknown", call)
            )
            if answer.answer == "result":
                given = {"value": answer.value} if kind is ValueResult else answer.value
                return await journal.settle(attempt, msgspec.convert(given, kind))
            if answer.answer == "fail":
                raise SkillyardError(unknown.code, unknown.message, unknown.fix) from None
