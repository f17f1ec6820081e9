"""A model that a plugin provides."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import msgspec

from skillyard.core import plugins
from skillyard.core.messages import AssistantMessage
from skillyard.models.model import Model, Request


class _PluginModel(msgspec.Struct, frozen=True):
    name: str
    plugin_id: str
    model: Model

    async def respond(self, request: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        with plugins.blamed_on(self.plugin_id):
            return plugins.checked(await self.model.respond(request, on_text), AssistantMessage)


@asynccontextmanager
async def connect_plugin(
    plugin_id: str, name: str, base_url: str | None, options: dict[str, Any]
) -> AsyncIterator[Model]:
    """What the run itself raises does not pass through the plugin, which could swallow it."""
    prefix, _, model_name = name.partition(":")
    opener, stack = plugins.load(plugin_id).models[prefix], AsyncExitStack()
    with plugins.blamed_on(plugin_id):
        model = await stack.enter_async_context(opener(model_name, base_url, dict(options)))
    try:
        yield _PluginModel(name, plugin_id, model)
    finally:
        with plugins.blamed_on(plugin_id):
            await stack.aclose()
