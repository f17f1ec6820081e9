"""A workflow that waits for people, is resumed, or is cancelled."""

import asyncio
import json

import pytest

from skillyard import SkillyardError
from tests.durability.workflow_parts import (
    agent,
    both,
    chain,
    child,
    collecting,
    each,
    flow,
    gate,
    use,
    writer,
)


class Crash(BaseException):
    """Ends the owner of a run, and leaves the run as a kill would."""


@pytest.fixture
def sent():
    return []


@pytest.fixture
def yard(rig, sent):
    async def send(name: str):
        sent.append(name)
        if name == "crash" and sent.count(name) == 1:
            raise Crash
        if name == "bad":
            raise ValueError("no such name")
        return name.upper()

    async def pay(name: str):
        return await send(name)

    with rig.yard(tools=[send, pay], ask=["pay"]) as yard:
        yield yard


def crashed(yard, document, given=None):
    with pytest.raises(Crash):
        yard.workflows.run(document, given)
    return yard.runs.list()[0].run_id


def asked(result):
    return {each.summary or each.arguments["name"]: each.request_id for each in result.waiting}


def test_branches_wait_at_once_and_are_answered_one_by_one(rig, yard, sent):
    rig.server.script(*[writer("pay")] * 2)
    gated = each("names", chain(gate("{item}"), use("send", name="{item}")), resultPath="send")
    document = flow(both(gated | {"maxConcurrency": 1}, use("pay", name="c"), agent("d", ["pay"])))
    result = yard.workflows.run(document, {"names": ["a", "b"]})
    requests = asked(result)
    with pytest.raises(SkillyardError, match="waits for 4 answers"):
        yard.runs.approve(result.run_id)
    for done, name in enumerate("bdca"):
        assert (result.status, asked(result), sent) == ("waiting", requests, list("bdca"[:done]))
        result = yard.runs.approve(result.run_id, request_id=requests.pop(name))
    assert [result.output[key] for key in ("all", "pay", "draft")] == [
        ["A", "B"],
        "C",
        {"text": "d 1"},
    ]
    assert (sent, len(rig.server.requests)) == (list("bdca"), 2)


def test_an_effect_under_way_settles_before_the_run_waits(rig):
    is_asked = asyncio.Event()

    async def slow():
        await is_asked.wait()
        await asyncio.sleep(0.05)
        return "done"

    def watch(event):
        if getattr(event.data, "reason", None) == "escalation":
            is_asked.set()

    with rig.yard(tools=[slow]) as yard:
        result = yard.workflows.run(flow(both(gate("Go?"), use("slow"))), on_event=watch)
        types = [event.type for event in yard.runs.events(result.run_id)]
        assert types[-3:] == ["effect.settled", "step.ended", "run.waiting"]
        assert yard.runs.approve(result.run_id).output == {"slow": "done"}


def test_a_denial_fails_only_its_item_where_failures_are_collected(yard, sent):
    document = flow(collecting("names", use("pay", name="{item}")))
    result = yard.workflows.run(document, {"names": ["a", "b"]})
    yard.runs.deny(result.run_id, "Too dear.", request_id=asked(result)["a"])
    output = yard.runs.approve(result.run_id).output
    assert (output["all"], output["failed"][0]["error"]["code"]) == ([None, "B"], "denied")
    assert sent == ["b"]


def test_a_failed_item_withdraws_what_it_asked(yard):
    body = both(gate("{item}"), use("send", name="{item}"))
    document = flow(collecting("names", body, resultPath="send"), output="all")
    result = yard.workflows.run(document, {"names": ["bad", "b"]})
    assert list(asked(result)) == ["b"]
    assert yard.runs.approve(result.run_id).output == [None, "B"]


@pytest.mark.parametrize(
    ("how", "output", "error", "calls"),
    [
        ("retry", ["A", "CRASH", "C"], None, ["a", "crash", "c", "crash"]),
        ("result", ["A", {"by": "hand"}, "C"], None, ["a", "crash", "c"]),
        ("fail", None, "effect_outcome_unknown", ["a", "crash", "c"]),
    ],
)
def test_a_doubt_waits_for_a_person(yard, sent, how, output, error, calls):
    document = flow(each("names", use("send", name="{item}"), maxConcurrency=1), output="all")
    run_id = crashed(yard, document, {"names": ["a", "crash", "c"]})
    [doubt] = yard.runs.resume(run_id).waiting
    assert (doubt.reason, doubt.arguments) == ("outcome_unknown", {"name": "crash"})
    result = yard.runs.resolve(run_id, how, {"by": "hand"})
    assert (result.output, result.error and result.error.code, sent) == (output, error, calls)
    assert any("unknown" in text for text in result.warnings) == (how != "result")


def crashed_in_a_shell_step(rig, output):
    def die(event):
        if event.type == "effect.prepared":
            raise Crash

    shell = {"node": "call", "label": "say", "via": "shell", "command": "echo real"}
    document = flow(shell | {"as": "said", "deadline_s": 60}, output=output)
    with rig.yard(allow_shell=True) as yard:
        with pytest.raises(Crash):
            yard.workflows.run(document, on_event=die)
        return yard.runs.list()[0].run_id


def test_the_command_line_resolves_a_shell_call_that_killed_its_run(rig):
    run_id = crashed_in_a_shell_step(rig, output="said.stdout")
    assert rig.json("runs", "resume", run_id, status=3)["waiting"][0]["tool"] == "bash"
    given = json.dumps({"code": 0, "stdout": "given"})
    assert rig.json("runs", "resolve", run_id, "--result", given)["output"] == "given"


def test_editing_the_file_does_not_change_a_resumed_run(rig, yard, sent):
    file = rig.folder / "flow.json"
    file.write_text(json.dumps(flow(gate("Go?"), use("send", name="old"), output="send")))
    waiting = yard.workflows.run(file)
    file.write_text(file.read_text().replace("old", "new"))
    result = yard.runs.approve(waiting.run_id)
    assert (result.output, sent) == ("OLD", ["old"])
    assert result.digest == waiting.digest != yard.workflows.inspect(file).digest


def test_cancelling_ends_a_run_that_waits(yard, sent):
    run_id = yard.workflows.run(flow(gate("Go?"), use("send", name="a"))).run_id
    assert yard.runs.cancel(run_id).status == "cancelled"
    with pytest.raises(SkillyardError, match="not waiting"):
        yard.runs.approve(run_id)
    assert sent == []


def test_cancelling_stops_a_map_and_names_the_calls_under_way(rig):
    began, full = [], asyncio.Event()

    async def hang(name: str):
        began.append(name)
        if len(began) == 2:
            full.set()
        await asyncio.Event().wait()

    async def main(yard):
        document, events = (
            flow(collecting("names", use("hang", name="{item}"), maxConcurrency=2)),
            [],
        )
        run = yard.workflows.arun(document, {"names": list("abcd")}, on_event=events.append)
        task = asyncio.create_task(run)
        await full.wait()
        await yard.runs.acancel(events[0].run_id)
        return await task

    with rig.yard(tools=[hang]) as yard:
        result = asyncio.run(main(yard))
    assert (result.status, sorted(began)) == ("cancelled", ["a", "b"])
    assert sum("is unknown" in text for text in result.warnings) == 2


def refusal(yard, run_id, value):
    with pytest.raises(SkillyardError) as caught:
        yard.runs.resolve(run_id, "result", value)
    assert caught.value.code == "answer_invalid"
    return caught.value.fix


def test_a_shell_step_takes_only_a_result_of_its_own_shape(rig, yard):
    run_id = yard.runs.resume(crashed_in_a_shell_step(rig, output="said")).run_id
    for value in (7, {"exit_code": 0, "stdout": ""}):
        assert '{"code": 0' in refusal(yard, run_id, value)
    result = yard.runs.resolve(run_id, "result", {"code": 0})
    assert result.output == {"code": 0, "stdout": "", "stderr": ""}


def test_a_given_result_must_fit_the_schema_of_its_step_however_deep(yard):
    inner = child(use("send", name="crash", more={"out": "Word"}))
    inner["workflow"]["schemas"] = {"Any": {}, "Word": {"type": "string"}}
    document = flow(each("names", inner))
    run_id = yard.runs.resume(crashed(yard, document, {"names": ["a"]})).run_id
    assert '{"type":"string"}' in refusal(yard, run_id, 7)
    assert yard.runs.resolve(run_id, "result", "said").output["all"] == ["said"]
