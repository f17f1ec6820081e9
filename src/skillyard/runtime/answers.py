"""Matches a person's answer to what a run is waiting for. No I/O."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.events import Answered, CommandResult, Event, RunEnded
from skillyard.core.jobs import Exec
from skillyard.storage.requests import unanswered

Choice: TypeAlias = Callable[[Sequence[Event]], Answered]
"""Gives the answer, bound to one open request among a run's events, or raises."""


def answering(answer: Answered) -> Choice:
    def choose(events: Sequence[Event]) -> Answered:
        run_id = events[0].run_id
        waiting = [] if isinstance(events[-1].data, RunEnded) else unanswered(events)
        waiting = [each for each in waiting if answer.request_id in ("", each.request_id)]
        if not waiting:
            message = f"{run_id} is not waiting for {answer.request_id or 'an answer'}."
            raise bad_input("not_waiting", message, f"See `skillyard runs show {run_id}`.")
        if len(waiting) > 1:
            ids = ", ".join(each.request_id for each in waiting)
            message = f"{run_id} waits for {len(waiting)} answers."
            raise bad_input("request_ambiguous", message, f"Name one with --request: {ids}.")
        resolves = waiting[0].reason == "outcome_unknown"
        if resolves == (answer.answer in ("approve", "deny")):
            message = f"That is no answer to a wait for {waiting[0].reason}."
            raise bad_input(
                "answer_invalid",
                message,
                "Use `resolve`." if resolves else "Use `approve` or `deny`.",
            )
        if answer.answer == "result" and isinstance(events[0].data.job, Exec):
            _check_result(answer.value)
        return msgspec.structs.replace(answer, request_id=waiting[0].request_id)

    return choose


def _check_result(result: Any) -> None:
    try:
        msgspec.convert(result, CommandResult)
    except msgspec.ValidationError as error:
        fix = 'Give one like {"exit_code": 0, "stdout": ""}.'
        raise bad_input("answer_invalid", f"That is no command's result: {error}.", fix) from None
