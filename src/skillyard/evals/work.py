"""What a finished attempt left to be graded, and how grading makes runs of its own."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import pairwise
from typing import Self, TypeAlias

import msgspec

from skillyard.core import events as e
from skillyard.core.errors import SkillyardError
from skillyard.core.jobs import Job
from skillyard.core.messages import ToolCall
from skillyard.core.results import RunResult
from skillyard.runtime.request import TaskOptions
from skillyard.runtime.result import summarize
from skillyard.runtime.services import Services

Run: TypeAlias = Callable[[str, Services, Job, TaskOptions], Awaitable[RunResult]]
"""Makes the run for one named part of an attempt's grading, or finds it if it was made before."""


class Ungraded(SkillyardError):
    """A check could not be decided, so its attempt is neither a pass nor a fail."""


class Work(msgspec.Struct, frozen=True):
    """What an attempt answered, made and ran."""

    answer: str
    made: list[e.Input]
    """The files that it made or changed."""
    given: list[e.Input]
    """Its other input files."""
    commands: list[str]
    """Each shell line that it, or a subagent, ran."""
    skills: list[str]
    """The names of the skills that it opened."""

    @classmethod
    def of(cls, events: Sequence[e.Event]) -> Self:
        started: e.RunStarted = events[0].data
        result = summarize(events[0].run_id, "", "completed", events)
        made = [
            e.Input(each.path, each.size, each.sha256, executable=bool((each.mode or 0) & 0o100))
            for each in sorted(result.artifacts, key=lambda each: each.path)
        ]
        paths = {each.path for each in made}
        given = [each for each in started.inputs if each.path not in paths]
        skills = [each.name for each in e.facts_of(events, e.SkillPinned)]
        return cls(result.output or "", made, given, list(_commands(events)), skills)


def _commands(events: Sequence[e.Event]) -> Iterator[str]:
    """Yield each shell line that ran. A refused call has a result too, but no `CommandEnded`."""
    actions = {each.key: each.action for each in e.facts_of(events, e.Prepared)}
    for facts in pairwise(event.data for event in events):
        match facts:
            case _, e.ProcessStarted(command=command):
                yield command
            case e.CommandEnded(), e.Settled(key=key):
                if isinstance(call := actions[key], ToolCall) and call.name == "bash":
                    yield msgspec.json.decode(call.arguments)["command"]
