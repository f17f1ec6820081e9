"""The nodes that arrange others: chain, map, parallel, loop, escalate and workflow."""

import asyncio

from tests.workflows.building import (
    chain,
    child,
    escalate,
    failure,
    flow,
    node,
    open_yard,
    output,
    put,
    run,
    use,
    when,
)


def plus(a: int, b: int = 1) -> int:
    return a + b


def each(body, **fields):
    return node("map", "all", itemsPath="items", body=body, **fields)


def test_a_chain_runs_in_order():
    steps = put("a", "1"), chain(put("a", "{a}2"), put("a", "{a}3"))
    assert output(flow(*steps)) == {"a": "123"}


def test_a_map_gives_its_bodys_results_in_order_whichever_ends_first():
    last_has_run = asyncio.Event()

    async def late(index: int) -> int:
        if index == 2:
            last_has_run.set()
        await last_has_run.wait()
        return index * 10

    document = flow(each(use("late", "n", args={"index": "{item_index}"})))
    assert output(document, {"items": list("abc")}, tools=[late]) == {
        "items": list("abc"),
        "all": [0, 10, 20],
    }


def test_a_map_gives_result_path_or_else_each_items_state():
    body, given = chain(put("got", {"v": "{item}"})), {"items": ["a"]}
    assert output(flow(each(body, resultPath="got.v"), path="all"), given) == ["a"]
    assert output(flow(each(body), path="all"), given) == [
        given | {"item": "a", "item_index": 0, "got": {"v": "a"}}
    ]


def test_a_map_over_nothing_gives_nothing():
    assert output(flow(each(put("got", 1)), path="all"), {"items": []}) == []


def test_the_first_failure_of_a_map_stops_the_rest():
    document = flow(each(put("got", "{item.v}"), maxConcurrency=1))
    result = run(document, {"items": [{"v": 1}, {}, {"v": 3}]})
    assert (result.error.step, result.calls["tool"]) == ("/root/steps/0/items/1/body", 1)


def test_a_map_can_collect_its_failures():
    document = flow(each(put("got", "{item.v}"), onItemFailure="collect", failedAs="bad"))
    result = run(document, {"items": [{"v": 1}, {}, {"v": 3}]})
    [bad] = result.output["bad"]
    assert result.output["all"] == [1, None, 3]
    assert (bad["index"], bad["item"], bad["error"]["reason"]) == (1, {}, "missing_interpolation")
    assert result.warnings == ["Step 'all': 1 of 3 items failed."]


def test_parallel_branches_see_a_copy_and_their_changes_merge():
    both = node("parallel", branches=[put("a", "new"), put("b", "{a}")])
    assert output(flow(both), {"a": "old", "c": 0}) == {"a": "new", "b": "old", "c": 0}


def count_to(n, most):
    body = use("plus", "n", args={"a": "{n}"})
    return flow(node("loop", body=body, until=when("gte", "n", n=n), maxIters=most), path="n")


def test_a_loop_runs_its_body_then_tests():
    assert output(count_to(3, 5), {"n": 0}, tools=[plus]) == 3
    assert output(count_to(3, 5), {"n": 9}, tools=[plus]) == 10


def test_a_loop_may_meet_until_in_its_last_pass():
    assert run(count_to(3, 2), {"n": 0}, tools=[plus]).error.code == "until_not_met"
    assert run(count_to(3, 3), {"n": 0}, tools=[plus]).warnings == []


GATED = flow(put("a", 1), escalate(when("field_true", "hot"), "Urgent: {a}"), put("b", 2))


def test_an_escalation_waits_and_approval_goes_on_from_there():
    with open_yard() as yard:
        waiting = yard.workflows.run(GATED, {"hot": True})
        [asked] = waiting.waiting
        assert (waiting.status, asked.reason) == ("waiting", "escalation")
        assert (asked.kind, asked.stage, asked.summary) == ("human", "review", "Urgent: 1")
        done = yard.runs.approve(waiting.run_id)
    assert (done.output, done.calls["tool"]) == ({"hot": True, "a": 1, "b": 2}, 2)


def test_an_escalation_that_is_denied_fails_the_run():
    with open_yard() as yard:
        error = yard.runs.deny(yard.workflows.run(GATED, {"hot": True}).run_id, "Not now.").error
    assert (error.code, error.step) == ("denied", "/root/steps/1")


def test_an_escalation_whose_condition_fails_is_passed():
    assert output(GATED, {"hot": False})["b"] == 2


def test_a_child_sees_only_its_input():
    inner = child(put("saw", "{outer?}"), input={"x": "{outer}"})
    assert output(flow(inner), {"outer": 1}) == {"outer": 1, "inner": {"x": 1, "saw": None}}


def test_both_output_schemas_apply_to_a_child():
    its_own = child(put("a", 1), input={}, output={"schemaId": "Reply"})
    its_parents = child(put("a", 1), input={}, out="Reply")
    assert [failure(flow(step)).code for step in (its_own, its_parents)] == ["output_invalid"] * 2


def test_an_execution_path_adds_a_part_for_each_level():
    inner = child(put("a", 1), input={})
    routed = node("route", valuePath="item", otherwise="x", branches={"x": {"body": inner}})
    looped = node("loop", body=routed, until=when("empty", "gone"), maxIters=1)
    document, events = flow(node("parallel", branches=[chain(), each(looped)])), []
    output(document, {"items": ["x"]}, options={"on_event": events.append})
    assert [event.data.path for event in events if event.type == "step.started"][-1] == (
        "/root/steps/0/branches/1/items/0/body/iterations/0/body/branches/x/body"
        "/workflow/root/steps/0"
    )
