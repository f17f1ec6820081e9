"""A number stays exact on its way through a run, or is refused with its place."""

from decimal import Decimal

import pytest

from skillyard import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolCall
from skillyard.testing import ScriptedModel
from skillyard.workflows.loading import parse
from tests.workflows.building import (
    agent,
    escalate,
    failure,
    flow,
    node,
    open_yard,
    output,
    put,
    python,
    run,
    shell,
    use,
    when,
)

ODD = 2**53 + 1
NUMBERS = [ODD, -ODD, 10**30 + 1, 0.1, 1e18, 1.5e300, 5e-324]


@pytest.mark.parametrize(
    "step",
    [
        put("out", "{numbers}"),
        python("lambda state: state['numbers']", "out"),
        node("code", "out", code="state.numbers"),
        node("call", "out", via="executor", code="input.n", input={"n": "{numbers}"})
        | {"out": "Any", "deadline_s": 60},
    ],
    ids=["tool", "python", "javascript", "executor"],
)
def test_numbers_pass_through_a_step_and_the_ledger(step):
    with open_yard(allow_code=True) as yard:
        result = yard.workflows.run(flow(step, path="out"), {"numbers": NUMBERS})
        assert repr(yard.runs.result(result.run_id).output) == repr(NUMBERS)


def test_numbers_pass_through_a_command():
    step = shell("printf %s $N", env={"N": "{numbers}"})
    printed = output(flow(step, path="ran.stdout"), {"numbers": NUMBERS}, allow_shell=True)
    assert repr(parse(printed, Limits()).data) == repr(NUMBERS)


@pytest.mark.parametrize("number", ["0.1234567890123456789", "9007199254740993.0", "1e-400"])
@pytest.mark.parametrize(
    ("text", "place"), [('{"a": [1.50, %s]}', "`a.1`"), ("b: 1.50\na: %s", "line 2")]
)
def test_a_number_that_a_float_would_change_is_refused_with_its_place(number, text, place):
    with pytest.raises(SkillyardError, match="would not stay exact") as caught:
        parse(text % number, Limits(), "input")
    assert place in caught.value.message


@pytest.mark.parametrize("code", ["2 ** 53 + 1", "0 / 0", "1 / 0", "JSON.parse('1e30')"])
def test_javascript_cannot_return_a_number_that_it_may_have_changed(code):
    error = failure(flow(node("code", code=f"({{a: [{code}]}})")), allow_code=True)
    assert (error.code, "result.a.0 is" in error.message) == ("code_transform_failed", True)


def test_a_threshold_is_not_rounded():
    gate = flow(escalate(when("gte", "n", n=ODD)))
    assert [run(gate, {"n": n}).status for n in (ODD - 1, ODD)] == ["completed", "waiting"]


@pytest.mark.parametrize("number", [ODD, "0.1234567890123456789"])
def test_a_tool_never_gets_a_rounded_argument(number):
    def rough(amount: float) -> float:
        """Give it back."""
        return amount

    def exact(amount: Decimal) -> Decimal:
        """Give it back."""
        return amount

    steps = [use(name, "out", args={"amount": "{n}"}) for name in ("rough", "exact")]
    error = failure(flow(steps[0]), {"n": number}, tools=[rough])
    assert "`amount` would not stay exact" in error.message
    assert output(flow(steps[1], path="out"), {"n": number}, tools=[exact]) == str(number)


def test_a_tools_nan_is_not_null():
    def mean() -> list[float]:
        """Of nothing."""
        return [float("nan"), float("-inf")]

    assert output(flow(use("mean", "out"), path="out"), tools=[mean]) == ["nan", "-inf"]


def test_a_submitted_number_is_exact_and_so_is_its_schema():
    tries = ("0.1234567890123456789", 10**30, 10**30 + 1)
    model = ScriptedModel(*(ToolCall(f"c{n}", "submit", f'{{"value": {n}}}') for n in tries))
    document = flow(agent(out="Id"), path="draft", schemas={"Id": {"not": {"const": 10**30}}})
    assert output(document, model=model) == 10**30 + 1
