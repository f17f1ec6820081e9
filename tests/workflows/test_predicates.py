"""The predicates that need no judge, and the gates, loops and polls that use them."""

import msgspec
import pytest

from skillyard.workflows.document import Mechanical
from skillyard.workflows.predicates import doubt, holds
from tests.workflows.building import escalate, flow, node, open_yard, output, put, run, use, when

PAGES = {
    "title": "The Café",
    "body": ["It\u2019s open  from 9\u20135, daily.", {"more": "Bring +++ +++ cash"}],
}
QUOTED = when("quote_missing", "v", pages=["gone", "pages"])


def negated(predicate):
    return {"predicate": "not", "of": predicate}


@pytest.mark.parametrize(
    ("predicate", "holds_for", "fails_for", "cannot_compare"),
    [
        (when("field_equals", "v", value=1), [1, 1.0], [2], [True, "1", None, ...]),
        (when("field_equals", "v", value=True), [True], [False], [1, "true", ...]),
        (when("field_equals", "v", value=None), [None], [0, ""], [...]),
        (when("field_true", "v"), [True], [False], [1, "true", None, ...]),
        (when("in", "v", values=["a", 0]), ["a", 0], ["b", 1], [False, ["a"], None, ...]),
        (when("in", "v", values=["a", None]), ["a", None], ["b"], [1, ...]),
        (when("count_gte", "v", n=2), [[0, 0], 3], [[1], 1], ["abc", {}, True, ...]),
        (when("gte", "v", n=1), [1, 1.5], [0.9], [True, "2", None, ...]),
        (when("lt", "v", n=1), [0, -3], [1], [False, "0", None, ...]),
        (when("empty", "v"), [..., None, "", []], [{}, 0, False, [None]], []),
        (when("no_new_items", "v"), [..., [], 0], [["new"]], []),
        (when("field_type", "v", type="number"), [1, 0.5], [True, "1", None, ...], []),
        (when("field_type", "v", type="null"), [None], [0, "null", ...], []),
        (when("field_type", "v", type="object"), [{}], [[], None], []),
        (negated(when("field_type", "v", type="array")), [..., {}], [[]], []),
        (negated(negated(when("field_true", "v"))), [True], [False], ["true", ...]),
        (
            QUOTED,
            ["open at night", ["the café", "closed daily"], "The Café It's open", "!!! !!! !!!"],
            ["IT'S OPEN FROM 9-5", "from 9 5 (daily)!", "+++ +++ ", "g +++ +++", " unseen  ", []],
            [[{"quote": "open at night"}], 12345678, None, ...],
        ),
        (
            QUOTED | {"field": "a.quote"},
            [{"a": {"quote": "open at night"}}, [{}, {"a": {"quote": "open at night"}}]],
            [[{"a": {"quote": "open from 9"}}]],
            [[{"a": {"qoute": "open at night"}}], "open at night"],
        ),
    ],
    ids=lambda each: each["predicate"] if isinstance(each, dict) else "",
)
def test_a_predicate_holds_fails_or_cannot_compare(predicate, holds_for, fails_for, cannot_compare):
    """`...` is an absent value."""
    predicate = msgspec.convert(predicate, Mechanical)

    def outcome(value):
        state = {"pages": PAGES} | ({} if value is ... else {"v": value})
        return "holds" if holds(predicate, state) else "doubt" if doubt(predicate, state) else "no"

    for values, expected in ((holds_for, "holds"), (fails_for, "no"), (cannot_compare, "doubt")):
        assert [outcome(value) for value in values] == [expected] * len(values)


def test_a_gate_asks_about_a_value_that_it_cannot_compare():
    rows = {"type": "array", "items": {"properties": {"v": {}}}}
    each = node("map", "all", itemsPath="rows", body=escalate(when("field_true", "item.v")))
    document = flow(each, schemas={"In": {"properties": {"rows": rows}}}, input={"schemaId": "In"})
    given = {"rows": [{"v": True}, {"v": False}, {"v": "true"}, {"v": 1}, {"v": None}, {}]}
    with open_yard() as yard:
        result = yard.workflows.run(document, given)
        summaries = [each.summary for each in sorted(result.waiting, key=lambda each: each.key)]
        for request in result.waiting:
            result = yard.runs.approve(result.run_id, request_id=request.request_id)
    whys = [*(f"is of type {x}, not boolean" for x in ("string", "number", "null")), "is absent"]
    assert summaries == ["Look.", *(f"Look. (The gate cannot tell: 'item.v' {x}.)" for x in whys)]
    assert result.status == "completed"


def test_a_poll_takes_the_newer_predicates():
    replies = [{"at": None}, {"at": "noon"}]

    def fetch():
        return replies.pop(0)

    until = negated(when("field_type", "at", type="null"))
    step = use("fetch", "got", poll={"until": until, "interval_s": 0.001, "deadline_s": 60})
    assert output(flow(step), tools=[fetch]) == {"got": {"at": "noon"}}


LOOP = node("loop", body=put("done", False), until=when("field_true", "done"), maxIters=2)
GATE = escalate(when("field_true", "done"))
ROUTE = node("route", valuePath="done", branches={"false": {"body": put("b", 1)}})


@pytest.mark.parametrize(
    ("steps", "goes_on"),
    [
        ([LOOP], False),
        ([put("done", False), GATE, LOOP, put("b", 1)], False),
        ([LOOP | {"onMaxIters": "fail"}, GATE], False),
        ([LOOP | {"onMaxIters": "continue", "expect_iters": 1}], True),
        ([LOOP, put("b", 1), GATE], True),
        ([LOOP, ROUTE], True),
    ],
)
def test_a_loop_fails_at_its_bound_unless_told_or_a_later_step_decides(steps, goes_on):
    result = run(flow(*steps))
    if goes_on:
        assert result.status == "completed" and "maxIters (2)" in result.warnings[0]
    else:
        assert (result.status, result.error.code) == ("failed", "until_not_met")
