import json

import pytest

from skillyard import tool
from skillyard.core.limits import Limits
from skillyard.tools.mending import Mender, name_meant
from tests.mcp_server import clients
from tests.support.mcp_servers import tiny
from tests.support.model_server import call, calls

NAMES = ["read_file", "set_user", "lock_door", "report1", "get_item", "get_items"]
ROW = {"type": "object", "properties": {"total": {}, "note": {}}, "required": ["total"]}
SCHEMA = {
    "properties": {
        "rows": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/row"}}, {"type": "null"}]},
        "either": {"type": ["object", "string"]},
        "user_id": {"type": "string"},
        "endless": {"$ref": "#/properties/endless"},
        "broken": {"type": 5, "properties": [], "anyOf": "x"},
    },
    "$defs": {"row": ROW},
}


@pytest.mark.parametrize(
    "name", ["ReadFile", "read-file", "functions.read_file", "read_file<|channel|>x", "raed_file"]
)
def test_a_name_with_one_meaning_is_understood(name):
    assert name_meant(name, NAMES) == "read_file"


@pytest.mark.parametrize("name", ["get_user", "unlock_door", "report12", "get_itesm", ""])
def test_a_name_that_may_mean_something_else_is_left(name):
    assert name_meant(name, NAMES) == name


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"Rows": json.dumps(['{"Total": 1}'])}, {"rows": [{"total": 1}]}),
        ('{"userId": "[1]"}', {"user_id": "[1]"}),
        ({"either": "{}", "endless": "{}", "broken": {"a": "{}"}}, None),
        ({"rows": [{"total": 1, "notes": "a key of its own"}]}, None),
        ({"userId": "a", "user_id": "b"}, None),
        ({"userId": "a", "UserID": "b"}, None),
        ({"rows": "[0.12345678901234567890123]"}, None),
        ({"rows": "{}"}, None),
    ],
)
def test_arguments_are_mended_only_where_they_have_one_meaning(given, meant):
    assert Mender(SCHEMA, Limits()).arguments(given) == (meant or given)


def test_a_submitted_value_may_be_a_string_of_json(rig):
    assert rig.run(call("Submit", Value='{"total": 3}'), schema=ROW).output == {"total": 3}


def test_the_gate_and_the_ledger_get_the_mended_call(rig):
    seen, paid = [], []

    @tool
    def pay_out(amounts: list[int]) -> None:
        paid.append(amounts)

    def authorize(made):
        seen.append((made.name, made.arguments))
        return "allow"

    settings = {"tools": [pay_out], "ask": ["pay_out"], "authorize": authorize}
    waiting = rig.run(call("payOut", amount="[1, 2]"), settings=settings)
    assert (seen, paid) == ([("pay_out", {"amounts": [1, 2]})], [])
    with rig.yard(**settings) as yard:
        yard.runs.approve(waiting.run_id, on_event=rig.events.append)
    assert paid == [[1, 2]]
    assert rig.facts("effect.prepared")[1].action.arguments == '{"amounts":[1,2]}'


def test_a_misspelling_does_not_reach_a_tool_that_is_turned_off(rig):
    write = {"file_path": "a.txt", "content": "hi"}
    off = rig.run(calls(("WriteFile", write)), settings={"disable_tools": ["write_file"]})
    assert not off.artifacts and "There is no tool 'write_file'" in rig.texts[0]
    assert [each.path for each in rig.run(calls(("WriteFile", write))).artifacts] == ["a.txt"]


def test_an_mcp_call_is_mended_by_its_servers_list_and_asked_about_as_mended(rig):
    settings = {"mcp_servers": {"tiny": tiny()}, "ask": ["mcp__tiny__append"]}
    arguments = {"path": "log", "text": "once"}
    first = call("mcp_call", server="tiny", tool="Apend", arguments=json.dumps(arguments))
    waiting = rig.run(first, call("mcp__tiny__apend", appendOption="x"), settings=settings)
    with rig.yard(**settings) as yard:
        again = yard.runs.approve(waiting.run_id, on_event=rig.events.append)
    assert [(each.tool, each.arguments) for each in (*waiting.waiting, *again.waiting)] == [
        ("mcp__tiny__append", arguments),
        ("mcp__tiny__append", {"append_option": "x"}),
    ]
    assert rig.texts == ["Appended."]
    assert '"tool":"append"' in rig.facts("effect.prepared")[1].action.arguments


@pytest.mark.slow
@pytest.mark.anyio
async def test_an_mcp_clients_call_is_mended(rig):
    async with clients.over_stdio(rig) as client:
        await clients.call(client, "writeFile", file_path="a.txt", content="hello")
        assert "hello" in clients.text_of(await clients.call(client, "read_file", Path="a.txt"))
