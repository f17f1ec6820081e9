"""Each codec against a server that we did not write: llama.cpp, with the starter model."""

import asyncio
import json

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolResult, ToolSpec, UserMessage
from skillyard.models.connect import ModelChoice, connect
from skillyard.models.local import server
from skillyard.models.model import Request
from tests.models.asking import ignore

pytestmark = pytest.mark.real_model

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("get_weather", "Get the current weather in a city.", CITY)


def respond(request, choice=None):
    async def main():
        async with connect(choice or ModelChoice("local"), ignore) as model:
            return await model.respond(request, ignore)

    return asyncio.run(main())


def test_a_tool_is_called_and_its_result_is_used(provider, monkeypatch):
    endpoint = asyncio.run(server.start("local", Limits(), ignore))
    monkeypatch.setenv("LOCAL_KEY", endpoint.key)
    choice = ModelChoice(
        f"{provider}:local", endpoint.base_url, {"temperature": 0}, api_key_env="LOCAL_KEY"
    )
    messages = [UserMessage("What is the weather in Oslo?")]
    request = Request("You are helpful.", messages, [WEATHER], max_output_tokens=80)

    reply = respond(request, choice)
    [call] = reply.calls
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Oslo"})

    messages += [reply, ToolResult(call.id, "17 degrees and sunny")]
    answer = respond(request, choice)
    assert "17" in answer.text and not answer.calls
    assert answer.usage.input_tokens > reply.usage.input_tokens > 0


def test_a_schema_shapes_the_reply():
    request = Request("", [UserMessage("What is the capital of France?")], schema=CITY)
    assert json.loads(respond(request).text) == {"city": "Paris"}


def test_too_long_a_prompt_is_recognised():
    with pytest.raises(SkillyardError) as raised:
        respond(Request("", [UserMessage("word " * 9_000)]))
    assert raised.value.code == "context_too_long"
