"""Records requests to a person, and their answers, as events. So a run can wait with no process."""

import hashlib
from collections.abc import Sequence
from typing import Literal

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import Answered, Event, ItemFailed, facts_of
from skillyard.core.messages import ToolCall
from skillyard.core.results import Wait
from skillyard.storage.journal import Journal

Reason = Literal["approval", "outcome_unknown"]


class MustWait(Exception):
    """The run cannot go on until a request is answered."""


def request_id(journal: Journal, *about: str) -> str:
    """Hash the step and what is asked, so that an answer is good for nothing else."""
    bound = msgspec.json.encode([journal.run_id, *map(journal.redactor.text, about)])
    return f"req_{hashlib.sha256(bound).hexdigest()[:24]}"


def request_for(journal: Journal, key: str, reason: Reason, call: ToolCall) -> Wait:
    name = request_id(journal, key, reason, call.name, call.arguments)
    return Wait(name, reason, key, call.name, msgspec.json.decode(call.arguments or "{}"))


async def answer_to(journal: Journal, request: Wait) -> Answered:
    """Return the recorded answer. If there is none, open the request and raise `MustWait`."""
    if answer := journal.answers.get(request.request_id):
        return answer
    if journal.started.ephemeral:
        about = f" {request.summary}" if request.summary else ""
        message = f"This needs a person, and an ephemeral run cannot wait for one.{about}"
        raise SkillyardError("denied", message, "Use a run that is not ephemeral.")
    if request.request_id not in journal.answers:
        await journal.append(request)
    raise MustWait


def unanswered(events: Sequence[Event]) -> list[Wait]:
    """List the open requests, except those of a map's item that has failed since."""
    answered = {answer.request_id for answer in facts_of(events, Answered)}
    failed = tuple(f"{item.path}/" for item in facts_of(events, ItemFailed))
    return [
        each
        for each in facts_of(events, Wait)
        if each.request_id not in answered and not f"{each.key}/".startswith(failed)
    ]
