"""A scripted model, for testing a program that uses Skillyard. The rest of each run is real.

model = ScriptedModel(call("bash", command="echo hi > a.txt"), "Done.")
result = Skillyard(model).run("Write a file")
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.messages import AssistantMessage, ToolCall
from skillyard.models.model import Request
from skillyard.models.prices import SCRIPTED
from skillyard.storage.ledger import new_id

__all__ = ["Request", "ScriptedModel", "call"]

Reply: TypeAlias = str | ToolCall | Sequence[ToolCall]


def call(name: str, /, **arguments: Any) -> ToolCall:
    """Make a scripted reply that calls one tool with these arguments."""
    return ToolCall("", name, msgspec.json.encode(arguments).decode())


class ScriptedModel:
    """A model for tests, which gives the replies that it was made with, in order.

    A reply is a text, a `call`, a list of calls, or a function that gets the `Request` and returns
    one of those. `requests` holds everything that the model was sent.
    """

    name = SCRIPTED

    def __init__(self, *replies: Reply | Callable[[Request], Reply]) -> None:
        self.requests: list[Request] = []
        self._replies = deque(replies)

    async def respond(self, request: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        self.requests.append(request)
        if not self._replies:
            raise SkillyardError("script_ended", "The script has no reply left.", "Add one.")
        reply = self._replies.popleft()
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, str):
            on_text(reply)
            return AssistantMessage(reply)
        calls = [reply] if isinstance(reply, ToolCall) else reply
        return AssistantMessage(
            calls=tuple(ToolCall(new_id("call"), c.name, c.arguments) for c in calls)
        )
