"""Grades one finished attempt. Each command and each question to a judge is a run of its own.

The same attempt always asks for the same runs, so grading it again pays for nothing twice.
"""

from collections.abc import Sequence

import msgspec

from skillyard.core.cases import (
    Case,
    Check,
    Command,
    FileExists,
    Judged,
    Pattern,
    Phrase,
    RanScript,
)
from skillyard.core.errors import Failure
from skillyard.core.events import Event, Input
from skillyard.core.jobs import Job
from skillyard.core.messages import NO_USAGE, Usage
from skillyard.core.results import RunResult
from skillyard.evals import checks
from skillyard.evals.judge import Judge, check_judged, judge_services, show_to
from skillyard.evals.judge_prompt import Shown
from skillyard.evals.results import CheckResult
from skillyard.evals.work import Run, Ungraded, Work
from skillyard.runtime.request import TaskOptions
from skillyard.runtime.services import Services


class Grade(msgspec.Struct, frozen=True):
    """The results of an attempt's checks, in the case's order. `usage` is the judge's."""

    checks: tuple[CheckResult, ...]
    error: Failure | None = None
    usage: Usage = NO_USAGE


async def grade(
    services: Services,
    case: Case,
    events: Sequence[Event],
    run: Run,
    *,
    judge: Judge = Judge(),  # noqa: B008
    case_folder: Sequence[Input] = (),
) -> Grade:
    """Grade the attempt with these events. `case_folder` has the files that a command may use.

    The checks that need no model come first. After an error the judge is asked no more, since the
    attempt will not count.
    """
    work, usage = Work.of(events), NO_USAGE
    shown: Shown | None = None

    async def metered(part: str, host: Services, job: Job, options: TaskOptions) -> RunResult:
        nonlocal usage
        result = await run(part, host, job, options)
        usage += result.usage
        return result

    async def decide(check: Check, part: str) -> CheckResult:
        nonlocal shown
        match check:
            case Phrase():
                return checks.check_phrase(check, work)
            case Pattern():
                return await checks.check_pattern(check, work, services.settings.limits)
            case FileExists():
                return checks.check_file(check, work)
            case RanScript():
                return checks.check_script(check, work)
            case Command():
                return await checks.check_command(check, work, case_folder, services, run, part)
            case Judged():
                judging = judge_services(services, judge)
                shown = shown or await show_to(judging, case, work)
                return await check_judged(check, shown, judging, metered, part)

    results = [CheckResult(check.text, None, "Skipped after an error.") for check in case.checks]
    error: Failure | None = None
    for at, check in sorted(enumerate(case.checks), key=lambda each: isinstance(each[1], Judged)):
        if error and isinstance(check, Judged):
            break
        try:
            results[at] = await decide(check, f"check{at + 1}")
        except Ungraded as fault:
            results[at] = CheckResult(check.text, None, fault.message)
            error = error or fault.failure
    return Grade(tuple(results), error, usage)
