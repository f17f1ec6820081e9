"""Each error has a code, names its step and a fix, and holds no submitted value."""

import asyncio

import pytest

from skillyard import SkillyardError
from skillyard.testing import ScriptedModel
from tests.workflows.building import (
    Judge,
    agent,
    chain,
    child,
    failure,
    flow,
    node,
    open_yard,
    put,
    python,
    run,
    shell,
    submit,
    use,
)

PRIVATE = "card 4242-4242"
GIVEN = {"note": PRIVATE, "notes": [PRIVATE], "none": []}


def assert_names_its_step(error, step="/root/steps/0"):
    assert (error.step, error.message[:6], bool(error.fix)) == (step, "Step '", True)
    assert "4242" not in repr(error)


@pytest.mark.parametrize(
    ("reason", "step"),
    [
        ("required_nonempty", put("a", 1, requires=["none"])),
        ("missing_interpolation", put("a", "{note} {note.gone}")),
        ("expected_list", node("map", "a", itemsPath="note", body=chain())),
        ("expected_list", node("sift", "a", itemsPath="note", out="Rating")),
        ("empty_selection", node("pick", "a", itemsPath="none", describe="", instructions="?")),
        ("missing_map_result", node("map", "a", itemsPath="notes", body=chain(), resultPath="x")),
        ("parallel_write_conflict", node("parallel", branches=[python("lambda s: {'a': 1}")] * 2)),
    ],
)
def test_state_invalid_gives_its_reason(reason, step):
    error = failure(flow(step), GIVEN, allow_code=True)
    assert (error.code, error.reason) == ("state_invalid", reason)
    assert_names_its_step(error)


@pytest.mark.parametrize(
    ("code", "step"),
    [
        ("input_invalid", child(input={"text": "{notes}"}, schemas={"Any": {"maxProperties": 0}})),
        ("output_invalid", put("a", {"text": "{notes}"}, out="Reply")),
        ("output_invalid", child(input={"text": "{notes}"}, out="Reply")),
        ("code_transform_failed", python("lambda s: int(s['note'])")),
        ("verification_failed", agent(verify={"out": "Rating"})),
        ("effect_deadline_exceeded", shell("sleep 600", env={"A": "{note}"}, deadline_s=0.05)),
    ],
)
def test_a_failed_step_has_a_code(code, step):
    model, judge = ScriptedModel(*[submit(text=PRIVATE)] * 2), Judge(*[{"urgent": False}] * 2)
    error = failure(flow(step), GIVEN, model=model, judge=judge, allow_code=True, allow_shell=True)
    assert error.code == code
    assert_names_its_step(error)


def test_an_agents_misfit_is_not_quoted():
    error = failure(flow(agent()), model=ScriptedModel(*[submit(text=[PRIVATE])] * 3))
    assert error.code == "output_invalid"
    assert_names_its_step(error)


@pytest.mark.parametrize("output", [{"schemaId": "Reply"}, {"schemaId": "Any", "path": "text.1"}])
def test_an_output_that_is_absent_or_does_not_fit_is_invalid(output):
    error = failure(flow(output=output), {"text": [PRIVATE]})
    assert (error.code, error.step) == ("output_invalid", "/root")
    assert "4242" not in repr(error)


def test_a_call_still_pending_at_its_deadline_is_not_retried():
    async def hang() -> None:
        await asyncio.Event().wait()

    step = use("hang", "a", deadline_s=0.01, retry={"attempts": 3, "on": ["timeout"]})
    result = run(flow(step), tools=[hang])
    assert (result.error.code, result.calls["tool"]) == ("effect_deadline_exceeded", 1)


def test_a_call_whose_outcome_nobody_knows_can_be_failed():
    async def interrupt(yard):
        await asyncio.wait([asyncio.create_task(yard.workflows.arun(flow(use("pay", "a"))))])

    async def pay() -> None:
        raise asyncio.CancelledError

    with open_yard(tools=[pay]) as yard:
        asyncio.run(interrupt(yard))
        waiting = yard.runs.resume(yard.runs.list()[0].run_id)
        assert waiting.waiting[0].reason == "outcome_unknown"
        error = yard.runs.resolve(waiting.run_id, "fail").error
    assert error.code == "effect_outcome_unknown"
    assert_names_its_step(error)


@pytest.mark.parametrize(
    ("limit", "step"),
    [
        ("workflow_tool_calls", put("a", "{note}")),
        ("agent_calls", agent()),
        ("judge_calls", node("judge", "a", state={"a": "{note}"}, out="Rating")),
    ],
)
def test_a_limit_is_named_and_shared_with_children(limit, step):
    host = {"model": ScriptedModel(submit(text="a")), "judge": Judge({"urgent": True})}
    document = flow(step, child(step, input={"note": "{note}"}), budget={limit: 99})
    error = failure(document, GIVEN, limits={limit: 1}, **host)
    assert (error.code, error.reason) == ("limit", limit)
    assert_names_its_step(error, "/root/steps/1/workflow/root/steps/0")


@pytest.mark.parametrize(
    ("code", "document"),
    [
        ("workflow_invalid", flow(agent(), use("gone", "a"))),
        ("input_invalid", flow(agent(), input={"schemaId": "Reply"})),
    ],
)
def test_a_bad_document_or_input_is_refused_before_anything_runs(code, document):
    model = ScriptedModel()
    with open_yard(model) as yard:
        with pytest.raises(SkillyardError) as refusal:
            yard.workflows.run(document, {"text": [PRIVATE]})
        assert (refusal.value.code, model.requests, yard.runs.list()) == (code, [], [])
    assert "4242" not in repr(refusal.value.failure)
