"""What a map costs as it grows, counted in bytes, and what its items still see."""

import json
import shutil

import msgspec
import pytest

from skillyard.core.upgrade import upgrade
from skillyard.testing import ScriptedModel
from skillyard.workflows import code, code_sandbox, runners
from tests.workflows.building import (
    Judge,
    agent,
    chain,
    child,
    escalate,
    flow,
    node,
    open_yard,
    output,
    put,
    python,
    run,
    submit,
)

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
ASK = escalate({"predicate": "ask", "instructions": "Is it late?"})


def each(body, items="rows", as_="all", **fields):
    return node("map", as_, itemsPath=items, body=body, **fields)


def rows(count, size=400):
    return [{"id": f"row-{n:04}", "note": "x" * size, "parts": [1, 2]} for n in range(count)]


def size(value):
    return len(msgspec.json.encode(value))


@pytest.mark.parametrize(
    "body",
    [
        put("got", "{item}"),
        chain(put("got", "{item.id}")),
        agent(tools=[]),
        ASK,
        each(ASK, "item.parts", "inner"),
        child(put("got", "{row}"), input={"row": "{item}"}),
    ],
    ids=["call", "chain", "agent", "judge", "map", "workflow"],
)
def test_what_is_stored_shown_and_given_back_grows_as_the_items_do(body):
    def cost(count):
        model = ScriptedModel(*[submit(text="Hi")] * count)
        judge = Judge(*[{"holds": False}] * 2 * count)
        with open_yard(model, judge=judge, limits={"map_copied_items": 2}) as yard:
            result = yard.workflows.run(flow(each(body), path="all"), {"rows": rows(count, 1100)})
            assert (result.error, len(result.output)) == (None, count)
            shown = [[each.messages for each in model.requests], judge.asked]
            return size(yard.runs.events(result.run_id)), size(shown), size(result.output)

    assert all(large <= 4.1 * small for small, large in zip(cost(3), cost(12), strict=True))


def test_a_short_map_shows_a_model_its_list_and_a_long_one_says_that_it_does_not():
    def shown(count):
        judge, given = Judge(*[{"holds": False}] * count), {"shop": {"rows": rows(count), "n": 1}}
        result = run(flow(each(ASK, "shop.rows", resultPath="item")), given, judge=judge)
        assert result.output["shop"] == given["shop"]
        return judge.asked[0][0]["shop"], result.warnings

    assert shown(20) == ({"rows": rows(20), "n": 1}, [])
    shop, [warning] = shown(21)
    assert shop == {"rows": "(21 items, not shown)", "n": 1}
    assert "not all of 'shop.rows'" in warning


def test_the_results_of_a_long_map_keep_all_but_the_large_values_that_they_share():
    given = {"rows": list(range(21)), "text": "x" * 2000, "shop": {"currency": "EUR"}}
    result = run(flow(each(chain(put("copy", "{text}"))), path="all.3"), given)
    assert result.output == {"shop": given["shop"], "item": 3, "item_index": 3, "copy": "x" * 2000}
    assert "resultPath" in result.warnings[0]


def test_a_run_of_the_first_release_goes_on_as_it_began():
    started = upgrade(1, "run.started", {"settings": {}, "job": {}})
    assert started["settings"]["limits"]["map_copied_items"] >= 1_000_000


@pytest.fixture
def handed(monkeypatch):
    """The size of all that is encoded for code, and of all that an error is searched for."""
    sizes, pack, bounded = [], runners.packed, code.abounded

    def packed(value, **more):
        sizes.append(size(value))
        return pack(value, **more)

    def abounded(*arguments):
        sizes.append(size(arguments[-1]))
        return bounded(*arguments)

    for module in (runners, code_sandbox):
        monkeypatch.setattr(module, "packed", packed)
    monkeypatch.setattr(code, "abounded", abounded)
    return sizes


@pytest.mark.parametrize(
    "step",
    [
        python("lambda s: 1 / 0 if s['item_index'] % 2 else s['shop'].get('n')", "n"),
        pytest.param(
            node("code", "n", code="s => s.item_index % 2 ? s.no.such : s.shop.n"), marks=needs_node
        ),
    ],
    ids=["python", "javascript"],
)
def test_code_is_handed_the_list_once_and_does_not_read_it_unasked(handed, step):
    given = {"shop": {"rows": rows(6, 5000), "n": 7}}
    document = flow(each(step, "shop.rows", onItemFailure="collect", maxConcurrency=1), path="all")
    assert output(document, given, allow_code=True) == [7, None] * 3
    assert size(given) < sum(handed) < 3 * size(given)


PYTHON_READS = """
import copy, json
def f(s):
    shop = s["shop"]
    return [s["text"], {**shop}["a"], shop.get("b"), shop.pop("c"), (shop | {})["d"],
            copy.deepcopy(s)["more"], json.loads(json.dumps(shop))["rows"], isinstance(s, dict)]
"""
JAVASCRIPT_READS = """s => {
    const { shop } = s, c = shop.c; shop.c = null;
    return [s.text, { ...shop }.a, shop.b, shop.c ?? c, Object.values(shop)[3],
            structuredClone(s).more, shop.rows, typeof shop.rows[0] === "bigint"]
}"""


@pytest.mark.parametrize(
    "step",
    [
        python(PYTHON_READS, "got"),
        pytest.param(node("code", "got", code=JAVASCRIPT_READS), marks=needs_node),
    ],
    ids=["python", "javascript"],
)
def test_code_in_a_map_can_still_read_the_whole_state(step):
    shop = {name: name * 2000 for name in "abcd"} | {"rows": [2**70, "é" * 2000]}
    given = {"text": "t" * 2000, "shop": shop, "more": list(range(50))}
    wanted = [given["text"], *[name * 2000 for name in "abcd"], given["more"], shop["rows"], True]
    state = output(flow(each(step, "shop.rows")), given, allow_code=True)
    assert json.dumps(state) == json.dumps(given | {"all": [wanted] * 2})


def test_an_error_does_not_quote_a_shared_value_that_the_code_read():
    step = python("lambda s: int(s['rows'][0]['id'])", "n")
    message = run(flow(each(step)), {"rows": rows(1, 2000)}, allow_code=True).error.message
    assert "ValueError" in message and "row-0000" not in message


def test_the_items_use_one_sandbox_in_turn(monkeypatch):
    opened, make = [], code_sandbox.Sandboxes
    monkeypatch.setattr(
        code_sandbox, "Sandboxes", lambda backend: opened.append(1) or make(backend)
    )
    document = flow(each(python("lambda s: s['item']", "n"), maxConcurrency=1), path="all")
    assert output(document, {"rows": [1, 2, 3]}, allow_code=True) == [1, 2, 3]
    assert len(opened) == 2  # the other is the check's, which parses the code


def test_no_item_finds_a_file_that_another_left():
    step = python(
        "import os\ndef f(s): return [os.path.exists('a'), open('a', 'w').write('')]", "n"
    )
    document = flow(each(step, maxConcurrency=1), path="all")
    assert output(document, {"rows": [1, 2]}, allow_code=True) == [[False, 0]] * 2
