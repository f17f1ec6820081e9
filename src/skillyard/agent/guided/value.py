"""Asks a small model for a value by constraining its reply. It often fails to call `submit`."""

import secrets
from collections.abc import Callable

import msgspec

from skillyard.core.messages import AssistantMessage, ToolCall, UserMessage
from skillyard.models.model import Model, Request

_SYSTEM = 'Do what the user asks. Reply in JSON, with the result under "value".'
_MOST_TOKENS = 1_000


class ValueModel(msgspec.Struct, frozen=True):
    """For a turn whose only tool is `submit`. Each reply is a call of it."""

    model: Model

    @property
    def name(self) -> str:
        return self.model.name

    async def respond(self, request: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        [submit] = request.tools
        said = (each.text for each in request.messages if not isinstance(each, AssistantMessage))
        messages = [UserMessage("\n\n".join(said))]
        asked = Request(_SYSTEM, messages, schema=submit.parameters, max_output_tokens=_MOST_TOKENS)
        reply = await self.model.respond(asked, lambda _: None)
        call = ToolCall(f"call_{secrets.token_hex(8)}", submit.name, reply.text)
        return AssistantMessage(calls=(call,), stop=reply.stop, usage=reply.usage)
