"""A run's state, worked out from its events. No I/O."""

from collections.abc import Iterable
from typing import NamedTuple

from skillyard.core import events as e
from skillyard.core.results import ACTIVE, Status

_TRANSITIONS: dict[type, Status] = {
    e.RunStarted: "running",
    e.RunQueued: "queued",
    e.RunDequeued: "running",
    e.RunWaiting: "waiting",
    e.RunResumed: "running",
}
"""The status that each fact leads to. `RunEnded` names its own, and other facts change none."""


class RunState(NamedTuple):
    status: Status = "queued"
    """Never `interrupted`: events cannot say whether the process that ran it is alive."""
    has_begun: bool = False

    @property
    def is_new(self) -> bool:
        """Whether it is not stored yet, or has only ever been in the queue."""
        return self.status == "queued" and not self.has_begun

    @property
    def is_stopped(self) -> bool:
        """Whether it has ended, or waits for a person."""
        return self.status not in ACTIVE


def status_after(fact: object) -> Status | None:
    """Return the status that `fact` gives its run, or None if it leaves that as it was."""
    return fact.status if isinstance(fact, e.RunEnded) else _TRANSITIONS.get(type(fact))


def state_of(events: Iterable[e.Event]) -> RunState:
    status, has_begun = RunState()
    for event in events:
        status = status_after(event.data) or status
        has_begun |= isinstance(event.data, e.RunDequeued | e.InputStaged)
    return RunState(status, has_begun)
