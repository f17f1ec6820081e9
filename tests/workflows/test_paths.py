"""The check follows the state through a workflow: it refuses each slip, and nothing that works."""

import pytest

from skillyard.core.json_text import leaves
from skillyard.core.limits import Limits
from skillyard.testing import ScriptedModel
from skillyard.workflows.checking import Admission, check, check_input
from skillyard.workflows.loading import Source
from tests.workflows.building import (
    Judge,
    agent,
    chain,
    child,
    escalate,
    flow,
    node,
    output,
    put,
    python,
    shell,
    submit,
    when,
)

TIER = {"enum": ["gold", "plain"], "description": "Which tier?"}
RISK = {"type": "integer", "description": "How risky?", "criteria": ["Low", "High"]}
SCHEMAS = {
    "Graded": {"properties": {"tier": TIER, "risk": RISK}},
    "Job": {"properties": {"status": {"enum": ["done", "failed"]}, "size": {"type": "integer"}}},
    "Jobs": {"properties": {"all": {"type": "array", "items": {"$ref": "#/definitions/Job"}}}},
    "Either": {"anyOf": [{"$ref": "#/definitions/Job"}, {"$ref": "#/definitions/Reply"}]},
    "Tree": {"properties": {"kids": {"items": {"$ref": "#/definitions/Tree"}}}},
    "Order": {"properties": {"start_date": {}, "line1": {}, "id": {}}},
    "Closed": {"properties": {"id": {}}, "additionalProperties": False},
    "Counts": {"properties": {}, "additionalProperties": {"type": "integer"}},
    "In": {"properties": {"urgent": {"type": "boolean"}, "notes": {"type": "array"}}},
}
GIVEN = {"urgent": True, "notes": [{"text": "a"}], "ticket": {"kind": "a"}}
HOST = Admission(Limits(), ["echo"], allow_code=True, allow_shell=True)
TYPED = {"input": {"schemaId": "In"}}

RATE = node("judge", "rating", state={}, out="Rating")
GRADE = node("judge", "grade", state={}, out="Graded")
ACT = put("acted", 1)


def gate(path, name="field_true", **more):
    return escalate(when(name, path, **more))


def reads(path):
    return put("read", f"{{{path}}}")


def each(body, path="notes", **more):
    return node("map", "all", itemsPath=path, body=body, **more)


def loop(*body, until=None):
    return node("loop", body=chain(*body), until=until or when("empty", "notes"), maxIters=2)


def both(*branches):
    return node("parallel", branches=list(branches))


def route(*bodies, **more):
    branches = {name: {"body": body} for name, body in zip("ab", bodies, strict=False)}
    return node("route", "way", **{"valuePath": "ticket.kind", "branches": branches} | more)


def polls(until, fail_when=None):
    poll = {"until": until, "fail_when": fail_when, "interval_s": 1, "deadline_s": 9}
    return put("job", 1, out="Job", poll=poll)


def checked(*steps, **more):
    source = Source(flow(*steps, schemas=SCHEMAS, **more))
    found = check(source, HOST)
    return found or found.joined(check_input(source, GIVEN, HOST.limits))


def summary(*steps, **more):
    return [(x.code, x.path.removeprefix("/root/steps/")) for x in checked(*steps, **more)]


DONE = when("field_equals", "status", value="done")
QUOTES = {"predicate": "quote_missing", "path": "jobs.all", "pages": ["notes"], "field": "status"}
JOBS = agent("jobs", out="Jobs")
BETWEEN = [
    python("lambda s: 1", "one"),
    each(ACT),
    both(ACT, put("other", 1)),
    loop(ACT),
    route(ACT, chain()),
    child(input={}),
]


@pytest.mark.parametrize("between", BETWEEN)
def test_what_is_known_is_kept_past_each_kind_of_node(between):
    assert summary(RATE, between, gate("urgent"), gate("rating.urgent")) == []
    assert summary(RATE, between, gate("urgnet")) == [("no_producer", "2/when/path")]
    assert summary(RATE, between, gate("rating.urgnet")) == [("no_producer", "2/when/path")]


@pytest.mark.parametrize(
    ("steps", "place"),
    [
        ([ACT, gate("ticket.knid")], "1/when/path"),
        ([ACT, reads("notes.1")], "1/args/value"),
        ([each(chain(ACT, reads("item.txt")))], "0/body/steps/1/args/value"),
        ([each(ACT), reads("acted")], "1/args/value"),
        ([each(RATE, resultPath="rating.urgnt")], "0/resultPath"),
        ([each(RATE), each(gate("item.urgnt"), "all")], "1/body/when/path"),
        ([both(ACT, reads("acted"))], "0/branches/1/args/value"),
        ([loop(reads("acted"), ACT)], "0/body/steps/0/args/value"),
        ([loop(RATE, until=when("field_true", "rating.done"))], "0/until/path"),
        ([loop(ACT, until=when("field_true", "done"))], "0/until/path"),
        ([RATE, route(gate("rating.urgnt"))], "1/branches/a/body/when/path"),
        ([RATE, gate("rating$answers.confidence.urgnt", "lt", n=0.5)], "1/when/path"),
        ([RATE, escalate({"predicate": "not", "of": when("field_true", "x")})], "1/when/of/path"),
        ([JOBS, reads("jobs.all.0.owner")], "1/args/value"),
        ([JOBS, reads("jobs$verify")], "1/args/value"),
        ([JOBS, escalate(QUOTES | {"field": "quote"})], "1/when/field"),
        ([JOBS, escalate(QUOTES | {"pages": ["jobs.pages"]})], "1/when/pages/0"),
        ([put("x", 1, out="Closed"), reads("x.owner")], "1/args/value"),
        ([shell("true"), reads("ran.output")], "1/args/value"),
        ([child(reads("b"), input={"a": 1})], "0/workflow/root/steps/0/args/value"),
        ([child(RATE, input={}, path="rating"), gate("inner.urgnt")], "1/when/path"),
    ],
)
def test_a_path_that_nothing_gives_is_refused(steps, place):
    assert summary(*steps) == [("no_producer", place)]


def test_the_output_path_needs_a_producer():
    assert summary(ACT, path="acetd") == [("no_producer", "/output/path")]


@pytest.mark.parametrize(
    "steps",
    [
        [python("lambda s: {'a': 1}"), gate("anything")],
        [RATE, python("lambda s: {'rating': {'more': True}}"), gate("rating.more")],
        [RATE, python("lambda s: s['patch']"), gate("rating.more"), gate("rating", "gte", n=1)],
        [python("lambda s: 1", "one"), gate("one.anything")],
        [route(ACT, reads("order"))],
        [route(ACT, chain()), reads("acted")],
        [route(ACT, valuePath="absent", otherwise="a")],
        [route(agent("x"), put("x", 1, out="Job")), reads("x.text"), reads("x.size")],
        [both(python("lambda s: {'a': 1}"), ACT), reads("anything")],
        [both(route(ACT, chain()), ACT)],
        [loop(route(chain(), reads("acted")), ACT)],
        [loop(gate("rating.urgent"), RATE)],
        [loop(put("a", "{acted?}"), ACT)],
        [ACT, each(reads("item.absent"), onItemFailure="collect"), reads("all$failed")],
        [gate("absent", "empty"), reads("absent")],
        [gate("absent", "no_new_items"), gate("gone", "field_type", type="null")],
        [put("job", 1, out="Job"), reads("job.owner")],
        [agent("x", out="Either"), reads("x.text"), reads("state.x.size")],
        [agent("x", out="Tree"), reads("x.kids.0.kids.1.kids")],
        [agent("x", out="Counts"), gate("x.any", "gte", n=1)],
        [polls(DONE | {"path": "state"}, when("field_equals", "status", value="lost"))],
        [polls({"predicate": "not", "of": when("field_equals", "status", value="busy")})],
        [put("x", 1, out="Order"), reads("x.start_time"), reads("x.line2"), reads("x.ids")],
        [JOBS, escalate(QUOTES)],
        [agent(verify={"out": "Rating", "state": {"a": "{draft.text} {submission.text}"}})],
    ],
)
def test_what_may_work_is_not_refused(steps):
    assert summary(*steps) == []


@pytest.mark.parametrize(
    ("steps", "place", "meant"),
    [
        ([loop(ACT, until=when("empty", "ntoes"))], "0/until/path", "notes"),
        ([RATE, python("lambda s: {'a': 1}"), gate("rating.urgnt")], "2/when/path", "urgent"),
        ([ACT, route(ACT, valuePath="ticket.knid", otherwise="a")], "1/valuePath", "kind"),
        ([put("job", 1, out="Job"), reads("job.stauts")], "1/args/value", "status"),
        ([put("x", 1, out="Order"), reads("x.startDate")], "1/args/value", "start_date"),
        ([polls(DONE | {"path": "stauts"})], "0/poll/until/path", "status"),
        ([polls(DONE, DONE | {"path": "stauts"})], "0/poll/fail_when/path", "status"),
        ([polls(DONE, DONE | {"value": "faild"})], "0/poll/fail_when/value", "failed"),
    ],
)
def test_a_near_miss_that_may_work_is_a_warning(steps, place, meant):
    found = checked(*steps)
    [warning] = found.warnings
    assert found == [] and warning.startswith(f"/root/steps/{place}: ")
    assert f"Did you mean '{meant}'?" in warning


def test_an_optional_input_may_be_tested_but_not_read_when_it_is_absent():
    def with_none(step):
        return check_input(Source(flow(step, schemas=SCHEMAS, **TYPED)), {}, HOST.limits)

    assert with_none(gate("urgent")) == []
    assert [each.code for each in with_none(reads("urgent"))] == ["no_producer"]


@pytest.mark.parametrize(
    ("condition", "field", "said"),
    [
        (when("field_equals", "grade.tier", value="glod"), "value", "'gold'"),
        (when("in", "grade.tier", values=["gold", "silver"]), "values", "never silver"),
        (when("in", "grade.tier", values=[]), "values", "empty"),
        (when("field_true", "grade.tier"), "path", "string, not boolean"),
        (when("field_true", "grade"), "path", "object, not boolean"),
        (when("field_equals", "urgent", value="yes"), "path", "boolean, not string"),
        (when("gte", "notes", n=1), "path", "array, not number"),
        (when("count_gte", "urgent", n=1), "path", "not array or number"),
        (when("field_type", "grade.risk", type="string"), "path", "number, not string"),
        (when("gte", "grade.risk", n=2), "n", "at most 1"),
        (when("gte", "grade$answers.min_confidence", n=80), "n", "at most 1"),
        (when("lt", "grade.risk", n=0), "n", "at least 0"),
    ],
)
def test_a_condition_that_cannot_hold_is_refused(condition, field, said):
    [problem] = checked(GRADE, escalate(condition), **TYPED)
    assert (problem.code, problem.path) == ("invalid_value", f"/root/steps/1/when/{field}")
    assert said in f"{problem.message} {problem.fix}"


def test_until_and_poll_must_be_able_to_hold():
    slip = when("field_equals", "status", value="faild")
    assert summary(loop(GRADE, until=when("field_true", "grade.tier")), polls(slip)) == [
        ("invalid_value", "0/until/path"),
        ("invalid_value", "1/poll/until/value"),
    ]


@pytest.mark.parametrize(
    "branches",
    [
        [ACT, ACT],
        [agent(None), chain(put("agent", 1))],
        [loop(ACT), route(ACT, ACT)],
        [each(ACT), python("lambda s: 1", "all")],
    ],
)
def test_two_branches_that_are_sure_to_write_one_key_conflict(branches):
    assert summary(both(*branches)) == [("write_conflict", "0/branches/1")]


def test_a_verify_needs_a_boolean():
    assert summary(agent(verify={"out": "Graded"})) == [("invalid_questions", "0/verify/out")]


def test_nested_loops_do_not_double_the_work():
    step = gate("urgent")
    for _ in range(30):
        step = loop(step)
    assert summary(step) == []


def test_every_path_of_a_real_state_is_known_to_the_check():
    steps = [
        RATE,
        GRADE,
        agent(verify={"out": "Rating"}),
        node("pick", "best", itemsPath="notes", describe="{item}", instructions="Choose."),
        node("sift", "kept", itemsPath="notes", out="Rating"),
        route(chain(), chain(), valuePath=None, state={}, instructions="Choose."),
        route(chain()) | {"as": "by_value"},
        each(ACT),
        shell("true"),
    ]
    yes = {"urgent": True}
    replies = [yes, {"tier": "gold", "risk": 1}, yes, {"pick": "item_0"}, {"0.urgent": True}]
    host = {"judge": Judge(*replies, {"branch": "a"}), "model": ScriptedModel(submit(text="Hi"))}
    state = output(flow(*steps, schemas=SCHEMAS), GIVEN, allow_shell=True, **host)
    found = {".".join(map(str, place)): value for place, value in leaves(state)}
    gates = [gate(path, "field_equals", value=value) for path, value in found.items()]
    assert len(gates) > 60 and summary(*steps, *gates) == []
