"""Folds an eval's graded attempts into its result. No I/O.

Attempts on one case are not independent, so every rate is a mean of the means of cases.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean

from skillyard.core.errors import Failure
from skillyard.core.messages import NO_USAGE
from skillyard.core.results import SkillRef, Status
from skillyard.evals.intervals import interval
from skillyard.evals.results import (
    Arm,
    ArmResult,
    CaseResult,
    EvalResult,
    Interval,
    Lift,
    Triggers,
    Verdict,
    WeakCheck,
)

FEWEST_CASES = 5
"""With fewer, the interval of the lift holds zero even if every case goes from fail to pass."""


def summarize(
    cases: Sequence[CaseResult],
    *,
    eval_id: str,
    status: Status,
    skill: SkillRef,
    model: str,
    planned: int,
    baseline: Arm = "without_skill",
    judge: str | None = None,
    error: Failure | None = None,
    warnings: Sequence[str] = (),
) -> EvalResult:
    """Return the result so far. Each case holds only those of its attempts that have ended."""
    attempts = [attempt for case in cases for attempt in case.attempts]
    lift = lift_of(cases, baseline)
    verdict, reason = verdict_of(lift)
    return EvalResult(
        eval_id=eval_id,
        status=status,
        skill=skill,
        model=model,
        judge=judge,
        verdict=verdict,
        reason=reason,
        arms={"with_skill": _arm(cases, "with_skill"), baseline: _arm(cases, baseline)},
        lift=lift,
        triggers=_triggers(cases),
        planned=planned,
        errors=sum(attempt.is_error for attempt in attempts),
        usage=sum((attempt.usage + attempt.judge_usage for attempt in attempts), NO_USAGE),
        weak_checks=[check for case in cases for check in _weak_checks(case)],
        warnings=list(warnings),
        error=error,
        cases=list(cases),
    )


def lift_of(cases: Sequence[CaseResult], baseline: Arm) -> Lift:
    pairs = [(case.score("with_skill"), case.score(baseline)) for case in cases]
    gains = [new - old for new, old in pairs if new is not None and old is not None]
    return Lift(*_estimate(gains, low=-1.0), len(gains))


def verdict_of(lift: Lift) -> tuple[Verdict, str]:
    low, high = lift.interval
    if low > 0:
        return "helps", "The whole interval of the lift is above zero."
    if high < 0:
        return "hurts", "The whole interval of the lift is below zero."
    if not lift.cases:
        return "unclear", "No case was graded in both arms."
    if lift.cases < FEWEST_CASES:
        return "unclear", f"Too few cases to tell: {lift.cases}, and it takes {FEWEST_CASES}."
    return "unclear", "The interval of the lift includes zero. More cases would narrow it."


def _estimate(values: Iterable[float | None], low: float = 0.0) -> tuple[float | None, Interval]:
    """Return the mean of the values that are known, and its interval."""
    known = [value for value in values if value is not None]
    start, end = interval(known, low, 1.0)
    # Rounding keeps a float's noise from deciding a threshold. Adding zero drops the sign of -0.0.
    return round(fmean(known), 6) + 0.0 if known else None, (round(start, 6), round(end, 6))


def _arm(cases: Sequence[CaseResult], arm: Arm) -> ArmResult:
    scores = [case.score(arm) for case in cases]
    # A case on triggering alone runs in one arm, so its cost would skew the comparison.
    attempts = [
        attempt
        for case in cases
        if case.should_trigger is None or any(each.checks for each in case.attempts)
        for attempt in case.attempts_in(arm)
    ]
    return ArmResult(
        *_estimate(scores),
        cases=sum(score is not None for score in scores),
        attempts=len(attempts),
        errors=sum(attempt.is_error for attempt in attempts),
        usage=sum((attempt.usage for attempt in attempts), NO_USAGE),
        seconds=round(sum(attempt.seconds for attempt in attempts), 3),
    )


def _triggers(cases: Sequence[CaseResult]) -> Triggers | None:
    if all(case.should_trigger is None for case in cases):
        return None
    recall = _estimate(case.trigger_rate for case in cases if case.should_trigger is True)
    false_rate = _estimate(case.trigger_rate for case in cases if case.should_trigger is False)
    return Triggers(recall[0], false_rate[0], recall[1], false_rate[1])


def _weak_checks(case: CaseResult) -> list[WeakCheck]:
    """Find the checks that pass with no skill too. To pass with an old version is no weakness."""
    graded = [attempt for attempt in case.attempts if attempt.score is not None]
    if {attempt.arm for attempt in graded} != {"with_skill", "without_skill"}:
        return []
    passed = [{check.text for check in attempt.checks if check.passed} for attempt in graded]
    always = set.intersection(*passed)
    return [WeakCheck(case.id, check.text) for check in graded[0].checks if check.text in always]
