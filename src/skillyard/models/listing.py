"""Asks a server which models it has, so that no name in this code goes stale."""

import asyncio
import re

import httpx2
import msgspec

from skillyard.core.http import async_client
from skillyard.core.limits import Limits
from skillyard.models.providers import Endpoint
from skillyard.models.wire import ollama

# A list does not say what a model is for, so these words in its name have to.
_NOT_FOR_CHAT = re.compile(
    r"embed|minilm|\bbge\b|rerank|moderation|whisper|transcribe|tts|audio|realtime"
    r"|image|dall-e|sora|\bveo\b"
)


class _Listed(msgspec.Struct):
    id: str
    created: float | None = None


class _Listing(msgspec.Struct):
    data: list[_Listed] | None
    """Ollama gives null when it has none."""


async def list_models(endpoint: Endpoint, limits: Limits, seconds: float) -> list[str]:
    """Return the names of its chat models, newest first. None at all, if it does not say."""
    url, body = httpx2.URL(endpoint.base_url), b""
    root = url.path.rstrip("/")
    root = root.removesuffix("/v1") + "/v1" if endpoint.codec is ollama else root
    url = url.copy_with(path=f"{root}/models")
    try:
        async with (
            asyncio.timeout(seconds),
            async_client(endpoint.base_url, seconds) as client,
            client.stream("GET", url, headers=endpoint.headers) as response,
        ):
            async for chunk in response.raise_for_status().aiter_bytes():
                if len(body := body + chunk) > limits.reply_bytes:
                    return []
        listed = msgspec.json.decode(body, type=_Listing).data or []
    except (httpx2.HTTPError, TimeoutError, ValueError):
        return []
    listed.sort(key=lambda each: -(each.created or 0))
    names = (each.id.removeprefix("models/") for each in listed)  # Gemini's prefix
    return [name for name in names if name.isprintable() and not _NOT_FOR_CHAT.search(name)]
