"""Matches a person's answer to what a run is waiting for."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.events import (
    Answered,
    CommandResult,
    Event,
    RunEnded,
    RunQueued,
    RunStarted,
    RunWaiting,
)
from skillyard.core.jobs import WorkflowJob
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
            fix = f"See `skillyard runs show {run_id}`."
            if not isinstance(events[-1].data, RunEnded | RunWaiting | RunQueued):
                fix = f"If it was interrupted, use `skillyard runs resume {run_id}`."
            raise bad_input("not_waiting", message, fix)
        if len(waiting) > 1:
            ids = ", ".join(each.request_id for each in waiting)
            message = f"{run_id} waits for {len(waiting)} answers."
            fix = f"Name one with --request (in Python, request_id): {ids}."
            raise bad_input("request_ambiguous", message, fix)
        resolves = waiting[0].reason == "outcome_unknown"
        if resolves == (answer.answer in ("approve", "deny")):
            message = f"That is no answer to a wait for {waiting[0].reason}."
            raise bad_input(
                "answer_invalid",
                message,
                "Use `resolve`." if resolves else "Use `approve` or `deny`.",
            )
        value = answer.value
        if answer.answer == "result":
            value = _checked(value, events[0].data, waiting[0].key)
        return Answered(waiting[0].request_id, answer.answer, value)

    return choose


def _checked(result: Any, started: RunStarted, key: str) -> Any:
    """Once it is recorded, a result that no step can use would fail the run for good."""
    if isinstance(job := started.job, WorkflowJob):
        from skillyard.workflows.resolving import checked_result

        return checked_result(job.document, key, result, started.settings.limits)
    try:
        msgspec.convert(result, CommandResult)
    except msgspec.ValidationError as error:
        fix = 'Give one like {"exit_code": 0, "stdout": ""}.'
        raise bad_input("answer_invalid", f"That is no command's result: {error}.", fix) from None
    return result
