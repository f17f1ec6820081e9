"""Chat Completions, with the habits of the servers that imitate it."""

import pytest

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

A, B = '{"n": 1}', '{"n": 2}'


def stream(*deltas, finish="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return sse(*chunks, {"choices": [{"delta": {}, "finish_reason": finish}]}, "[DONE]")


def piece(name=None, arguments=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


TWO_CALLS = {
    "one index, new id": [piece("f", A, index=0, id="a"), piece("f", B, index=0, id="b")],
    "no index, new id": [piece("f", id="a"), piece(None, A), piece("f", id="b"), piece(None, B)],
    "no index, no id": [piece("f", A), piece("f", B)],
    "name before arguments": [piece("f", A), piece("f", ""), piece(None, B)],
    "one id for both": [piece("f", A, index=0, id="a"), piece("f", B, index=0, id="a")],
    "interleaved by index": [
        *(piece("f", index=0), piece("f", index=1)),
        *(piece(None, A, index=0), piece(None, B, index=1)),
    ],
    "interleaved by id": [
        *(piece("f", id="a"), piece("f", id="b")),
        *(piece(None, A, id="a"), piece(None, B, id="b")),
    ],
}
ONE_CALL = {
    "name repeated": [piece("read", '{"n"'), piece("read", ": 1}"), piece("read", "")],
    "name split": [piece("re", index=0, id="a"), piece("ad", index=0), piece("", A, index=0)],
    "placeholder first": [piece("read", {}, index=0), piece(None, A, index=0)],
    "closing echo": [piece("read", A, id="a"), piece("read", "", id="a")],
    "id late": [piece("read", index=0), piece(None, A, index=0, id="a")],
    "id new in each delta": [piece("read", index=0, id="a"), piece(None, A, index=0, id="b")],
}


@pytest.mark.parametrize("case", TWO_CALLS)
def test_parallel_calls_are_told_apart(server, case):
    server.script(stream(*TWO_CALLS[case]))
    assert named(ask(server, "openai-chat")) == [("f", A), ("f", B)]


@pytest.mark.parametrize("case", ONE_CALL)
def test_the_pieces_of_one_call_are_joined(server, case):
    server.script(stream(*ONE_CALL[case]))
    assert named(ask(server, "openai-chat")) == [("read", A)]


def test_a_name_after_complete_arguments_starts_a_call(server):
    server.script(stream(piece("f", {}), piece("g", "{}"), piece("g", "")))
    assert named(ask(server, "openai-chat")) == [("f", "{}"), ("g", "{}"), ("g", "{}")]


def test_the_content_decides_whether_there_are_calls(server):
    server.script(stream(piece("f", A)), stream({"content": "Hi"}, finish="tool_calls"))
    assert named(ask(server, "openai-chat")) == [("f", A)]
    assert ask(server, "openai-chat") == AssistantMessage("Hi")


def test_a_refusal_is_marked(server):
    server.script(stream({"refusal": "No."}))
    assert ask(server, "openai-chat") == AssistantMessage("No.", stop="refusal")


def test_plain_json_with_object_arguments_is_read_and_replayed_as_text(server):
    calls = piece("f", {"n": 1})["tool_calls"] + piece("f", "")["tool_calls"]
    server.script(raw({"choices": [{"message": {"content": "Hi", "tool_calls": calls}}]}), say("."))
    reply = ask(server, "openai-chat")
    assert (reply.text, named(reply)) == ("Hi", [("f", '{"n":1}'), ("f", "{}")])
    ask(server, "openai-chat", HELLO, reply)
    assert sent_history(server)[1]["tool_calls"][0]["function"]["arguments"] == '{"n":1}'


def test_reasoning_and_signatures_are_replayed(server):
    thought = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
    extra = {"google": {"thought_signature": "sig"}}
    server.script(
        stream(
            {"reasoning_content": "Let ", "reasoning_details": [thought | {"text": "Let "}]},
            {"reasoning_content": "me", "reasoning_details": [thought | {"text": "me"}]},
            {"reasoning_details": [thought | {"signature": "s"}, sealed]},
            piece("f", A, id="a", extra_content=extra),
        ),
        say("ok"),
    )
    ask(server, "openai-chat", HELLO, ask(server, "openai-chat"), ToolResult("a", "ok"))
    sent = sent_history(server)[1]
    assert sent["reasoning_content"] == "Let me"
    assert sent["reasoning_details"] == [thought | {"text": "Let me", "signature": "s"}, sealed]
    assert sent["tool_calls"][0]["extra_content"] == extra


def test_images_from_tools_follow_the_last_result(server):
    server.script(say("ok"))
    asked = AssistantMessage(calls=(ToolCall("a", "f", A), ToolCall("b", "f", B)))
    chart = ToolResult("a", "A chart", images=(Image("image/png", b"png"),))
    ask(server, "openai-chat", HELLO, asked, chart, ToolResult("b", "ok"), UserMessage("Go on"))
    *_, first, second, user = sent_history(server)
    assert (first["tool_call_id"], second["tool_call_id"]) == ("a", "b")
    assert user["content"] == [
        {"type": "text", "text": "From the tool call a:"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}},
        {"type": "text", "text": "Go on"},
    ]


@pytest.mark.parametrize(("required", "strict"), [(["n"], True), ([], False)])
def test_a_schema_is_strict_when_it_can_be(server, required, strict):
    schema = {"type": "object", "properties": {"n": {}}, "additionalProperties": False}
    schema["required"] = required
    server.script(say("{}"))
    ask(server, "openai-chat", schema=schema)
    sent = server.requests[0]["response_format"]["json_schema"]
    assert sent == {"name": "reply", "schema": schema, "strict": strict}


def test_reasoning_in_the_total_alone_and_cache_writes_are_counted(server):
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 905}
    usage["prompt_tokens_details"] = {"cached_tokens": 30, "cache_write_tokens": 60}
    server.script(sse({"usage": usage}) + stream({"content": "Hi"}))
    assert ask(server, "gemini").usage == Usage(100, 805, 30, 60)


@pytest.mark.parametrize(
    ("model", "marker"), [("anthropic/claude-x", {"type": "ephemeral"}), ("qwen/q", None)]
)
def test_claude_through_openrouter_is_marked_for_the_cache(rig, model, marker):
    rig.run(settings={"model": f"openrouter:{model}"})
    assert rig.server.requests[0].get("cache_control") == marker


def test_llama_cpps_progress_through_the_prompt_is_passed_on(server):
    steps = ({"prompt_progress": {"total": 90, "cache": 10, "processed": n}} for n in (30, 90))
    server.script(sse(*steps) + stream({"content": "Hi"}))
    news = []
    ask(server, "openai-chat", on_progress=news.append)
    assert [(each.label, each.done, each.total) for each in news] == [
        ("The model is reading", 20, 80),
        ("The model is writing", 0, None),
    ]
