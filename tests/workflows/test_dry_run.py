"""A dry run goes through a workflow with made-up answers, and acts on nothing."""

import asyncio
import json
import tempfile
from pathlib import Path

import pytest

from skillyard.core.limits import Limits
from skillyard.core.paths import data_dir
from skillyard.testing import ScriptedModel
from skillyard.workflows.made_up import CannotMakeUp, value_for
from tests.support.rig import write_files
from tests.workflows.building import (
    Judge,
    agent,
    child,
    escalate,
    flow,
    node,
    open_yard,
    put,
    python,
    shell,
    use,
    when,
)

EXAMPLES = Path(__file__).parents[2] / "examples" / "workflows"
ORDERS = {
    "type": "object",
    "properties": {"orders": {"type": "array", "items": {"type": "string"}}},
}
CODE = {"type": "string", "pattern": "^[A-Z]{3}$"}


def dry_run(document, given=None, **host):
    with open_yard(**{"allow_code": True} | host) as yard:
        return yard.workflows.dry_run(document, given)


def test_only_code_runs_and_nothing_is_kept(tmp_path, monkeypatch):
    called, model, judge = [], ScriptedModel(), Judge()

    def ship(order: str) -> dict:
        """Ship it."""
        called.append(order)
        return {}

    never = when("field_equals", "text", value="done")
    poll = {"until": never, "interval_s": 50, "deadline_s": 500}
    shipping = use("ship", "shipped", args={"order": "{item}"}, out="Reply", poll=poll)
    counting = python("lambda s: s['rounds'] + 1", "rounds")
    document = flow(
        node("judge", "rating", state={"all": "{orders}"}, out="Rating"),
        escalate(when("field_true", "rating.urgent")),
        node("map", "all", itemsPath="orders", body=shipping),
        python("lambda s: 0", "rounds"),
        node(
            "loop", body=counting, until=when("gte", "rounds", n=9), maxIters=5, onMaxIters="fail"
        ),
        agent(verify={"out": "Rating"}),
        use(None, "sum", via="executor", code="() => { throw 1 }", out="Reply"),
        shell(f"touch {tmp_path}/ran", produces=["label.pdf"]),
        python("lambda s: [s['rounds'], s['ran'], s['all'], s['draft$verify']['drives']]", "seen"),
        node("artifact", type="pdf", path="label.pdf"),
        input={"schemaId": "Orders"},
        output={"schemaId": "Seen", "path": "seen"},
        schemas={
            "Orders": ORDERS,
            "Seen": {"const": [1, {"code": 0, "stdout": "{}", "stderr": ""}, [{"text": "x"}], 1]},
        },
    )
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    result = dry_run(document, model=model, judge=judge, tools=[ship])
    assert (result.status, result.problems, result.skipped) == ("passed", [], [])
    assert (called, model.requests, judge.asked) == ([], [], [])
    assert not (tmp_path / "ran").exists()
    assert [*scratch.iterdir(), *data_dir().glob("ledger*"), *data_dir().glob("sessions/*")] == []


EACH = {"itemsPath": "orders", "body": python("lambda s: s['item']['price']", "price")}


@pytest.mark.parametrize(
    ("document", "code", "path"),
    [
        (flow(agent(out="Replay")), "unknown_schema", "/root/steps/0/out"),
        (flow(node("map", "all", **EACH)), "code_transform_failed", "/root/steps/0/body"),
        (flow(put("a", 1), put("b", "{a.id}")), "state_invalid", "/root/steps/1"),
        (
            flow(child(put("a", 1, out="Reply"), input={}, out="Reply")),
            "output_invalid",
            "/root/steps/0",
        ),
        (flow(put("a", 1), output={"schemaId": "Reply"}), "output_invalid", "/output"),
        (flow(put("a", 1), input={"schemaId": "Reply"}), "input_invalid", "/input"),
    ],
)
def test_a_failure_is_a_problem_with_its_place(document, code, path):
    result = dry_run(document, {"orders": ["tea"]})
    assert result.status == "failed"
    assert [(each.code, each.path) for each in result.problems] == [(code, path)]


def test_code_needs_its_permission_since_it_does_run():
    [problem] = dry_run(flow(python("lambda s: 1")), allow_code=False).problems
    assert problem.code == "code_not_allowed"


def test_a_value_that_cannot_be_made_up_ends_it_even_in_a_map_that_collects():
    each = node("map", "all", itemsPath="orders", body=agent(out="Code"), onItemFailure="collect")
    result = dry_run(flow(each, schemas={"Code": CODE}), {"orders": [1]})
    assert (result.status, result.problems) == ("not_run", [])
    assert "/root/steps/0/items/0/body" in result.skipped[0] and "pattern" in result.skipped[0]


def test_a_real_input_takes_the_place_of_one_that_cannot_be_made_up():
    schemas = {"In": {"properties": {"currency": CODE}}}
    document = flow(put("a", "{currency}"), schemas=schemas, input={"schemaId": "In"})
    assert dry_run(document).skipped[0].startswith("The input cannot be made up")
    assert dry_run(document, {"currency": "EUR"}).status == "passed"


TREE = {"properties": {"up": {"$ref": "#"}, "down": {"items": {"$ref": "#"}}, "n": {"const": 0}}}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({}, "x"),
        ({"type": ["null", "boolean"]}, True),
        ({"anyOf": [{"type": "null"}, {"enum": ["b", "a"]}]}, "b"),
        ({"type": "string", "minLength": 3}, "xxx"),
        ({"type": "string", "format": "date"}, "2001-02-03"),
        (CODE | {"examples": ["EUR"]}, "EUR"),
        ({"type": "integer", "exclusiveMinimum": 4, "multipleOf": 3}, 6),
        ({"type": "integer", "maximum": -2.5}, -3),
        ({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, 0.5),
        ({"type": "array", "prefixItems": [{"type": "null"}], "minItems": 2}, [None, "x"]),
        ({"type": "array", "maxItems": 0}, []),
        ({"allOf": [{"required": ["a"]}, {"properties": {"b": {"const": 2}}}]}, {"a": "x", "b": 2}),
        (TREE, {"up": {"down": [], "n": 0}, "down": [{"down": [], "n": 0}], "n": 0}),
    ],
)
def test_a_value_is_the_plainest_that_fills_its_schema(schema, value):
    assert asyncio.run(value_for(schema, Limits(), "It")) == value


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        ({"type": "string", "minLength": 10**12}, "1,000,000 characters"),
        ({"items": {"items": {}, "minItems": 10**6}, "minItems": 10**6}, "10,000 values"),
        ({"required": ["up"], "properties": {"up": {"$ref": "#"}}}, "contains itself"),
        ({"type": "array", "minItems": 2, "uniqueItems": True}, "does not fit"),
    ],
)
def test_a_schema_that_no_plain_value_fits_says_why(schema, why):
    with pytest.raises(CannotMakeUp, match=why):
        asyncio.run(value_for(schema, Limits(), "It"))


@pytest.mark.parametrize("name", ["triage.yaml", "release-note.yaml"])
def test_the_examples_that_need_a_model_pass_without_one(name):
    with open_yard() as yard:
        rubric = (EXAMPLES / "style.md").read_text()
        assert yard.workflows.dry_run(EXAMPLES / name, rubric=rubric).status == "passed"


def test_the_command_line_names_the_line_and_exits_with_1(rig):
    document = json.dumps(flow(put("a", 1), shell("true", env={"ID": "{a.id}"})), indent=0)
    document = document.replace('"echo"', '"read_file"').replace('"value": 1', '"path": "a"')
    write_files(rig.folder, {"w.json": document})
    result = rig.json("workflow", "run", "w.json", "--dry-run", status=1)
    assert (result["status"], result["skipped"]) == ("failed", [])
    assert '"label": "ran"' in document.splitlines()[result["problems"][0]["line"] + 1]
