"""The vendors' SDKs read our scripted streams as we do, and their types admit our requests."""

import anthropic
import openai
import pydantic
import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from skillyard.core.messages import AssistantMessage, Image, ToolCall, ToolResult, UserMessage
from tests.models.asking import ask
from tests.support.model_server import Turn, say

TURN = Turn("Looking", (("bash", '{"line": "ls"}'), ("read", '{"path": "a"}')))
ASKED = [{"role": "user", "content": "Hello"}]
STRICT = {"api_key": "k", "max_retries": 0, "_strict_response_validation": True}


def test_openai_reads_the_chat_stream(server):
    server.script(TURN)
    with (
        openai.OpenAI(base_url=server.url, **STRICT) as client,
        client.chat.completions.stream(model="m", messages=ASKED) as stream,
    ):
        final = stream.get_final_completion()
    message = final.choices[0].message
    calls = tuple((call.function.name, call.function.arguments) for call in message.tool_calls)
    assert (Turn(message.content, calls), final.usage.prompt_tokens) == (TURN, 10)


def test_openai_reads_the_responses_stream(server):
    server.script(TURN)
    with (
        openai.OpenAI(base_url=server.url, **STRICT) as client,
        client.responses.stream(model="m", input=ASKED) as stream,
    ):
        final = stream.get_final_response()
    calls = tuple((item.name, item.arguments) for item in final.output[1:])
    assert (Turn(final.output_text, calls), final.usage.input_tokens) == (TURN, 10)


def test_anthropic_reads_the_messages_stream(server):
    server.script(TURN)
    with (
        anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), **STRICT) as client,
        client.messages.stream(model="m", messages=ASKED, max_tokens=9) as stream,
    ):
        text, *calls = stream.get_final_message().content
    assert text.text == "Looking"
    assert [(c.name, c.input) for c in calls] == [("bash", {"line": "ls"}), ("read", {"path": "a"})]


@pytest.mark.parametrize(
    ("provider", "shape"),
    [
        ("openai-chat", CompletionCreateParamsStreaming),
        ("openai", ResponseCreateParamsStreaming),
        ("anthropic", MessageCreateParamsStreaming),
    ],
)
def test_a_request_fits_the_vendors_type_with_no_field_to_spare(server, provider, shape):
    images = (Image("image/png", b"png"),)
    server.script(say("{}"))
    ask(
        server,
        provider,
        UserMessage("See", images),
        AssistantMessage("Looking", (ToolCall("c", "bash", "{}"),)),
        ToolResult("c", "A chart", images=images),
        UserMessage("Go on"),
        schema={"type": "object"},
        max_output_tokens=99,
    )
    adapter = pydantic.TypeAdapter(shape)
    assert unrolled(adapter.validate_python(server.requests[0])) == server.requests[0]


def unrolled(value):
    """Pydantic checks an `Iterable` only as it is consumed, and drops unknown keys."""
    if isinstance(value, dict):
        return {key: unrolled(item) for key, item in value.items()}
    if isinstance(value, str | int | None):
        return value
    return [unrolled(item) for item in value]
