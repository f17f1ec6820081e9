"""A run's state, worked out from its events. No I/O."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from skillyard.core import events as e
from skillyard.core.errors import Failure
from skillyard.core.jobs import Turn, WorkflowJob
from skillyard.core.judgement import Judgement
from skillyard.core.messages import AssistantMessage
from skillyard.core.results import ENDED, Retry, Status

_TRANSITIONS: dict[type, Status] = {
    e.RunStarted: "running",
    e.RunQueued: "queued",
    e.RunDequeued: "running",
    e.RunWaiting: "waiting",
    e.RunInterrupted: "interrupted",
    e.RunResumed: "running",
}
"""The status that each fact leads to. `RunEnded` names its own, and other facts change none."""


class RunState(NamedTuple):
    status: Status = "queued"
    """Events cannot say whether a process is alive, so a run that was killed is `running`."""
    has_begun: bool = False
    error: Failure | None = None
    """What failed or interrupted it."""
    retry: Retry | None = None
    """The attempt at a model call that it waits to make, or is making."""

    @property
    def is_new(self) -> bool:
        """Whether it is not stored yet, or has only ever been in the queue."""
        return self.status == "queued" and not self.has_begun

    @property
    def is_stopped(self) -> bool:
        """Whether it has ended, or waits for a person."""
        return self.status in (*ENDED, "waiting")


def status_after(fact: object) -> Status | None:
    """Return the status that `fact` gives its run, or None if it leaves that as it was."""
    return fact.status if isinstance(fact, e.RunEnded) else _TRANSITIONS.get(type(fact))


def stored_status_after(fact: object) -> Status | None:
    """Return the status for the run's row, where an interrupted run is stored as running."""
    return "running" if (status := status_after(fact)) == "interrupted" else status


def state_of(events: Iterable[e.Event]) -> RunState:
    status, has_begun, error, retry = RunState()
    for fact in (event.data for event in events):
        if after := status_after(fact):
            status, error, retry = after, getattr(fact, "error", None), None
        elif isinstance(fact, Retry):
            retry = fact
        elif is_reply(fact):
            retry = None
        has_begun |= isinstance(fact, e.RunDequeued | e.InputStaged)
    return RunState(status, has_begun, error, retry)


def is_reply(fact: object) -> bool:
    """Whether `fact` is the result of a model call."""
    return isinstance(fact, e.Settled) and isinstance(fact.result, AssistantMessage | Judgement)


def started_of(events: Sequence[e.Event]) -> e.RunStarted:
    """Return the run's first fact, with the model and the limits that are now in force."""
    return changed_by(events[0].data, e.facts_of(events, e.RunChanged))


def changed_by(started: e.RunStarted, facts: Iterable[object]) -> e.RunStarted:
    for fact in facts:
        if isinstance(fact, e.RunChanged):
            started = replace(started, settings=fact.settings, own_model=fact.own_model)
    return started


def stopping_limit(started: e.RunStarted, error: Failure | None) -> str | None:
    """Name the limit that failed a run, if raising it would let the run go on."""
    if error and error.code == "limit" and isinstance(started.job, Turn | WorkflowJob):
        return error.reason
    return None
