"""Follows a workflow's events, to find the calls that may or may not have taken effect. No I/O."""

import re
from collections.abc import Iterable

from skillyard.core.events import Answered, Event, Prepared, Settled, ValueResult
from skillyard.core.messages import ToolCall
from skillyard.core.results import UnknownEffect, Wait
from skillyard.storage.journal import idempotency_key

DEADLINE, CUT_SHORT = "deadline", "cut_short"
"""The failures of a call that was under way: at `deadline_s`, or when something else ended it."""

_ATTEMPT = re.compile(r"(?P<step>.*?)(?P<poll>/polls/\d+)?/attempts/\d+(?P<inner>/tools/\d+)?")


class Outcomes:
    """Knows each call that is not repeatable, has begun, and has not given its outcome."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._open: dict[str, UnknownEffect] = {}
        self._asked: dict[str, str] = {}
        self._failed_by_hand: set[str] = set()
        for event in events:
            self.apply(event)

    @property
    def unknown(self) -> list[UnknownEffect]:
        return list(self._open.values())

    def in_doubt(self, path: str) -> bool:
        """Whether there is such a call at or below `path` that no person has chosen to fail."""
        inside = (key for key in self._open if key.startswith(f"{path}/"))
        return any(not key.startswith(tuple(self._failed_by_hand)) for key in inside)

    def apply(self, event: Event) -> None:
        match event.data:
            case Prepared(key, ToolCall(name=tool), repeatable=False):
                step = keyed_by = key
                if not event.step and (call := _ATTEMPT.fullmatch(_path(key)[:-1])):
                    step, keyed_by = call["step"], "".join(filter(None, call.groups()))
                given = idempotency_key(event.run_id, keyed_by)
                self._open[_path(key)] = UnknownEffect(event.step or step, tool, given)
            case Settled(result=ValueResult(failure=kind)) if kind in (DEADLINE, CUT_SHORT):
                pass
            case Settled(key):
                self._open.pop(_path(key), None)
            case Wait(request_id, "outcome_unknown", key):
                self._asked[request_id] = _path(key)
            case Answered(request_id=request_id, answer="fail"):
                self._failed_by_hand.add(self._asked[request_id])


def _path(key: str) -> str:
    """Drop the number that a person's `--retry` raises, and end in a slash."""
    return re.sub(r"#\d+$", "", key) + "/"
