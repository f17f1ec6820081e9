"""What an eval is to do. It is stored whole, so editing a skill or its cases changes no eval."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from skillyard.core.cases import Case
from skillyard.core.errors import Failure
from skillyard.core.events import Input, RunStarted
from skillyard.core.results import SkillRef
from skillyard.evals.judge import Judge
from skillyard.evals.results import Arm


class Slot(NamedTuple):
    """Identifies one attempt. `case` counts from 0, and `number` from 1."""

    case: int
    arm: Arm
    number: int

    @property
    def key(self) -> str:
        return f"{self.case}/{self.arm}/{self.number}"


def slots_of(cases: Sequence[Case], attempts: int, baseline: Arm) -> Iterator[Slot]:
    """Yield the attempts in pairs, and each case's first before any second.

    So both arms use the server under the same conditions, and an eval that stops early is fair.
    """
    for number in range(1, attempts + 1):
        for index, case in enumerate(cases):
            yield Slot(index, "with_skill", number)
            if case.checks:
                yield Slot(index, baseline, number)


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """All that an eval needs to make and grade its attempts."""

    v: int
    """The version of the format of its runs."""
    skill: SkillRef
    cases: tuple[Case, ...]
    inputs: list[tuple[Input, ...]]
    """Each case's files."""
    case_folder: tuple[Input, ...]
    """The skill's case files, for the commands of checks."""
    attempts: int
    baseline: Arm
    bare: RunStarted
    """A run with no skill. It and those below lack only a job and its inputs."""
    arms: dict[Arm, RunStarted]
    triggering: RunStarted | None
    judge: Judge
    judge_model: str | None
    """None if no check needs a judge."""
    warnings: list[str]
    request: str = ""
    """A hash of what was asked for, if that came with an idempotency key."""

    @property
    def slots(self) -> list[Slot]:
        return list(slots_of(self.cases, self.attempts, self.baseline))


class State(msgspec.Struct, frozen=True):
    """What changes from one resume to the next."""

    max_cost: float | None
    error: Failure | None = None
    """Why it stopped early."""
