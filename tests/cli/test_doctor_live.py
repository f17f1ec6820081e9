"""`doctor --live`."""

import json
import re

import pytest

from tests.support.listing_server import ListingServer
from tests.support.model_server import call, error, raw, say

OPEN = call("get_code", door="red")


def repeat(body):
    return say(re.search(r"The code is \d+\.", json.dumps(body))[0])


def examined(rig, *replies, **settings):
    rig.server.script(*replies)
    with rig.yard(**settings) as yard:
        return {check.subject: check for check in yard.doctor(live=True).checks}


def statuses(checks):
    return {subject: check.status for subject, check in checks.items()}


@pytest.mark.parametrize("model", ["openai:m", "openai-chat:m", "anthropic:m", "ollama:m"])
def test_a_good_server_passes_each_check(rig, model):
    checks = examined(rig, OPEN, repeat, model=model, prices={model: {"input": 1e3, "output": 2e3}})
    subjects = ["model", "tool calls", "tool results", "streaming", "tokens", "price"]
    assert statuses(checks) == dict.fromkeys(subjects, "ok")
    assert checks["price"].detail.endswith("This check cost $0.04.")


def test_a_call_written_as_text_fails_the_command_and_names_the_fix(rig):
    rig.server.script(say('{"name": "get_code", "arguments": {"door": "red"}}'))
    report = rig.json("doctor", "--live", "openai-chat:m", "--base-url", rig.server.url, status=1)
    (found,) = [check for check in report["checks"] if check["status"] == "problem"]
    assert found["subject"] == "tool calls"
    assert "--jinja" in found["fix"]


def test_each_shortcoming_is_reported_under_its_own_subject(rig):
    assert examined(rig, call("get_code", room=1))["tool calls"].status == "problem"
    plainer = examined(rig, error(400, "Nope"), OPEN, repeat)
    assert (plainer["requests"].status, plainer["tool results"].status) == ("advice", "ok")
    refused = examined(rig, OPEN, error(401, "No"))
    assert statuses(refused) == {"model": "ok", "tool calls": "ok", "tool results": "problem"}

    function = {"name": "get_code", "arguments": '{"door": "red"}'}
    messages = [{"tool_calls": [{"id": "a", "function": function}]}, {"content": "It is red."}]
    bare = [raw({"choices": [{"message": each, "finish_reason": "stop"}]}) for each in messages]
    found = statuses(examined(rig, *bare))
    assert [found[each] for each in ("tool results", "streaming", "tokens", "price")] == [
        "advice"
    ] * 4


def test_a_server_that_lacks_the_model_is_asked_for_its_own_but_not_by_plain_doctor(rig):
    with ListingServer("older", "newer") as server, rig.yard(base_url=server.url) as yard:
        yard.doctor()
        assert server.connections == 0
        server.script(error(404, "The model 'test' does not exist", code="model_not_found"))
        report = yard.doctor(live=True)
    assert not report.ok
    assert report.checks[1].detail == "The server has newer, older."
