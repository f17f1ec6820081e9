"""Everything that a plugin imports. docs/reference/plugins.md says how to write one.

@tool(read_only=True)
def shout(text: str) -> str: ...

plugin = Plugin(tools=[shout])
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.messages import (
    AssistantMessage,
    Image,
    Message,
    Opaque,
    Token,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserMessage,
)
from skillyard.core.plugins import HOST_API
from skillyard.models.model import Model, Request
from skillyard.sandbox.policy import (
    Connection,
    Enforcement,
    Live,
    OpenSandbox,
    Outcome,
    Policy,
    Sandbox,
    Stream,
)
from skillyard.tools.function import tool
from skillyard.tools.tool import Tool, ToolContext

__all__ = [
    "HOST_API",
    "AssistantMessage",
    "Connection",
    "Enforcement",
    "Image",
    "Limits",
    "Live",
    "Message",
    "Model",
    "Opaque",
    "OpenSandbox",
    "Outcome",
    "Plugin",
    "Policy",
    "Request",
    "Sandbox",
    "SkillyardError",
    "Stream",
    "Token",
    "ToolCall",
    "ToolContext",
    "ToolResult",
    "ToolSpec",
    "Usage",
    "UserMessage",
    "tool",
]

_Connect = Callable[[str, str | None, dict[str, Any]], AbstractAsyncContextManager[Model]]


class Plugin(msgspec.Struct, frozen=True, kw_only=True):
    """What a plugin adds to Skillyard: tools, model providers and sandbox backends.

    The package's entry point names an instance, which must hold exactly the capabilities that the
    plugin's manifest declares.
    """

    tools: Sequence[Tool] = ()
    models: Mapping[str, _Connect] = {}
    """Maps a model prefix to a function that connects to such a model.

    The function gets the rest of the model's name, the base URL and the model options.
    """
    sandboxes: Mapping[str, Callable[[], Sandbox]] = {}
    """Maps a backend's name to a function that makes it."""
