"""The rule by which an eval passes or fails in CI."""

from skillyard.core.text import some_of
from skillyard.evals.results import CaseResult, EvalResult


def shortfalls(
    result: EvalResult, min_lift: float | None = None, min_pass: float | None = None
) -> list[str]:
    """Return each reason why the eval does not pass. A threshold is held against the mean."""
    found = []
    if result.status != "completed":
        done = f"{result.finished:,} of {result.planned:,} attempts"
        found.append(f"The eval is {result.status}, with {done} done.")
    if lost := [str(case.id) for case in result.cases if _is_lost(case)]:
        found.append(f"These cases have only errors in an arm: {some_of(lost)}.")
    for name, value, least in [
        ("lift", result.lift.value, min_lift),
        ("pass rate", result.arms["with_skill"].pass_rate, min_pass),
    ]:
        if least is not None and (value is None or value < least):
            shown = "unknown" if value is None else f"{value:g}"
            found.append(f"The {name} is {shown}, and must be at least {least:g}.")
    return found


def _is_lost(case: CaseResult) -> bool:
    tried = {attempt.arm for attempt in case.attempts}
    return tried != {attempt.arm for attempt in case.attempts if not attempt.is_error}
