"""AgentRun's newer fields either act or are refused by name."""

import pytest

from tests.workflows.building import agent, escalate, flow, node, open_yard, put, when

ASK = {"predicate": "ask", "instructions": "Risky?"}


def judge(**more):
    return node("judge", "r", state={}, out="Rating", **more)


@pytest.mark.parametrize(
    ("step", "name", "instead"),
    [
        (agent(context="fork"), "context: fork", "fresh"),
        (judge(provider="x"), "provider", "--model"),
        (judge(evidence="required"), "evidence: required", "if_supported"),
        (escalate(ASK | {"model": "x"}), "model", "--model"),
        (
            put("a", 1, retry={"attempts": 2, "on": ["output_invalid"]}),
            "output_invalid",
            "effect_exit",
        ),
    ],
)
def test_an_unsupported_field_is_named_with_what_to_use(step, name, instead):
    with open_yard() as yard:
        [problem] = yard.workflows.check(flow(step))
    assert problem.code == "unsupported_field"
    assert name in problem.message and instead in problem.fix


@pytest.mark.parametrize(
    "step",
    [
        judge(timeoutMs=120_001),
        agent(max_turns=0),
        agent(budget_usd=0),
        escalate({"predicate": "not", "of": ASK}),
        escalate(when("field_type", "", type="integer")),
    ],
)
def test_a_value_out_of_range_is_one_problem(step):
    with open_yard() as yard:
        assert len(yard.workflows.check(flow(step))) == 1
