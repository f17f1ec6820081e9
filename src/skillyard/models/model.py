"""The `Model` protocol: what the agent loop asks of any model."""

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

import msgspec

from skillyard.core.messages import AssistantMessage, Message, ToolSpec, Usage

Warn = Callable[[str], Awaitable[None]]
"""Gives the run a warning."""

on_thinking = ContextVar[Callable[[str], None]]("on_thinking")
"""Set around a call, it gets each piece of the model's reasoning, or "" where that is hidden."""

on_discard = ContextVar[Callable[[], None]]("on_discard")
"""Set around a call, it is told when an attempt breaks off after some of its text was passed on."""

wasted_usage = ContextVar[list[Usage]]("wasted_usage")
"""Set around a call, it gets the server's token counts of each attempt that gave no reply."""

conversation_memo = ContextVar[dict[object, Any]]("conversation_memo")
"""Set around a call, it is a cache that lasts as long as the conversation, across its turns."""


class Request(msgspec.Struct, frozen=True):
    """One call. `schema` constrains the reply's text to JSON of that shape."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    schema: dict[str, Any] | None = None
    max_output_tokens: int | None = None
    logprobs: bool = False
    """Ask for the reply's `tokens`. A server that has none to give answers without."""


class Model(Protocol):
    @property
    def name(self) -> str:
        """As the user would give it to `--model`."""

    async def respond(self, request: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        """Return the whole reply, passing its text to `on_text` as it arrives.

        Retries what can be retried. Any other failure is a `SkillyardError` that holds no key.
        """
