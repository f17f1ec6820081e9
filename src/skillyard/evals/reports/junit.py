"""An eval as JUnit XML: a test for each case with the skill, and one for the eval as a whole."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, indent, tostring

from skillyard.core.text import shorten
from skillyard.evals.reports import wording
from skillyard.evals.reports.markup import tag
from skillyard.evals.results import Attempt, CaseResult, EvalResult


def junit(result: EvalResult, shortfalls: Sequence[str]) -> str:
    """Return the document. The other arm is meant to fail, so its checks are not tests."""
    lift = wording.lift(result)
    verdict = f"{result.verdict}: lift {lift.figure} ({lift.range or 'unknown'}). {result.reason}"
    whole = [_problem("failure", shortfalls), tag("system-out", verdict)]
    tests = [_test(result, case) for case in result.cases]
    tests.append(tag("testcase", *whole, classname=result.skill.name, name="the eval", time=0))

    def count(outcome: str) -> int:
        return sum(test.find(outcome) is not None for test in tests)

    totals = {"tests": len(tests), "failures": count("failure"), "errors": count("error")}
    suite = tag("testsuite", *tests, name=result.skill.name, skipped=count("skipped"), **totals)
    root = tag("testsuites", suite, name=result.eval_id, **totals)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _test(result: EvalResult, case: CaseResult) -> Element:
    attempts = case.attempts_in("with_skill")
    graded = [attempt for attempt in attempts if not attempt.is_error]
    if graded:
        outcome = _problem("failure", [line for each in graded for line in _faults(case, each)])
    elif attempts:
        outcome = _problem("error", [wording.cause_of(attempt) for attempt in attempts])
    else:
        outcome = tag("skipped", message="The eval did not reach it.")
    name, seconds = f"{case.id}: {shorten(case.prompt, 80)}", sum(a.seconds for a in attempts)
    return tag("testcase", outcome, classname=result.skill.name, name=name, time=f"{seconds:.3f}")


def _faults(case: CaseResult, attempt: Attempt) -> list[str]:
    faults = [f"{check.text} ({check.evidence})" for check in attempt.checks if not check.passed]
    if {case.should_trigger, attempt.triggered} == {True, False}:
        faults.append(f"The skill was {'' if attempt.triggered else 'not '}loaded.")
    return [f"Attempt {attempt.number}, {attempt.run_id}: {fault}" for fault in faults]


def _problem(kind: str, lines: Sequence[str]) -> Element | None:
    return tag(kind, "\n".join(lines), message=shorten(lines[0], 200)) if lines else None
