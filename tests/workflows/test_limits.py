"""The host's limits on calls, concurrency and time, however a workflow nests and resumes."""

import asyncio
import threading
from time import monotonic
from types import SimpleNamespace

import pytest

from skillyard.core.clock import now_ms
from skillyard.storage import journal
from tests.durability.workflow_parts import (
    agent,
    both,
    chain,
    child,
    collecting,
    each,
    flow,
    gate,
    judge,
    use,
    writer,
)

NAMES = {"names": ["a", "b", "c"]}


def nested(step):
    """Takes `step` 18 times: in a map, in a child and not, in a parallel, in a map."""
    inner = each("names", step)
    return flow(collecting("names", both(inner, child(inner, names="{names}")), resultPath="inner"))


@pytest.fixture
def made():
    return []


@pytest.fixture
def host(rig, made):
    async def send(name: str):
        made.append(name)
        if name == "bad":
            raise ValueError("no such name")
        return name

    async def hang():
        made.append("hang")
        await asyncio.Event().wait()

    def says_yes(state, questions):
        made.append("judge")
        return {"good": True}

    return lambda **limits: rig.yard(tools=[send, hang], judge=says_yes, limits=limits)


@pytest.fixture
def clock(monkeypatch):
    """Each number of seconds added to it moves the time that events record."""
    jumps = []
    monkeypatch.setattr(journal, "now_ms", lambda: now_ms() + 1000 * sum(jumps))
    monkeypatch.setattr(
        journal, "time", SimpleNamespace(monotonic=lambda: monotonic() + sum(jumps))
    )
    return jumps


def limit_of(result):
    assert (result.status, result.error.code) == ("failed", "limit")
    return result.error.reason


@pytest.mark.parametrize(
    ("limit", "kind", "step"),
    [
        ("workflow_tool_calls", "tool", use("send", name="{item}")),
        ("workflow_tool_calls", "tool", agent("{item}", ["send"])),
        ("agent_calls", "agent", agent("{item}", ["send"])),
        ("judge_calls", "judge", judge("{item}")),
    ],
)
def test_one_budget_covers_nested_steps_and_children(rig, host, made, limit, kind, step):
    rig.server.script(*[writer("send")] * 80)
    with host(**{limit: 18}) as yard:
        result = yard.workflows.run(nested(step), NAMES)
    assert (result.status, result.calls[kind], len(made)) == ("completed", 18, 18)
    made.clear()
    with host(**{limit: 7}) as yard:
        result = yard.workflows.run(nested(step), NAMES)
    assert (limit_of(result), result.calls[kind]) == (limit, 7) and len(made) <= 7


def test_a_resumed_branch_cannot_spend_what_another_has_spent(host, made):
    sends = [use("send", name="late")] * 3
    early = each("names", chain(*[use("send", "early", name="early")] * 2), resultPath="early")
    with host(workflow_tool_calls=7, concurrency=1) as yard:
        waiting = yard.workflows.run(flow(both(chain(gate("Go?"), *sends), early)), NAMES)
        assert limit_of(yard.runs.approve(waiting.run_id)) == "workflow_tool_calls"
    assert made == ["early"] * 6 + ["late"]


def test_the_calls_of_failed_items_still_count_after_a_resume(host, made):
    document = flow(
        collecting("names", use("send", name="bad")), gate("Go?"), use("send", name="a")
    )
    with host(workflow_tool_calls=3) as yard:
        waiting = yard.workflows.run(document, NAMES)
        assert limit_of(yard.runs.approve(waiting.run_id)) == "workflow_tool_calls"
    assert made == ["bad"] * 3


def test_a_replay_spends_nothing(host, made):
    document = flow(each("names", chain(judge("{item}"), use("send", name="a"), gate("{item}"))))
    with host(workflow_tool_calls=3, judge_calls=3) as yard:
        result = yard.workflows.run(document, NAMES)
        while result.waiting:
            result = yard.runs.approve(result.run_id, request_id=result.waiting[0].request_id)
    assert (result.status, len(made)) == ("completed", 6)


@pytest.mark.parametrize("most", [1, 3])
def test_nested_steps_fill_the_slots_and_no_more(rig, most):
    running, seen, full = [], [], asyncio.Event()

    async def work(name: str):
        running.append(name)
        seen.append(len(running))
        if len(running) == most:
            full.set()
        await full.wait()
        await asyncio.sleep(0.005)
        return running.pop()

    with rig.yard(tools=[work], limits={"concurrency": most}) as yard:
        result = yard.workflows.run(nested(use("work", name="x")), NAMES)
    assert (result.output["all"], len(seen), max(seen)) == ([["x"] * 3] * 3, 18, most)


def test_one_slot_is_enough_for_nested_agents_that_are_verified(rig, host):
    rig.server.script(*[writer("send")] * 36)
    with host(concurrency=1) as yard:
        result = yard.workflows.run(
            nested(agent("{item}", ["send"], verify={"out": "Check"})), NAMES
        )
    assert result.output["all"] == [[{"text": f"{name} 1"} for name in "abc"]] * 3
    assert result.calls == {"agent": 18, "judge": 18, "tool": 18}


def test_the_runs_deadline_is_not_collected_and_names_the_calls_under_way(host):
    with host(run_seconds=0.5) as yard:
        result = yard.workflows.run(nested(use("hang")), NAMES)
    assert limit_of(result) == "run_seconds"
    assert sum("is unknown" in text for text in result.warnings) == result.calls["tool"] <= 4


def test_a_deadline_that_passes_while_a_failed_item_winds_up_still_stops_the_map(rig):
    began, failed = asyncio.Event(), []

    async def slow_to_stop():
        try:
            began.set()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.4)

    async def fail():
        await began.wait()
        failed.append(1)
        raise ValueError("no")

    document = flow(collecting("names", both(use("slow_to_stop"), use("fail")), maxConcurrency=1))
    with rig.yard(tools=[slow_to_stop, fail], limits={"run_seconds": 0.3}) as yard:
        assert limit_of(yard.workflows.run(document, NAMES)) == "run_seconds"
    assert len(failed) <= 1


def test_an_agent_step_has_a_deadline_of_its_own(rig, host):
    stuck = threading.Event()
    rig.server.script(lambda body: stuck.wait() and 500)
    with host(agent_seconds=0.2) as yard:
        result = yard.workflows.run(flow(agent("a")))
    stuck.set()
    assert limit_of(result) == "agent_seconds"


@pytest.mark.parametrize("how", [each, collecting])
def test_a_stuck_tool_is_left_behind_at_its_deadline_as_unknown(rig, how):
    release, ended = threading.Event(), []

    def stuck():
        ended.append(release.wait(120))

    step = use("stuck", deadline_s=0.05, more={"retry": {"attempts": 3}})
    with rig.yard(tools=[stuck]) as yard:
        result = yard.workflows.run(flow(how("names", step)), {"names": ["a"]})
    assert (ended, result.calls["tool"]) == ([], 1)
    release.set()
    assert result.error.code == "effect_deadline_exceeded"
    assert "items/0/body/attempts/1 is unknown: stuck" in result.warnings[0]


def test_time_at_work_still_counts_after_a_resume(host, clock):
    def pass_time(event):
        if event.type == "effect.prepared":
            clock.append(1000)

    send = use("send", name="a")
    with host(run_seconds=1500) as yard:
        document = flow(send, send, gate("Go?"), use("hang", deadline_s=20))
        waiting = yard.workflows.run(document, on_event=pass_time)
        assert limit_of(yard.runs.approve(waiting.run_id)) == "run_seconds"


def test_time_spent_dead_or_waiting_counts_for_neither_a_run_nor_an_agent(rig, host, clock):
    class Crash(BaseException):
        pass

    def die(event):
        if event.type == "effect.prepared":
            raise Crash

    rig.server.script(*[writer("send")] * 2)
    with host() as yard:
        with pytest.raises(Crash):
            yard.workflows.run(
                flow(agent("a", ["send"]), gate("Go?"), output="draft"), on_event=die
            )
        clock.append(86_400)
        waiting = yard.runs.resume(yard.runs.list()[0].run_id)
        clock.append(86_400)
        assert yard.runs.approve(waiting.run_id).output == {"text": "a 1"}
