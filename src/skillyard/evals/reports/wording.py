"""The figures and sentences that the terminal and the page share."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from skillyard.core.limits import format_cost
from skillyard.core.text import counted, shorten
from skillyard.evals.results import Arm, Attempt, CaseResult, EvalResult, Interval

ARMS: dict[Arm, str] = {
    "with_skill": "With the skill",
    "without_skill": "Without it",
    "old_skill": "Old version",
}
COSTS = ("Tokens", "Cost", "Time")
_MOST_CAUSES = 3


class Estimate(msgspec.Struct, frozen=True):
    """A rate, or with `is_signed` a difference of two rates."""

    label: str
    value: float | None
    interval: Interval
    is_signed: bool = False

    @property
    def figure(self) -> str:
        return percent(self.value, self.is_signed)

    @property
    def range(self) -> str:
        ends = (percent(end, self.is_signed) for end in self.interval)
        return "" if self.value is None else " to ".join(ends)


def percent(value: float | None, is_signed: bool = False) -> str:
    return "-" if value is None else format(value, "+z.0%" if is_signed else ".0%")


def pass_rates(result: EvalResult) -> list[Estimate]:
    return [Estimate(ARMS[name], arm.pass_rate, arm.interval) for name, arm in result.arms.items()]


def lift(result: EvalResult) -> Estimate:
    return Estimate("Lift", result.lift.value, result.lift.interval, is_signed=True)


def trigger_rates(result: EvalResult) -> list[Estimate]:
    if not (rates := result.triggers):
        return []
    both = {
        True: Estimate("When it should", rates.recall, rates.recall_interval),
        False: Estimate("When it should not", rates.false_rate, rates.false_rate_interval),
    }
    tested = {case.should_trigger for case in result.cases}
    return [estimate for should, estimate in both.items() if should in tested]


def costs(result: EvalResult, name: Arm) -> list[str]:
    """Return the `COSTS` of an arm's mean attempt."""
    arm = result.arms[name]
    if not arm.attempts:
        return ["-"] * len(COSTS)
    tokens, usd = arm.usage.input_tokens + arm.usage.output_tokens, arm.usage.cost_usd
    cost = "unknown" if usd is None else format_cost(usd / arm.attempts)
    return [f"{tokens / arm.attempts:,.0f}", cost, f"{arm.seconds / arm.attempts:,.1f} s"]


def scope(result: EvalResult) -> str:
    attempts = counted(result.planned, "attempt")
    if result.finished < result.planned:
        attempts = f"{result.finished:,} of {attempts}"
    return f"{counted(len(result.cases), 'case')}, {attempts}"


def faults(case: CaseResult) -> Iterator[tuple[Attempt, str]]:
    """Yield what each graded attempt with the skill got wrong: a check, or its triggering."""
    for attempt in case.attempts_in("with_skill"):
        if attempt.is_error:
            continue
        for check in attempt.checks:
            if not check.passed:
                yield attempt, f"{check.text} ({check.evidence})"
        if {case.should_trigger, attempt.triggered} == {True, False}:
            yield attempt, f"The skill was {'' if attempt.triggered else 'not '}loaded."


def cause_of(attempt: Attempt) -> str:
    """Return why an attempt counts as an error."""
    ungraded = (check.evidence for check in attempt.checks if check.passed is None)
    return attempt.error.message if attempt.error else next(ungraded, "")


def caveats(result: EvalResult) -> list[str]:
    """Return what a reader must know before trusting the figures."""
    found = list(result.warnings)
    if result.error:
        found.append(f"It stopped early. {result.error.message}")
    if result.errors:
        attempts = (attempt for case in result.cases for attempt in case.attempts)
        causes = Counter(shorten(cause_of(each), 200) for each in attempts if each.is_error)
        common = " ".join(cause for cause, _ in causes.most_common(_MOST_CAUSES))
        found.append(f"The rates leave out {counted(result.errors, 'error')}. {common}")
    if written := sum(case.model_written for case in result.cases):
        found.append(f"A model wrote {written:,} of {counted(len(result.cases), 'case')}.")
    return found
