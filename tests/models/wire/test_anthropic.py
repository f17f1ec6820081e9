"""Anthropic Messages: signed thinking, caching, and strict turns."""

from skillyard.core.messages import (
    AssistantMessage,
    Image,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from tests.models.asking import HELLO, ask, named, sent_history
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
    assert (named(reply), reply.usage) == ([("f", '{"n":1}')], Usage(321, 0, 300))


def test_a_refusal_is_marked(server):
    server.script(raw({"type": "message", "content": [], "stop_reason": "refusal"}))
    assert ask(server, "anthropic").stop == "refusal"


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
