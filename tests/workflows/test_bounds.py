"""No document, schema, rubric or state can take more than its limit."""

import asyncio
import os
import time

import pytest

from skillyard import SkillyardError
from skillyard.core.bounded import abounded, bounded
from skillyard.core.json_text import load_json
from skillyard.core.limits import MIB, Limits
from skillyard.core.yaml_text import load_yaml
from skillyard.testing import ScriptedModel
from skillyard.tools.submit import Submit, schema_of
from skillyard.workflows.loading import sections_of
from tests.workflows.building import (
    agent,
    chain,
    child,
    failure,
    flow,
    node,
    open_yard,
    output,
    put,
    submit,
    when,
)

QUICK = {"check_seconds": 0.2}
FAN_OUT = {
    "$ref": "#/$defs/0",
    "$defs": {"40": {}}
    | {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)},
}


def nested(depth, inner=0):
    return nested(depth - 1, [inner]) if depth else inner


def limit_of(function, *arguments, **options):
    with pytest.raises(SkillyardError) as caught:
        function(*arguments, **options)
    assert caught.value.code == "limit"
    return caught.value.failure.reason


def loop(body):
    return node(
        "loop",
        body=body,
        until=when("field_type", "never", type="null"),
        maxIters=20,
        onMaxIters="continue",
    )


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (FAN_OUT, 1),
        ({"allOf": [{"items": {"$ref": "#"}}] * 2}, nested(60)),
        ({"pattern": r"^((?=a)a|a)*$"}, "a" * 60 + "!"),
        ({"allOf": [{"uniqueItems": True}] * 5_000}, [[n] for n in range(20_000)]),
    ],
    ids=["fan-out", "recursion", "backtracking", "uniqueItems"],
)
def test_a_costly_schema_that_was_never_admitted_still_stops_at_its_limit(schema, value):
    tool = Submit(schema, None, Limits(**QUICK))
    assert limit_of(asyncio.run, tool.run({"value": value}, "")) == "check_seconds"


def test_a_schema_too_costly_for_any_value_is_refused_before_a_run():
    assert limit_of(schema_of, FAN_OUT, Limits(**QUICK)) == "check_seconds"
    with open_yard(limits=QUICK) as yard:
        assert limit_of(yard.workflows.check, flow(schemas={"Big": FAN_OUT})) == "check_seconds"


def test_a_costly_schema_fails_the_step_that_applies_it():
    schemas = {"Deep": {"allOf": [{"items": {"$ref": "#"}}] * 2}}
    for step in (put("x", nested(60), out="Deep"), agent(out="Deep")):
        model = ScriptedModel(submit(nested(60)))
        error = failure(flow(step, schemas=schemas), model=model, limits=QUICK)
        assert (error.reason, error.step) == ("check_seconds", "/root/steps/0")


def test_a_schema_given_as_data_has_the_parse_limits():
    assert limit_of(schema_of, {"enum": [0] * 99}, Limits(parse_values=99)) == "parse_values"
    assert limit_of(schema_of, {"const": nested(200)}, Limits()) == "parse_depth"
    assert limit_of(schema_of, {"enum": ["x" * MIB] * 9_999}, Limits()) == "parse_bytes"


def test_a_check_that_takes_too_much_memory_or_crashes_is_refused():
    limits = Limits(check_bytes=128 * MIB)
    assert limit_of(bounded, limits, "It", bytearray, 256 * MIB) == "check_bytes"
    assert limit_of(bounded, limits, "It", os.abort) == "check_bytes"
    assert bounded(limits, "It", sum, [1, 2]) == 3


def test_cancelling_a_check_ends_its_process():
    async def cancelled():
        pid = await abounded(Limits(), "It", os.getpid)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(abounded(Limits(), "It", time.sleep, 600), 0.05)
        return pid

    with pytest.raises(ProcessLookupError):
        os.kill(asyncio.run(cancelled()), 0)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (loop(child(as_="x", input={"s": "{x.s}" * 4})), "workflow_bytes"),
        (put("x", "{x.s}" * 2_000), "workflow_bytes"),
        (loop(child(as_="x", input={"a": "{x}", "b": "{x}"})), "workflow_bytes"),
        (loop(child(as_="x", input={"a": nested(20, "{x}")})), "parse_depth"),
        (loop(loop(loop(loop(chain())))), "workflow_bytes"),
        (node("map", "r", itemsPath="xs", body=chain(), onItemFailure="collect"), "workflow_bytes"),
    ],
    ids=["text", "one template", "sharing", "depth", "steps", "map"],
)
def test_a_state_cannot_grow_without_bound(step, reason):
    given = {"x": {"s": "x" * 200}, "xs": list(range(200))}
    error = failure(flow(step), given, limits={"workflow_bytes": 200_000})
    assert (error.code, error.reason) == ("limit", reason)


def test_steps_that_wait_for_nothing_still_time_out():
    idle = node("map", "r", itemsPath="xs", body=chain(*[chain()] * 150), resultPath="item")
    error = failure(flow(idle), {"xs": [0] * 100_000}, limits={"run_seconds": 0.3})
    assert error.reason == "run_seconds"


def test_nested_maps_finish_with_few_tasks(monkeypatch):
    monkeypatch.setattr("skillyard.workflows.budget._SPARE_TASKS", 4)
    tasks = []

    async def count() -> int:
        """Count the tasks."""
        tasks.append(len(asyncio.all_tasks()))
        return 1

    body = node("call", "r", via="tool", tool="count", out="Any", deadline_s=60)
    for _ in range(3):
        body = node("map", "r", itemsPath="xs", body=body)
    assert output(flow(body, path="r"), {"xs": [0] * 4}, tools=[count]) == [[[1] * 4] * 4] * 4
    assert max(tasks) < 4**3 / 2


def test_yaml_aliases_count_in_bytes_and_depth():
    wide = f"[&a {'x' * 100_000}, &b [{'*a,' * 300}], [{'*b,' * 300}]]"
    assert limit_of(load_yaml, wide, Limits()) == "parse_bytes"
    deep = "- &0 x\n" + "".join(f"- &{n + 1} [*{n}]\n" for n in range(200))
    assert limit_of(load_yaml, deep, Limits()) == "parse_depth"


def test_commas_in_text_are_no_values():
    limits = Limits(parse_values=3)
    assert load_json('["a,b,\\",[[[[", "c"]', limits, "It") == ['a,b,",[[[[', "c"]
    assert limit_of(load_json, "[[], [], [], [], [] and never read", limits, "It") == "parse_values"


def test_a_rubric_has_a_size_and_is_read_in_one_pass():
    with open_yard(limits={"parse_bytes": 1_000}) as yard:
        assert limit_of(yard.workflows.check, flow(), rubric="x" * 1_001) == "parse_bytes"
    heading = f"a{' ' * MIB}b"
    assert sections_of(f"## {heading} ##\r\nrule\r\n") == {heading: "rule"}
