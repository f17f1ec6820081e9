"""Anthropic Messages: signed thinking, caching, and strict turns."""

import pytest

from skillyard.core.messages import (
    AssistantMessage,
    Image,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from tests.models.asking import HELLO, ask, failure, named, sent_history
from tests.support.model_server import raw, say, sse

CALL = {"type": "tool_use", "id": "a", "name": "f", "input": {"n": 1}}


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}


def test_signed_thinking_is_replayed_in_place(server):
    thinking = [{"thinking": "Let "}, {"thinking": "me"}, {"signature": "sig"}]
    stream = sse(
        *block(0, {"type": "thinking", "thinking": ""}, *thinking),
        *block(1, {"type": "text", "text": ""}, {"text": "Looking"}),
        {"type": "ping"},
        *block(2, {"type": "redacted_thinking", "data": "sealed"}),
        *block(3, {"type": "text", "text": ""}),
        *block(4, CALL | {"input": {}}, {"partial_json": '{"n": 1}'}),
        {"type": "message_stop"},
    )
    server.script(stream, say("ok"))
    reply = ask(server, "anthropic")
    ask(server, "anthropic", HELLO, reply, ToolResult("a", "ok"))
    assert reply.text == "Looking"
    assert sent_history(server)[1]["content"] == [
        {"type": "thinking", "thinking": "Let me", "signature": "sig"},
        {"type": "text", "text": "Looking"},
        {"type": "redacted_thinking", "data": "sealed"},
        CALL,
    ]


def test_plain_json_is_read_and_cache_tokens_count_as_input(server):
    usage = {"input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300}
    server.script(raw({"type": "message", "content": [CALL], "usage": usage}))
    reply = ask(server, "anthropic")
    assert (named(reply), reply.usage) == ([("f", '{"n":1}')], Usage(321, 0, 300, 20))


@pytest.mark.parametrize(
    ("details", "text"),
    [(None, ""), ({"category": "cyber", "explanation": "Malware."}, "cyber: Malware.")],
)
def test_a_refusal_is_marked_and_gives_its_reason(server, details, text):
    ending = {"stop_reason": "refusal", "stop_details": details}
    server.script(raw({"type": "message", "content": [], **ending}))
    assert ask(server, "anthropic") == AssistantMessage(text, stop="refusal")


@pytest.mark.parametrize(
    ("reason", "code"),
    [
        ("model_context_window_exceeded", "context_too_long"),
        ("schema_enforcement_failed", "call_malformed"),
    ],
)
def test_a_reply_that_could_not_be_finished_is_no_answer(server, reason, code):
    server.script(sse({"type": "message_delta", "delta": {"stop_reason": reason}}))
    assert (failure(server, "anthropic").code, len(server.requests)) == (code, 1)


def test_the_system_text_and_the_conversation_are_marked_for_the_cache(server):
    server.script(say("ok"))
    ask(server, "anthropic")
    [body] = server.requests
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}


def test_results_and_the_users_words_share_one_turn_with_no_empty_text(server):
    server.script(say("ok"))
    asked = AssistantMessage("\n", (ToolCall("a", "f", '{"n": 1}'), ToolCall("b", "f", "{}")))
    chart = ToolResult("a", "", images=(Image("image/png", b"png"),))
    ask(server, "anthropic", HELLO, asked, chart, ToolResult("b", "", True), UserMessage("Go on"))
    _, assistant, user = sent_history(server)
    first, second, words = user["content"]
    assert assistant["content"][0] == CALL
    assert [shown["source"]["data"] for shown in first["content"]] == ["cG5n"]
    assert second["is_error"] and second["content"] == [{"type": "text", "text": "(no output)"}]
    assert words == {"type": "text", "text": "Go on"}
