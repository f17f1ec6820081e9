"""What an eval gives back. `summary.py` makes it from the graded attempts."""

from typing import Literal, TypeAlias

import msgspec

from skillyard.core.errors import Failure
from skillyard.core.messages import NO_USAGE, Usage
from skillyard.core.results import Artifact, SkillRef, Status

Arm: TypeAlias = Literal["with_skill", "without_skill", "old_skill"]
Verdict: TypeAlias = Literal["helps", "hurts", "unclear"]
Interval: TypeAlias = tuple[float, float]
"""The low and the high end of a 95% interval."""


class CheckResult(msgspec.Struct, frozen=True):
    text: str
    passed: bool | None
    """None if it could not be graded. Its attempt then counts as an error."""
    evidence: str = ""


class Attempt(msgspec.Struct, frozen=True, kw_only=True):
    """One graded run of a case in one arm."""

    arm: Arm
    run_id: str
    number: int = 1
    checks: list[CheckResult] = []
    triggered: bool | None = None
    """Whether it loaded the skill. None if its case does not test that, or an outage hid it."""
    answer: str = ""
    artifacts: list[Artifact] = []
    error: Failure | None = None
    """An outage or a judge's failure, which is neither a pass nor a fail."""
    usage: Usage = NO_USAGE
    judge_usage: Usage = NO_USAGE
    seconds: float = 0.0

    @property
    def is_error(self) -> bool:
        return self.error is not None or any(check.passed is None for check in self.checks)

    @property
    def score(self) -> float | None:
        """The share of its checks that passed. None after an error, or if it has no checks."""
        if self.is_error or not self.checks:
            return None
        return sum(bool(check.passed) for check in self.checks) / len(self.checks)


class CaseResult(msgspec.Struct, frozen=True, kw_only=True):
    id: str | int
    prompt: str
    attempts: list[Attempt]
    should_trigger: bool | None = None
    model_written: bool = False

    def attempts_in(self, arm: Arm) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.arm == arm]

    def score(self, arm: Arm) -> float | None:
        """The mean score of its attempts in one arm. None if none has a score."""
        scores = [each.score for each in self.attempts_in(arm) if each.score is not None]
        return sum(scores) / len(scores) if scores else None

    @property
    def trigger_rate(self) -> float | None:
        """The share of its attempts that loaded the skill, among those where that is known."""
        seen = [each.triggered for each in self.attempts_in("with_skill")]
        known = [triggered for triggered in seen if triggered is not None]
        return sum(known) / len(known) if known else None


class ArmResult(msgspec.Struct, frozen=True):
    """`pass_rate` is the mean score of `cases` cases, and None if there are none.

    `usage` and `seconds` are sums over `attempts`, and leave out the judge.
    """

    pass_rate: float | None
    interval: Interval
    cases: int
    attempts: int
    errors: int
    usage: Usage
    seconds: float


class Lift(msgspec.Struct, frozen=True):
    """How much the skill adds to the pass rate, on the `cases` that were graded in both arms."""

    value: float | None
    interval: Interval
    cases: int


class Triggers(msgspec.Struct, frozen=True):
    """How often the skill was loaded when it should be, and when it should not.

    A rate is None if no such case was graded.
    """

    recall: float | None
    false_rate: float | None
    recall_interval: Interval
    false_rate_interval: Interval


class WeakCheck(msgspec.Struct, frozen=True):
    """A check that passed in every attempt, with the skill and with none, and so proves nothing."""

    case_id: str | int
    text: str


class EvalResult(msgspec.Struct, frozen=True, kw_only=True):
    eval_id: str
    status: Status
    skill: SkillRef
    model: str
    judge: str | None = None
    verdict: Verdict
    reason: str
    """The grounds of the verdict, in a sentence."""
    arms: dict[Arm, ArmResult]
    lift: Lift
    triggers: Triggers | None
    planned: int
    """How many attempts the whole eval has."""
    errors: int
    """How many attempts are left out of the pass rates."""
    usage: Usage
    """Of all attempts and their judges."""
    weak_checks: list[WeakCheck]
    warnings: list[str] = []
    error: Failure | None = None
    """Why it stopped early."""
    cases: list[CaseResult]

    @property
    def finished(self) -> int:
        return sum(len(case.attempts) for case in self.cases)
