"""The messages of a conversation and their parts, in a form that belongs to no provider."""

import re
from typing import IO, Any, Literal, TypeAlias

import msgspec

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


class Image(msgspec.Struct, frozen=True):
    media_type: str
    data: bytes


class Usage(msgspec.Struct, frozen=True):
    """Tokens, as the server counted them, and what they cost.

    Those read from the cache (`cached_tokens`) and those written to it are among `input_tokens`.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    """None if it is unknown, or if any part of a sum is. So start a sum at `NO_USAGE`."""

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = self.cost_usd, other.cost_usd
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            None if mine is None or theirs is None else round(mine + theirs, 12),
        )


NO_USAGE = Usage(cost_usd=0.0)
"""The usage of no calls, whose cost is known to be 0."""


class Tagged(msgspec.Struct, frozen=True, tag_field="kind", omit_defaults=True):
    """A value that is stored as one member of a union."""


class ToolCall(Tagged, frozen=True, tag="tool"):
    """A call of a tool. `id` is unique in the conversation. `arguments` may not be valid JSON."""

    id: str
    name: str
    arguments: str


class Opaque(msgspec.Struct, frozen=True):
    """Data that the provider `origin` wants back unchanged, such as signed reasoning."""

    origin: str
    parts: Any


class Token(msgspec.Struct, frozen=True):
    """A token of a reply. `logprobs` covers it and the likeliest alternatives to it."""

    text: str
    logprobs: dict[str, float]


class UserMessage(Tagged, frozen=True, tag="user"):
    text: str
    images: tuple[Image, ...] = ()


class AssistantMessage(Tagged, frozen=True, tag="assistant"):
    """One reply. After a `refusal` no call is run, and after `length` all but the last."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Literal["end", "length", "refusal"] = "end"
    usage: Usage = Usage()
    opaque: Opaque | None = None
    tokens: tuple[Token, ...] = ()
    """Empty unless the request asked for logprobs, and the server gave them."""


class ToolResult(Tagged, frozen=True, tag="tool_result"):
    call_id: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


Message: TypeAlias = UserMessage | AssistantMessage | ToolResult


class ToolSpec(msgspec.Struct, frozen=True):
    """A tool as a model sees it. `parameters` is the JSON Schema of an object."""

    name: str
    description: str
    parameters: dict[str, Any]


def as_image(file: IO[bytes], most_bytes: int) -> Image | None:
    """Read a file as an image, if it is small enough and of a type that every provider takes.

    The type comes from the contents, since servers refuse an image whose stated type is wrong.
    """
    start = file.read(12)
    size = file.seek(0, 2)
    file.seek(0)
    for media_type, signature in _SIGNATURES.items():
        if size <= most_bytes and re.match(signature, start, re.DOTALL):
            return Image(media_type, file.read())
    return None
