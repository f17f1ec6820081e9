"""A rejected request is tried in a simpler form, which is kept only if it worked."""

import json
import re
from itertools import pairwise

import pytest

from skillyard.core.messages import (
    AssistantMessage,
    Image,
    Opaque,
    ToolCall,
    ToolResult,
    UserMessage,
)
from skillyard.models.model import Request
from tests.models.asking import BASH, HELLO, ask, ask_each, failure, sent_history
from tests.support.model_server import error, say

HI = Request("", [HELLO], [BASH])
SHAPE = {"type": "object", "properties": {"city": {"type": "string"}}}


def refusing(test, words="Nein"):
    return [lambda body: error(400, words) if test(body) else say("ok")] * 9


def breaks_mistrals_rules(body):
    messages = body["messages"]
    ids = [call["id"] for each in messages for call in each.get("tool_calls", ())]
    return (
        ("tool", "user") in pairwise(each["role"] for each in messages)
        or any("reasoning_content" in each for each in messages)
        or not all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in ids)
    )


def test_a_strict_server_gets_a_plain_history_with_nothing_lost(server):
    parts = {"message": {"reasoning_content": "Hm"}, "calls": [{"extra_content": {"sig": "s"}}]}
    opaque = Opaque("openai-chat:m@127.0.0.1", parts)
    asked = AssistantMessage(calls=(ToolCall("call_long_0123", "bash", "{}"),), opaque=opaque)
    chart = ToolResult("call_long_0123", "A chart", images=(Image("image/png", b"png"),))
    request, warnings = Request("", [HELLO, asked, chart, UserMessage("Go on")]), []
    server.script(*refusing(breaks_mistrals_rules))

    ask_each(server, "openai-chat", request, request, warnings=warnings)

    _, reply, result, _, user = sent_history(server)
    [made] = reply["tool_calls"]
    assert (result["tool_call_id"], result["content"]) == (made["id"], "A chart")
    assert made["extra_content"] == {"sig": "s"}
    assert all(part in json.dumps(user) for part in (made["id"], "cG5n", "Go on"))
    assert ["stream_options" in body for body in server.requests] == [True, False, True]
    assert warnings == [
        "openai-chat:m rejected the usual request, so it is sent with plain call ids and order."
    ]


@pytest.mark.parametrize(
    ("provider", "field", "words"),
    [
        ("openai-chat", "tool_choice", "This model does not support the tool_choice parameter"),
        ("openai-chat", "parallel_tool_calls", "m does not support parallel tool calls"),
        ("openai-chat", "stream_options", "Unbekanntes Feld"),
        ("openai", "include", "Encrypted content is not supported with this model."),
        ("anthropic", "cache_control", "cache_control: Extra inputs are not permitted"),
    ],
)
def test_a_refused_field_is_left_out_from_then_on(server, waits, provider, field, words):
    server.script(error(400, words), say("1"), say("2"))
    options, warnings = {"tool_choice": "auto", "parallel_tool_calls": False}, []
    ask_each(server, provider, HI, HI, options=options, warnings=warnings)
    assert [field in body for body in server.requests] == [True, False, False]
    assert waits == [] and [field in each for each in warnings] == [True]


def test_a_field_that_is_named_goes_alone(server):
    server.script(*refusing(lambda body: "tool_choice" in body, "Unknown: tool_choice"))
    ask(server, "openai-chat", options={"tool_choice": "auto"})
    assert "stream_options" in server.requests[-1]


def test_a_form_that_fails_too_is_not_kept_and_both_causes_are_shown(rig):
    failed = rig.run(error(400, "First"), error(400, "Second"))
    assert re.search(r"First \(HTTP 400\)\. In a plainer form: Second", failed.error.message)
    assert failed.warnings == []


@pytest.mark.parametrize("status", [401, 429, 500])
def test_only_a_rejection_changes_the_form(server, status):
    server.script(*[error(status, "Bad stream_options, max_tokens or json_schema")] * 5)
    failure(server, schema=SHAPE, max_output_tokens=50_000)
    assert all(body == server.requests[0] for body in server.requests)


def test_the_token_limit_takes_its_newer_name_when_the_server_asks(server):
    server.script(error(400, "Use 'max_completion_tokens' instead."), say("ok"))
    ask(server, "openai-chat", max_output_tokens=99)
    limits = [(b.get("max_tokens"), b.get("max_completion_tokens")) for b in server.requests]
    assert limits == [(99, None), (None, 99)]


@pytest.mark.parametrize(("cap", "kept"), [(64_000, 64_000), (32_000, 32_000), (4_096, 4_000)])
def test_claude_may_write_much_and_a_lower_cap_is_found(server, cap, kept):
    server.script(*refusing(lambda body: body["max_tokens"] > cap, f"max_tokens: is over {cap}"))
    ask_each(server, "anthropic", HI, HI)
    assert [body["max_tokens"] for body in server.requests[-2:]] == [kept, kept]
    assert "cache_control" in server.requests[-1]


@pytest.mark.parametrize("words", ["This response_format type is unavailable now", "Nein"])
@pytest.mark.parametrize("taken", [{"type": "json_object"}, None])
def test_a_refused_schema_moves_to_the_prompt(server, words, taken):
    server.script(*refusing(lambda body: body.get("response_format") not in (taken, None), words))
    shaped = Request("", [HELLO], schema=SHAPE)
    ask_each(server, "deepseek", shaped, shaped, HI)
    *_, first, second, other = server.requests
    assert first == second and second.get("response_format") == taken
    assert json.dumps(SHAPE, separators=(",", ":")) in second["messages"][0]["content"]
    assert "stream_options" in other and "response_format" not in other


def test_the_change_is_a_warning_of_the_run(rig):
    [warning] = rig.run(error(400)).warnings
    assert warning.endswith("so it is sent without stream_options.")
