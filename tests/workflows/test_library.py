"""`Skillyard.workflows`: the result, the trace, stopping, and the tool for a model."""

import asyncio
import hashlib
import json

import pytest

from skillyard import Skillyard, Worker
from skillyard.testing import ScriptedModel, call
from tests.workflows.building import (
    Judge,
    agent,
    flow,
    node,
    open_yard,
    output,
    put,
    python,
    run,
    shell,
    submit,
    use,
)

TOKEN = "tok-1234567890"


def test_the_digest_is_of_the_compact_sorted_json():
    document = flow(put("a", "é"))
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    digest = f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
    with open_yard() as yard:
        assert yard.workflows.run(document).digest == digest
        assert yard.workflows.inspect(dict(reversed(document.items()))).digest == digest


def test_the_result_counts_calls_and_can_be_read_again():
    model = ScriptedModel(call("echo", value=1), submit(text="ok"))
    document = flow(put("a", 1), agent(), node("judge", "r", state={"a": 1}, out="Rating"))
    with open_yard(model, judge=Judge({"urgent": True})) as yard:
        result = yard.workflows.run(document)
        assert result.calls == {"agent": 1, "judge": 1, "tool": 2}
        assert yard.runs.result(result.run_id) == result


def test_fields_for_other_runners_are_accepted():
    unused = {
        "metadata": {"a": 1},
        "budget": {},
        "samples": 3,
        "voteField": "x",
        "where": "sandbox",
    }
    assert output(flow(put("a", 1, **unused), metadata={})) == {"a": 1}


def test_a_workflow_with_no_judgement_needs_no_model():
    with Skillyard(skill_dirs=[]) as yard:
        assert not yard.workflows.inspect(flow()).needs_model
        assert yard.workflows.run(flow(), {"a": 1}).output == {"a": 1}


def test_a_huge_output_is_given_whole():
    def big() -> dict:
        return {"text": "x" * (17 << 20)}

    with open_yard(tools=[big]) as yard:
        result = yard.workflows.run(flow(use("big", "a"), path="a.text"))
        assert (result.error, len(result.output)) == (None, 17 << 20)
        assert len(yard.runs.result(result.run_id).output) == 17 << 20


def test_an_observer_that_raises_does_not_fail_the_run():
    assert output(flow(put("a", 1)), options={"on_event": lambda event: 1 / 0}) == {"a": 1}


def test_a_secret_reaches_a_command_and_no_record_model_or_judge(monkeypatch, home):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    model, judge = ScriptedModel(submit(text="ok")), Judge({"urgent": True})
    steps = shell('echo "${#SHOP_TOKEN} $SHOP_TOKEN"'), put("a", "{given}"), agent()
    document = flow(*steps, node("judge", "r", state={"all": "{state}"}, out="Rating"))
    with open_yard(model, judge=judge, allow_shell=True, secrets=["SHOP_TOKEN"]) as yard:
        result = yard.workflows.run(document, {"given": TOKEN})
        events = yard.runs.events(result.run_id)
    assert result.output["ran"]["stdout"].startswith("14 ")
    assert TOKEN not in repr([result, events, model.requests, judge.asked])
    assert not any(TOKEN.encode() in f.read_bytes() for f in home.rglob("*") if f.is_file())


def test_the_trace_is_read_in_pages():
    with open_yard() as yard:
        run_id = yard.workflows.run(flow(put("a", 1), put("b", 2))).run_id
        paged = []
        while page := yard.runs.events(run_id, after=paged[-1].seq if paged else 0, limit=3):
            assert len(page) <= 3
            paged += page
        assert paged == yard.runs.events(run_id)
    assert [event.data.label for event in paged if event.type == "step.started"] == ["a", "b"]


def test_cancelling_stops_a_workflow():
    began, events = asyncio.Event(), []

    async def hang() -> None:
        began.set()
        await asyncio.Event().wait()

    async def stop(yard):
        document = flow(use("hang", "a"), put("b", 1))
        running = asyncio.create_task(yard.workflows.arun(document, on_event=events.append))
        await began.wait()
        await yard.runs.acancel(events[0].run_id)
        return await running

    with open_yard(tools=[hang]) as yard:
        result = asyncio.run(stop(yard))
    assert (result.status, result.calls["tool"]) == ("cancelled", 1)


def tool_says(**arguments):
    model = ScriptedModel(call("run_workflow", **arguments), "Done.")
    with open_yard() as host, open_yard(model, [host.workflows.tool()]) as yard:
        assert yard.run("Write a workflow.").output == "Done."
    return model.requests[-1].messages[-1].text


def test_a_model_can_run_a_workflow_that_it_wrote():
    said = json.loads(tool_says(workflow=flow(put("b", "{a}"), path="b"), input={"a": 5}))
    assert (said["status"], said["output"]) == ("completed", 5)


def test_a_model_can_check_without_running():
    said = tool_says(workflow=flow(put("b", 1)), check_only=True)
    assert json.loads(said) == {"valid": True, "problems": [], "warnings": []}


def test_a_model_is_told_of_a_bad_input():
    assert '"text" is a required' in tool_says(workflow=flow(input={"schemaId": "Reply"}))


def test_code_and_shell_stay_off_for_a_model():
    said = json.loads(tool_says(workflow=flow(python("lambda s: 1"), shell("true"))))
    assert [each["code"] for each in said["problems"]] == ["code_not_allowed", "shell_not_allowed"]


@pytest.mark.parametrize("allow_shell", [False, True])
def test_an_agent_that_a_model_wrote_has_a_shell_only_if_the_host_allowed_one(allow_shell):
    model = ScriptedModel(call("submit", value={"text": "Hi"}))
    author = ScriptedModel(call("run_workflow", workflow=flow(agent())), "Done.")
    with (
        open_yard(model, allow_shell=allow_shell) as host,
        open_yard(author, [host.workflows.tool()]) as yard,
    ):
        yard.run("Write a workflow.")
    assert ("bash" in [spec.name for spec in model.requests[0].tools]) == allow_shell


def test_files_given_to_a_run_are_in_its_workspace(tmp_path):
    (given := tmp_path / "a.txt").write_text("Hello")
    document = flow(use("read_file", "got", args={"path": "a.txt"}), path="got")
    assert "Hello" in run(document, options={"files": [given]}).output


def test_an_unknown_option_is_refused():
    with pytest.raises(TypeError, match="colour"):
        run(flow(), options={"colour": 1})


def test_a_workflow_is_queued_once_for_its_key_and_a_worker_runs_it():
    document = flow(put("a", 1))
    with open_yard() as yard:
        queued, again = (yard.workflows.submit(document, idempotency_key="k") for _ in "12")
        assert (queued.status, again.run_id) == ("queued", queued.run_id)
        asyncio.run(Worker(yard).drain())
        done = yard.runs.result(queued.run_id)
        assert (done.status, done.output) == ("completed", yard.workflows.run(document).output)
