"""AgentRun's newer fields either act or are refused by name."""

from typing import get_args

import pytest

from skillyard import testing
from skillyard.testing import ScriptedModel
from skillyard.workflows.document import Retry, RetryClass
from tests.support.model_server import call, judged
from tests.workflows.building import (
    agent,
    escalate,
    failure,
    flow,
    node,
    open_yard,
    put,
    run,
    use,
    when,
)

A_DOLLAR_A_CALL = {"openai-chat:test": {"input": 50_000, "output": 100_000}}
LOOK = call("list_files")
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


@pytest.mark.parametrize(("most", "rounds", "fix"), [(2, 2, "max_turns"), (9, 3, "agent_rounds")])
def test_max_turns_only_lowers_the_hosts_limit(most, rounds, fix):
    model = ScriptedModel(*(testing.call("echo", value=number) for number in range(9)))
    step = agent(max_turns=most, context="fresh")
    error = failure(flow(step), model=model, limits={"agent_rounds": 3})
    assert (error.code, error.reason, len(model.requests)) == ("limit", "agent_rounds", rounds)
    assert fix in error.fix


def test_each_step_has_its_own_budget_and_a_map_may_collect_one_that_spent_it(rig):
    each = node("map", "all", itemsPath="two", maxConcurrency=1, onItemFailure="collect")
    rig.server.script(LOOK, LOOK, LOOK, call("submit", value={"text": "Hi"}))
    with rig.yard(prices=A_DOLLAR_A_CALL) as yard:
        result = yard.workflows.run(flow(each | {"body": agent(budget_usd=1.5)}), {"two": [1, 2]})
    assert (result.output["all"], result.usage.cost_usd) == ([None, {"text": "Hi"}], 4)
    assert "budget_usd" in result.output["all$failed"][0]["error"]["message"]


def test_a_steps_budget_counts_what_it_spent_before_a_resume(rig):
    rig.server.script(LOOK, LOOK)
    with rig.yard(prices=A_DOLLAR_A_CALL, ask=["list_files"]) as yard:
        result = yard.runs.approve(yard.workflows.run(flow(agent(budget_usd=1))).run_id)
    assert (result.error.code, result.error.reason, result.usage.cost_usd) == (
        "limit",
        "cost_usd",
        1,
    )


@pytest.mark.parametrize("ask", [[], ["list_files"]])
def test_a_steps_budget_counts_its_verify_also_after_a_resume(rig, ask):
    step = agent(budget_usd=2.5, verify={"out": "Rating"})
    each = node("map", "all", itemsPath="one", onItemFailure="collect", body=step)
    rig.server.script(call("submit", value={"text": "Hi"}), judged(urgent=False), LOOK, LOOK)
    with rig.yard(prices=A_DOLLAR_A_CALL, ask=ask) as yard:
        result = yard.workflows.run(flow(each), {"one": [1]})
        result = yard.runs.approve(result.run_id) if ask else result
    assert result.usage.cost_usd == 3
    assert "budget_usd" in result.output["all$failed"][0]["message"]


def test_a_budget_with_no_price_fails_before_any_call():
    model = ScriptedModel()
    model.name = "unlisted"
    result = run(flow(put("a", 1), agent(budget_usd=1)), model=model)
    assert (result.error.code, result.calls["tool"]) == ("price_unknown", 0)


@pytest.mark.parametrize(
    ("code", "classes"),
    [
        ("effect_timeout", {"timeout"}),
        ("effect_exit", {"exit"}),
        ("effect_transport", {"connection", "http_5xx", "http_429"}),
    ],
)
def test_a_retry_code_stands_for_its_classes(code, classes):
    assert set(filter(Retry(attempts=2, on=[code]).covers, get_args(RetryClass))) == classes


def test_a_call_is_retried_on_a_code():
    faults = [ConnectionResetError()]

    def fetch():
        if faults:
            raise faults.pop()
        return "ok"

    step = use("fetch", "got", retry={"attempts": 2, "backoff_s": 0, "on": ["effect_transport"]})
    assert run(flow(step), tools=[fetch]).output == {"got": "ok"}
