"""OpenAI Responses: stateless reasoning, and its own ways to fail."""

import pytest

from skillyard.core.messages import AssistantMessage, Image, ToolCall, ToolResult
from tests.models.asking import HELLO, ask, failure, named, sent_history
from tests.support.model_server import raw, say, sse

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
SAID = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "phase": "commentary",
    "content": [{"type": "output_text", "text": "Looking", "annotations": []}],
}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "f", "arguments": '{"n":1}'}


def stream(*items):
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    return sse(*done, {"type": "response.completed", "response": {"output": []}})


def replayed(server, *items):
    server.script(stream(*items), say("ok"))
    ask(server, "openai", HELLO, ask(server, "openai"))
    return sent_history(server)[1:]


def test_encrypted_reasoning_is_asked_for_and_replayed_in_place(server):
    assert replayed(server, THOUGHT, SAID, CALL) == [THOUGHT, SAID, CALL]
    assert server.requests[0]["store"] is False
    assert server.requests[0]["include"] == ["reasoning.encrypted_content"]


@pytest.mark.parametrize("items", [(THOUGHT | {"encrypted_content": None}, SAID), (SAID, THOUGHT)])
def test_reasoning_that_the_server_would_refuse_is_not_replayed(server, items):
    assert replayed(server, *items) == [SAID]


def test_plain_json_with_object_arguments_is_read(server):
    server.script(raw({"status": "completed", "output": [SAID, CALL | {"arguments": {"n": 1}}]}))
    reply = ask(server, "openai")
    assert (reply.text, named(reply)) == ("Looking", [("f", '{"n":1}')])


def test_a_refusal_is_marked(server):
    server.script(stream({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}))
    assert ask(server, "openai") == AssistantMessage("No.", stop="refusal")


def test_a_failed_response_is_an_error(server):
    server.script(
        sse({"type": "response.failed", "response": {"error": {"code": "server_error"}}}),
        sse({"type": "error", "code": "context_length_exceeded", "message": "Too much"}),
    )
    assert failure(server, "openai").code == "context_too_long"


def test_images_and_a_schema_are_sent(server):
    server.script(say("{}"))
    chart = ToolResult("a", "A chart", images=(Image("image/png", b"png"),))
    ask(
        server,
        "openai",
        HELLO,
        AssistantMessage(calls=(ToolCall("a", "f", "{}"),)),
        chart,
        schema={},
    )
    assert sent_history(server)[-1]["output"][1]["image_url"] == "data:image/png;base64,cG5n"
    assert server.requests[0]["text"]["format"]["schema"] == {}
