from math import comb

import pytest

from skillyard.core.messages import Usage
from skillyard.evals.intervals import interval
from skillyard.evals.results import CaseResult, WeakCheck
from skillyard.evals.summary import FEWEST_CASES
from skillyard.evals.thresholds import shortfalls
from tests.evals.graded import attempt, case, result_of
from tests.evals.simulation import WORLDS, simulate


@pytest.mark.parametrize("world", WORLDS)
def test_the_interval_covers_the_true_lift_and_a_useless_skill_rarely_helps(world):
    covered, helps = simulate(world, cases=10, attempts=3, trials=600)
    assert covered >= 0.92
    assert WORLDS[world][1] or helps <= 0.05


@pytest.mark.parametrize("cases", [10, 11, 15, 30, 60])
@pytest.mark.parametrize(("other", "low"), [(0, 0), (0, -1), (-1, -1)])
def test_coverage_holds_exactly_at_every_rate_when_cases_are_of_two_kinds(cases, other, low):
    found = [interval([1] * k + [other] * (cases - k), low, 1) for k in range(cases + 1)]
    for share in (step / 200 for step in range(201)):
        truth = share + (1 - share) * other
        held = [k for k, (start, end) in enumerate(found) if start <= truth <= end]
        assert sum(comb(cases, k) * share**k * (1 - share) ** (cases - k) for k in held) >= 0.92


@pytest.mark.parametrize(
    ("new", "old", "verdict"),
    [("p p p", "f f f", "helps"), ("f f f", "p p p", "hurts"), ("p p p", "p p p", "unclear")],
)
def test_five_cases_that_agree_give_a_verdict_and_intervals_with_width(new, old, verdict):
    result = result_of(*[case(new, old)] * FEWEST_CASES)
    assert result.verdict == verdict
    low, high = result.lift.interval
    assert -1 <= low <= result.lift.value <= high <= 1
    assert high - low > 0.5
    for arm in result.arms.values():
        assert 0 <= arm.interval[0] < arm.interval[1] <= 1


def test_many_attempts_do_not_make_up_for_too_few_cases():
    result = result_of(*[case("p " * 50, "f " * 50)] * (FEWEST_CASES - 1))
    assert (result.verdict, result.lift.value) == ("unclear", 1)
    assert "Too few cases" in result.reason


def test_each_case_weighs_the_same_whatever_its_checks_and_attempts():
    result = result_of(case("pppp pppp pppp", "ppff"), case("f", "f"))
    assert [arm.pass_rate for arm in result.arms.values()] == [0.5, 0.25]
    assert result.lift.value == 0.25


def test_errors_are_counted_apart_and_their_case_is_left_unpaired():
    result = result_of(case("p ! ?", "f"), case("f", "! !"))
    assert (result.errors, result.lift.value, result.lift.cases) == (4, 1, 1)
    assert [(arm.pass_rate, arm.errors) for arm in result.arms.values()] == [(0.5, 2), (0, 2)]


def test_an_eval_of_errors_has_no_rates_and_does_not_pass():
    result = result_of(case("!", "!"))
    assert (result.verdict, result.lift.value) == ("unclear", None)
    assert result.arms["with_skill"].pass_rate is None
    assert shortfalls(result) == ["These cases have only errors in an arm: a."]


def test_only_a_check_that_always_passes_in_both_arms_is_pointed_out():
    result = result_of(case("ppp ppp", "ppf pff"), case("p", "!", id="b"))
    assert result.weak_checks == [WeakCheck("a", "check 1")]


def test_a_check_that_an_old_version_passes_too_is_not_weak():
    attempts = [attempt("with_skill", "p"), attempt("old_skill", "p")]
    assert result_of(CaseResult(id="a", prompt="", attempts=attempts)).weak_checks == []


def test_trigger_rates_are_means_of_cases_and_stay_out_of_the_arms():
    def trigger(should, *seen):
        attempts = [attempt("with_skill", "", triggered=each, usage=Usage(7)) for each in seen]
        return CaseResult(id="t", prompt="", should_trigger=should, attempts=attempts)

    result = result_of(trigger(True, True, True, None), trigger(True, False), trigger(False, False))
    assert (result.triggers.recall, result.triggers.false_rate) == (0.5, 0)
    assert (result.arms["with_skill"].attempts, result.usage.input_tokens) == (0, 35)
    assert result_of(trigger(True, True)).triggers.false_rate is None
    assert result_of(case("p", "f")).triggers is None


def test_a_minimum_is_met_at_its_value_and_never_by_an_unfinished_eval():
    cases = [case("pppppppfff", "ppppffffff")]
    assert shortfalls(result_of(*cases), min_lift=0.3, min_pass=0.7) == []
    assert len(shortfalls(result_of(*cases), min_lift=0.31, min_pass=0.71)) == 2
    assert shortfalls(result_of(case("f", "p")), min_lift=0)
    assert shortfalls(result_of(*cases, status="interrupted"))
