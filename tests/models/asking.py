"""Asks a scripted server through the public seam."""

import asyncio

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.messages import ToolSpec, UserMessage
from skillyard.models.connect import ModelChoice, connect
from skillyard.models.model import Request
from tests.support.model_server import anthropic_events, chat_events, responses_events

BASH = ToolSpec("bash", "Run it.", {"type": "object", "properties": {"line": {"type": "string"}}})
HELLO = UserMessage("Hello")
EVENTS = {"openai-chat": chat_events, "openai": responses_events, "anthropic": anthropic_events}


def ignore(_):
    pass


def with_model(server, provider, use, options=None, on_progress=ignore, warnings=None, **choices):
    async def warn(text):
        warnings.append(text)

    async def main():
        choice = ModelChoice(f"{provider}:m", server.url, options or {}, **choices)
        async with connect(choice, on_progress, warn=None if warnings is None else warn) as model:
            return await use(model)

    return asyncio.run(main())


def ask(server, provider, *messages, options=None, on_text=ignore, on_progress=ignore, **fields):
    request = Request("Be brief.", messages or [HELLO], **{"tools": [BASH]} | fields)
    return with_model(server, provider, lambda m: m.respond(request, on_text), options, on_progress)


def ask_each(server, provider, *requests, on_text=ignore, **keywords):
    """Ask one model several times."""

    async def use(model):
        return [await model.respond(request, on_text) for request in requests]

    return with_model(server, provider, use, **keywords)


def failure(server, provider="openai-chat", **keywords):
    with pytest.raises(SkillyardError) as raised:
        ask(server, provider, **keywords)
    return raised.value


def sent_history(server):
    """The last request's conversation, less the system text."""
    body = server.requests[-1]
    return [item for item in body.get("input") or body["messages"] if item.get("role") != "system"]


def named(reply):
    return [(call.name, call.arguments) for call in reply.calls]
