"""The `Tool` seam."""

from typing import Any, Protocol

import msgspec

from skillyard.core.messages import Image, ToolSpec


class Output(msgspec.Struct, frozen=True):
    """What the model is shown. `facts` are committed to the ledger together with it."""

    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    facts: tuple[msgspec.Struct, ...] = ()
    is_json: bool = False
    failure: str | None = None
    """The kind of an error that is worth a retry: timeout, connection, http_429 or http_5xx."""


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    @property
    def repeatable(self) -> bool:
        """Whether a call that a crash cut short may simply be made again."""

    @property
    def read_only(self) -> bool: ...

    def fault_in(self, arguments: dict[str, Any]) -> str:
        """Why a call with them is sure to fail, or nothing."""

    def needs_approval(self, arguments: dict[str, Any]) -> bool: ...

    async def run(self, arguments: dict[str, Any], idempotency_key: str) -> Output:
        """A mistake of the model's is an error `Output`, never an exception.

        The key is the same for each attempt at one call, and differs between calls.
        """
