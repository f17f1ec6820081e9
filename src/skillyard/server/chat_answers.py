"""The answers of the chat routes, in the format of OpenAI's API."""

from typing import Literal, TypeAlias

import msgspec

from skillyard.core.results import Artifact

FinishReason: TypeAlias = Literal["stop", "length"]


class ChatModel(msgspec.Struct, tag_field="object", tag="model"):
    id: str
    created: int = 0
    owned_by: str = "skillyard"


class ChatModels(msgspec.Struct, tag_field="object", tag="list"):
    data: list[ChatModel]


class ChatUsage(msgspec.Struct):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class ChatText(msgspec.Struct, omit_defaults=True):
    """A whole message, or in a stream the next part of one."""

    role: Literal["assistant"] | None = None
    content: str | None = None


class ChatChoice(msgspec.Struct):
    message: ChatText
    finish_reason: FinishReason
    index: int = 0


class ChunkChoice(msgspec.Struct):
    delta: ChatText
    finish_reason: FinishReason | None
    index: int = 0


class ChatCompletion(msgspec.Struct, tag_field="object", tag="chat.completion"):
    """`id` is the run's, and `artifacts` are the files that it made."""

    id: str
    created: int
    model: str
    choices: list[ChatChoice]
    artifacts: list[Artifact]
    usage: ChatUsage


class ChatChunk(
    msgspec.Struct, tag_field="object", tag="chat.completion.chunk", omit_defaults=True
):
    """One event of a stream, which ends with `[DONE]`, or with an error's body if the run fails."""

    id: str
    created: int
    model: str
    choices: list[ChunkChoice]
    artifacts: list[Artifact] | None = None
    usage: ChatUsage | None = None
