"""A conversation, in a form that belongs to no provider.

Tells whether a file is an image that every protocol takes.
"""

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
    """Tokens, as the server counted them. `cached_tokens` are among the `input_tokens`."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
        )


class Tagged(msgspec.Struct, frozen=True, tag_field="kind", omit_defaults=True):
    """A value that is stored as one member of a union."""


class ToolCall(Tagged, frozen=True, tag="tool"):
    """`id` is unique in its conversation. `arguments` is the model's text, and may not parse."""

    id: str
    name: str
    arguments: str


class Opaque(msgspec.Struct, frozen=True):
    """What a provider wants back unchanged: reasoning, signatures. Only `origin` is sent it."""

    origin: str
    parts: Any


class Token(msgspec.Struct, frozen=True):
    """A piece of a reply. `logprobs` has the likeliest pieces for its place, and this one."""

    text: str
    logprobs: dict[str, float]


class UserMessage(Tagged, frozen=True, tag="user"):
    text: str
    images: tuple[Image, ...] = ()


class AssistantMessage(Tagged, frozen=True, tag="assistant"):
    """One reply. After a `refusal` none of its calls is run; if cut by `length`, not its last."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Literal["end", "length", "refusal"] = "end"
    usage: Usage = Usage()
    opaque: Opaque | None = None
    tokens: tuple[Token, ...] = ()
    """Only if the request asked for logprobs, and the server gave them."""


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
    """Judged by its contents, since servers refuse one whose stated type is wrong."""
    start = file.read(12)
    size = file.seek(0, 2)
    file.seek(0)
    for media_type, signature in _SIGNATURES.items():
        if size <= most_bytes and re.match(signature, start, re.DOTALL):
            return Image(media_type, file.read())
    return None
