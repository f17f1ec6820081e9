"""Checks a choice of model, and connects to it: a provider's, the local one or a plugin's."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from skillyard.core import plugins
from skillyard.core.errors import bad_input
from skillyard.core.limits import Limits
from skillyard.core.messages import AssistantMessage
from skillyard.core.results import OnProgress
from skillyard.core.settings import Settings
from skillyard.models import providers
from skillyard.models.model import Model, Request, Warn
from skillyard.models.wire import ollama

READ_SECONDS = 600
"""How long a server may stay silent. A model can think, or read on a CPU, for minutes."""
_RESERVED_OPTIONS = {
    *("model", "stream", "background", "n"),
    *("tools", "functions"),
    *("messages", "input", "system", "instructions", "prompt"),
    *("conversation", "previous_response_id"),
}
Keep = Callable[[str, Callable[[], Any]], Awaitable[Any]]
"""Opens a server's HTTP client at its first use, and keeps it open for later runs."""


class ModelChoice(msgspec.Struct, frozen=True):
    """A model as the user named it. It holds no key but those in `headers`."""

    name: str
    base_url: str | None = None
    options: dict[str, Any] = {}
    plugins: tuple[str, ...] = ()
    """The ids of the enabled plugins, which may provide it."""
    api_key_env: str | None = None
    limits: Limits = Limits()
    headers: dict[str, str] = {}
    stream: bool = True
    context_tokens: int | None = None


def model_choice(settings: Settings, host: Settings | None = None) -> ModelChoice:
    """Read the choice from settings. A run's record lacks the values of headers, so those come
    from `host` if it names the same server.
    """
    values = settings.headers
    if host and _server(host) == _server(settings):
        values = host.headers
    by_name = {name.lower(): value.strip() for name, value in values.items()}
    return ModelChoice(
        settings.model,
        settings.base_url,
        settings.model_options,
        settings.plugins,
        settings.api_key_env,
        settings.limits,
        {name: by_name.get(name.lower(), "") for name in settings.headers},
        settings.stream,
        settings.context_tokens,
    )


def _server(settings: Settings) -> str:
    return settings.base_url or settings.model.partition(":")[0]


def check(choice: ModelChoice) -> None:
    """Refuse a choice that cannot work, without touching the network."""
    if reserved := sorted(_RESERVED_OPTIONS & choice.options.keys()):
        raise bad_input(
            "model_option_invalid",
            f"The model option '{reserved[0]}' would replace what Skillyard itself sends.",
            "Leave it out. Options are for settings such as temperature.",
        )
    try:
        msgspec.json.encode(choice.options)
    except (TypeError, ValueError) as error:
        problem = f"The model options are not JSON: {error}."
        raise bad_input("model_option_invalid", problem, "Use plain values.") from None
    if plugin_id := _plugin_for(choice):
        if choice.headers:
            problem = f"The plugin '{plugin_id}' makes its own requests, and takes no headers."
            raise bad_input("header_invalid", problem, "Leave out --header.")
        if choice.base_url:
            providers.check_url(choice.base_url, "The base URL")
        _check_plugin_key(plugin_id, choice)
        plugins.load(plugin_id)
    elif not is_local(choice):
        providers.resolve(choice.name, choice.base_url, choice.api_key_env)
        providers.check_headers(choice.headers)
    elif choice.base_url:
        fix = "For a server of your own, add --model openai-chat:NAME."
        raise bad_input("base_url_invalid", "The local model takes no base URL.", fix)
    else:
        from skillyard.models.local import server

        server.check(choice.name)


@asynccontextmanager
async def connect(
    choice: ModelChoice, on_progress: OnProgress, keep: Keep | None = None, warn: Warn | None = None
) -> AsyncIterator[Model]:
    """Open the model for one run. A local one is downloaded and started first, and stays up."""
    check(choice)
    if plugin_id := _plugin_for(choice):
        async with _connect_plugin(plugin_id, choice) as model:
            yield model
        return

    from skillyard.core.http import async_client
    from skillyard.models.transport import HttpModel

    if is_local(choice):
        from skillyard.models.local import server

        endpoint = await server.start(choice.name, choice.limits, on_progress)
        options = {"temperature": 0, "return_progress": True} | choice.options
    else:
        endpoint = providers.resolve(choice.name, choice.base_url, choice.api_key_env)
        headers = {name.lower(): value for name, value in choice.headers.items()}
        endpoint, options = replace(endpoint, own_headers=headers), choice.options
    if endpoint.codec is ollama:
        options = ollama.native_options(options, choice.context_tokens)
    endpoint = replace(endpoint, stream=choice.stream)
    url, open_client = endpoint.base_url, partial(async_client, endpoint.base_url, READ_SECONDS)
    async with nullcontext(await keep(url, open_client)) if keep else open_client() as client:
        yield HttpModel(client, endpoint, options, choice.limits, on_progress, warn)


def is_local(choice: ModelChoice) -> bool:
    return choice.name.partition(":")[0] == "local"


def is_starter(choice: ModelChoice) -> bool:
    return choice.name == "local"


def pending_download(choice: ModelChoice) -> int:
    """Return how many bytes `connect` would download first."""
    if not is_starter(choice):
        return 0
    from skillyard.models.local import starter

    return starter.pending_bytes(starter.STARTER)


def key_hint() -> str:
    """Return a hint for someone who runs `local` although a vendor's key is set."""
    for prefix, provider in providers.PROVIDERS.items():
        variable, key = providers.find_key(provider)
        if key and provider.needs_key:
            return f"{variable} is set but not used. For a stronger model, add -m {prefix}:NAME."
    return ""


def _check_plugin_key(plugin_id: str, choice: ModelChoice) -> None:
    """Refuse a base URL that would get a plugin's key unasked: the plugin reads that itself."""
    held = [name for name in plugins.manifest_of(plugin_id).key_variables if os.environ.get(name)]
    if choice.api_key_env in held:
        return
    if choice.base_url and held:
        message = f"The plugin '{plugin_id}' would send {held[0]} to the base URL."
        fix = f"Allow that with --api-key-env {held[0]}, or unset the variable."
        raise bad_input("key_invalid", message, fix)
    if choice.api_key_env:
        message = f"--api-key-env names no key that the plugin '{plugin_id}' reads."
        raise bad_input("key_invalid", message, "Set one of its key_variables, and name that.")


def _plugin_for(choice: ModelChoice) -> str | None:
    """Return the plugin that provides the model. None can take over a built-in prefix."""
    prefix = choice.name.partition(":")[0]
    if prefix in providers.PREFIXES:
        return None
    owners = plugins.offered("models", choice.plugins)
    providers.check_name(choice.name, owners)
    return owners[prefix]


class _PluginModel(msgspec.Struct, frozen=True):
    name: str
    plugin_id: str
    model: Model

    async def respond(self, request: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        with plugins.blamed_on(self.plugin_id):
            return plugins.checked(await self.model.respond(request, on_text), AssistantMessage)


@asynccontextmanager
async def _connect_plugin(plugin_id: str, choice: ModelChoice) -> AsyncIterator[Model]:
    """Open a plugin's model. The run's own errors bypass the plugin, which could swallow them."""
    prefix, _, name = choice.name.partition(":")
    opener, stack = plugins.load(plugin_id).models[prefix], AsyncExitStack()
    with plugins.blamed_on(plugin_id):
        model = await stack.enter_async_context(opener(name, choice.base_url, dict(choice.options)))
    try:
        yield _PluginModel(choice.name, plugin_id, model)
    finally:
        with plugins.blamed_on(plugin_id):
            await stack.aclose()
