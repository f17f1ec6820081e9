"""What a finished attempt left to be graded, and how grading makes runs of its own."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Self, TypeAlias

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import Event, Input, RunStarted, SkillPinned, facts_of
from skillyard.core.jobs import Job
from skillyard.core.results import RunResult
from skillyard.runtime.request import TaskOptions
from skillyard.runtime.result import summarize
from skillyard.runtime.services import Services

Run: TypeAlias = Callable[[str, Services, Job, TaskOptions], Awaitable[RunResult]]
"""Makes the run for one named part of an attempt's grading, or finds it if it was made before."""


class Ungraded(SkillyardError):
    """A check could not be decided, so its attempt is neither a pass nor a fail."""


class Work(msgspec.Struct, frozen=True):
    answer: str
    made: list[Input]
    """The files that it made or changed."""
    given: list[Input]
    """Its other input files."""
    skills: list[str]
    """The names of the skills that it opened."""

    @classmethod
    def of(cls, events: Sequence[Event]) -> Self:
        started: RunStarted = events[0].data
        result = summarize(events[0].run_id, "", "completed", events)
        made = [
            Input(each.path, each.size, each.sha256, executable=bool((each.mode or 0) & 0o100))
            for each in sorted(result.artifacts, key=lambda each: each.path)
        ]
        paths = {each.path for each in made}
        given = [each for each in started.inputs if each.path not in paths]
        skills = [each.name for each in facts_of(events, SkillPinned)]
        return cls(result.output or "", made, given, skills)
