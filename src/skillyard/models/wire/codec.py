"""What a wire protocol must provide, and the spellings that all three share."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import msgspec

from skillyard.core.messages import AssistantMessage, Image, ToolCall, ToolResult, UserMessage
from skillyard.models.model import Request
from skillyard.models.wire.reply import Json, Reply, well_formed

TOP_LOGPROBS = 20
"""How many candidates to ask for at each token: the most that OpenAI gives."""


class Codec(Protocol):
    """One protocol. Each is a module: `chat`, `responses` and `anthropic`."""

    PATH: str
    DEFAULTS: Json
    """The fields of a request that a model option may replace."""

    def headers(self, key: str) -> dict[str, str]: ...

    def encode_user(self, results: Sequence[ToolResult], user: UserMessage | None) -> list[Json]:
        """All that came between two replies: tool results, then what the user said."""

    def encode_assistant(self, message: AssistantMessage) -> list[Json]:
        """A reply that is not empty. Its `opaque`, if any, is this server's own."""

    def encode_request(self, request: Request, history: list[msgspec.Raw]) -> Json: ...

    @property
    def Reader(self) -> Callable[[], Reply]: ...


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def base64_data(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_data(image)}"


def fit_id(call_id: str, allowed: str) -> str:
    """An id that matches `allowed`. It is a function of the id, so a call and its result agree."""
    if re.fullmatch(allowed, call_id):
        return call_id
    return "call_" + hashlib.sha256(well_formed(call_id).encode()).hexdigest()[:24]


def fit_name(call: ToolCall) -> str:
    """A model can make up any name, but servers refuse a history that holds an odd one."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"


def fit_arguments(call: ToolCall) -> str:
    """The text of a JSON object: servers parse the history, and refuse it for one broken call."""
    try:
        msgspec.json.decode(call.arguments, type=dict)
    except (ValueError, RecursionError):
        return json.dumps({"invalid_json": call.arguments})
    return call.arguments


def fill_calls(items: list[Json], call_type: str, calls: list[Json]) -> list[Json]:
    """Put `calls` back in the places that a reply's opaque `items` keep for them."""
    remaining = iter(calls)
    filled = []
    for item in items:
        if item.get("type") != call_type:
            filled.append(item)
        elif call := next(remaining, None):
            filled.append(item | call)
    return [*filled, *remaining]


def openai_format(schema: Json) -> Json:
    """OpenAI enforces a schema only in strict mode, and refuses that for one with open objects."""
    strict = all(
        node.get("additionalProperties") is False
        and set(node.get("required", ())) == set(node.get("properties", ()))
        for node in _nodes(schema)
        if node.get("type") == "object"
    )
    return {"name": "reply", "schema": schema, "strict": strict}


def _nodes(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from _nodes(child)
