"""The nodes that a judge decides: judge, pick, sift, route, and the `ask` predicate."""

import asyncio

import pytest

from tests.support.model_server import judged
from tests.workflows.building import Judge, escalate, failure, flow, node, output, put, run

TRIAGE = {
    "type": "object",
    "properties": {
        "urgent": {"type": "boolean", "description": "Is it due today?"},
        "team": {"type": "string", "enum": ["billing", "tech"], "description": "Whose is it?"},
        "anger": {
            "type": "integer",
            "criteria": ["calm", "cross", "livid"],
            "description": "Mood?",
        },
    },
}
RATE = flow(node("judge", "r", state={"text": "{note}"}, out="T"), schemas={"T": TRIAGE})


def test_a_judge_writes_decoded_answers_and_their_confidence():
    judge = Judge({"urgent": 0.7, "team": "tech", "anger": 2})
    state = output(RATE, {"note": "Down!"}, judge=judge)
    [(seen, questions)] = judge.asked
    assert seen == {"text": "Down!"}
    assert [(each.kind, each.text) for each in questions] == [
        ("boolean", "Is it due today?"),
        ("choice", "Whose is it?"),
        ("score", "Mood?"),
    ]
    assert state["r"] == {"urgent": True, "team": "tech", "anger": 2}
    record = state["r$answers"]
    assert record["confidence"] == {"urgent": 0.4, "team": 1, "anger": 1}
    assert (record["weakest"], record["min_confidence"]) == ("urgent", 0.4)


def test_any_model_can_judge_and_the_answer_says_how(rig):
    rig.server.script(judged(urgent=0.2, team="billing", anger=0))
    with rig.yard() as yard:
        result = yard.workflows.run(RATE, {"note": "Invoice?"})
    assert result.output["r"] == {"urgent": False, "team": "billing", "anger": 0}
    assert result.output["r$answers"]["answers"]["urgent"]["source"] == "stated"
    assert (result.calls["judge"], result.usage.output_tokens) == (1, 5)


def pick(**more):
    fields = {"itemsPath": "items", "describe": "{item.name}", "instructions": "Which?"}
    return flow(node("pick", "p", **fields, **more))


def test_pick_writes_the_chosen_item():
    judge = Judge({"pick": "item_1"})
    state = output(pick(), {"items": [{}, {"name": "Bo"}]}, judge=judge)
    assert judge.asked[0][1][0].options == {"item_0": "(item.name: unset)", "item_1": "Bo"}
    assert state["p"] == {"index": 1, "item": {"name": "Bo"}, "none": False, "option": "Bo"}
    assert state["p$answers"]["min_confidence"] == 1


@pytest.mark.parametrize("items", [[], [{"name": "Al"}]])
def test_pick_may_choose_none_and_asks_nothing_about_an_empty_list(items):
    result = run(pick(allowNone=True), {"items": items}, judge=Judge({"pick": "none"}))
    assert result.output["p"] == {"index": None, "item": None, "none": True, "option": None}
    assert result.calls["judge"] == len(items)


@pytest.mark.parametrize(
    ("more", "seen"),
    [({}, {"items": [{}], "t": 1}), ({"state": {"x": "{t}"}}, {"x": 1}), ({"state": {}}, {})],
)
def test_pick_shows_its_state_or_else_all(more, seen):
    judge = Judge({"pick": "item_0"})
    output(pick(**more), {"items": [{}], "t": 1}, judge=judge)
    assert judge.asked[0][0] == seen


def test_pick_takes_up_to_240_items():
    judge = Judge({"pick": "item_239"})
    assert output(pick(), {"items": [{}] * 240}, judge=judge)["p"]["index"] == 239
    assert failure(pick(), {"items": [{}] * 241}, judge=judge).code == "limit"


def sift(**more):
    step = node("sift", "s", itemsPath="items", out="T", **more)
    return flow(step, schemas={"T": TRIAGE}, path="s")


def by_item(state, questions):
    """Each item is its own probability of being urgent."""

    def answer(index, name):
        yes = float(state["items"][index])
        return {"urgent": yes, "team": "tech", "anger": round(yes * 2)}[name]

    return {question.id: answer(*question.id.split(".")) for question in questions}


@pytest.mark.parametrize(
    ("keep", "kept"),
    [
        (None, [0, 1, 2]),
        ({"path": "urgent"}, [1, 2]),
        ({"path": "urgent", "gte": 0.8}, [2]),
        ({"path": "anger"}, [0, 1, 2]),
        ({"path": "anger", "gte": 1}, [1, 2]),
        ({"path": "urgent.confidence", "gte": 0.8}, [0, 2]),
    ],
)
def test_sift_keeps_some_items_and_the_answers_of_all(keep, kept):
    items = [0.1, 0.5, 0.9]
    sifted = output(sift(keep=keep), {"items": items}, judge=by_item)
    assert (sifted["kept"], sifted["items"]) == (kept, [items[index] for index in kept])
    assert [value["urgent"] for value in sifted["values"]] == [False, True, True]
    assert len(sifted["answers"]) == 3


@pytest.mark.parametrize(("count", "calls"), [(0, 0), (30, 3)])
def test_sift_asks_in_batches(count, calls):
    given = {"items": [index % 2 for index in range(count)]}
    result = run(sift(keep={"path": "urgent"}), given, judge=by_item)
    assert (result.output["kept"], result.calls["judge"]) == (list(range(1, count, 2)), calls)


def test_the_items_of_a_sift_do_not_hide_its_state():
    judge = Judge({"0.urgent": True, "0.team": "tech", "0.anger": 0})
    output(sift(state={"items": "in stock"}), {"items": ["a"]}, judge=judge)
    assert judge.asked[0][0] == {"context": {"items": "in stock"}, "items": {"0": "a"}}


def test_a_sift_that_describes_its_items_also_shows_them_whole():
    judge, item = Judge({"0.urgent": True, "0.team": "tech", "0.anger": 0}), {"a": "x", "b": 2}
    output(sift(describe="{item.a}"), {"items": [item], "other": 1}, judge=judge)
    assert judge.asked[0][0] == {"items": {"0": "x"}, "details": {"0": item}}


def route(names="ab", **fields):
    branches = {name: {"criteria": f"If {name}", "body": put("went", name)} for name in names}
    return flow(node("route", "r", branches=branches, **fields))


@pytest.mark.parametrize(("sure", "taken"), [(0.9, "a"), (0.6, "b")])
def test_a_route_takes_the_judges_branch_unless_it_is_unsure(sure, taken):
    judge = Judge({"branch": {"a": sure, "b": 1 - sure}})
    document = route(state={"x": 1}, instructions="Where?", unsure={"branch": "b", "gte": 0.7})
    state = output(document, judge=judge)
    assert judge.asked[0][1][0].options == {"a": "If a", "b": "If b"}
    assert state["r"] == {"branch": "a", "taken": taken, "unsure": taken == "b"}
    assert (state["went"], state["r$answers"]["weakest"]) == (taken, "branch")


@pytest.mark.parametrize(("given", "taken"), [({"v": "a"}, "a"), ({"v": "z"}, "b"), ({}, "b")])
def test_a_route_by_value_needs_no_judge(given, taken):
    written = {"value": given.get("v"), "taken": taken, "fallback": taken == "b"}
    assert output(route(valuePath="v", otherwise="b"), given) == given | {
        "r": written,
        "went": taken,
    }


@pytest.mark.parametrize(
    ("value", "otherwise", "outcome"),
    [
        ("a", None, "a"),
        (True, None, "true"),
        (2, "a", "2"),
        (None, "a", "a"),
        (None, None, "route_missing"),
        (..., None, "route_missing"),
        ("z", None, "route_unknown"),
        (False, "a", "route_type"),
        (3, None, "route_type"),
        ([], "a", "route_type"),
        ({}, "a", "route_type"),
    ],
)
def test_a_route_by_value_takes_a_branch_or_says_why_not(value, otherwise, outcome):
    document = route(["a", "true", "2", "null", "[]"], valuePath="x.v", otherwise=otherwise)
    document["root"]["steps"].insert(0, put("x", {} if value is ... else {"v": value}))
    result = run(document)
    assert (result.error.reason if result.error else result.output["went"]) == outcome


@pytest.mark.parametrize(
    "document",
    [
        flow(node("judge", "r", state={}, out="Rating", timeoutMs=5, evidence="off")),
        pick(timeoutMs=5, evidence="if_supported"),
        sift(timeoutMs=5),
        route(state={}, instructions="Where?", timeoutMs=5),
        flow(escalate({"predicate": "ask", "instructions": "Risky?", "timeoutMs": 5})),
    ],
)
def test_a_judge_that_passes_its_timeout_fails(document):
    async def never(state, questions):
        await asyncio.Event().wait()

    error = failure(document, {"items": [{}]}, judge=never)
    assert error.code == "judge_failed" and "5 ms" in error.message


def test_an_answer_that_stays_unclear_is_kept_with_a_warning(rig):
    rig.server.script(*[judged(urgent=(False, 0.05), team="tech", anger=0)] * 2)
    with rig.yard() as yard:
        result = yard.workflows.run(RATE, {"note": "Invoice?"})
    assert (result.output["r"]["urgent"], result.output["r$answers"]["min_confidence"]) == (
        False,
        0,
    )
    assert ["unclear on urgent," in warning for warning in result.warnings] == [True]


@pytest.mark.parametrize(
    ("yes", "more", "status"),
    [(0.6, {}, "waiting"), (0.59, {}, "completed"), (0.8, {"gte": 0.9}, "completed")],
)
def test_ask_holds_from_its_threshold(yes, more, status):
    ask = {"predicate": "ask", "instructions": "Risky?", "criteria": {"true": "It is"}, **more}
    judge = Judge({"holds": yes})
    assert run(flow(escalate(ask)), {"a": 1}, judge=judge).status == status
    [(seen, [question])] = judge.asked
    assert (seen, question.text, question.options["true"]) == ({"a": 1}, "Risky?", "It is")


def test_a_loop_asks_after_each_pass():
    ask = {"predicate": "ask", "instructions": "Enough?", "state": {"so_far": "{a}"}}
    judge = Judge({"holds": False}, {"holds": True})
    output(flow(node("loop", body=put("a", "{a}!"), until=ask, maxIters=5)), {"a": ""}, judge=judge)
    assert [seen for seen, _ in judge.asked] == [{"so_far": "!"}, {"so_far": "!!"}]
