"""An eval as JUnit XML: a test for each case with the skill, and one for the eval as a whole."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, indent, tostring

from skillyard.core.text import shorten
from skillyard.evals.reports import wording
from skillyard.evals.reports.markup import tag
from skillyard.evals.results import CaseResult, EvalResult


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
    if not all(attempt.is_error for attempt in attempts):
        lines = [f"Attempt {a.number}, {a.run_id}: {fault}" for a, fault in wording.faults(case)]
        outcome = _problem("failure", lines)
    elif attempts:
        outcome = _problem("error", [wording.cause_of(attempt) for attempt in attempts])
    else:
        outcome = tag("skipped", message="The eval did not reach it.")
    name, seconds = f"{case.id}: {shorten(case.prompt, 80)}", sum(a.seconds for a in attempts)
    return tag("testcase", outcome, classname=result.skill.name, name=name, time=f"{seconds:.3f}")


def _problem(kind: str, lines: Sequence[str]) -> Element | None:
    return tag(kind, "\n".join(lines), message=shorten(lines[0], 200)) if lines else None
