"""Graded attempts, made by hand."""

from skillyard.core.errors import Failure
from skillyard.core.results import SkillRef
from skillyard.evals.results import Attempt, CaseResult, CheckResult
from skillyard.evals.summary import summarize

OUTAGE = Failure("model_unavailable", "The server is down.")


def attempt(arm, marks, number=1, **more):
    """`marks` has a letter for each check: p passed, f failed, ? ungraded. "!" is an outage."""
    if marks == "!":
        return Attempt(arm=arm, run_id="run_1", number=number, error=OUTAGE)
    passed = {"p": True, "f": False, "?": None}
    checks = [CheckResult(f"check {n}", passed[mark], "seen") for n, mark in enumerate(marks, 1)]
    return Attempt(arm=arm, run_id="run_1", number=number, checks=checks, **more)


def case(with_skill, without_skill, id="a"):
    """Each arm is its attempts' marks, with spaces between."""
    arms = {"with_skill": with_skill, "without_skill": without_skill}
    attempts = [
        attempt(arm, marks, number)
        for arm, text in arms.items()
        for number, marks in enumerate(text.split(), 1)
    ]
    return CaseResult(id=id, prompt="Do it.", attempts=attempts)


def result_of(*cases, **more):
    planned = sum(len(each.attempts) for each in cases)
    about = {"eval_id": "eval_1", "status": "completed", "model": "test", "planned": planned}
    return summarize(cases, skill=SkillRef("notes", "sha256:" + "ab" * 32), **about | more)
