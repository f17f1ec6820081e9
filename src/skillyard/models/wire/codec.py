"""Encodes a conversation: the `Codec` that a wire protocol provides, and what they all share."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from itertools import groupby
from typing import Protocol

import msgspec
from msgspec.structs import replace

from skillyard.core.messages import (
    AssistantMessage,
    Image,
    Message,
    ToolCall,
    ToolResult,
    UserMessage,
)
from skillyard.models.model import Request
from skillyard.models.wire.reply import Json, Reply, to_json, well_formed

TOP_LOGPROBS = 20
"""How many candidates to ask for at each token: the most that OpenAI gives."""


class Codec(Protocol):
    """One protocol. Each is a module: `chat`, `responses`, `anthropic` and `ollama`."""

    PATH: str
    DEFAULTS: Json
    """The fields of a request that a model option may replace."""
    JSON_MODE: Json
    """The fields that ask for JSON of any shape."""

    def headers(self, key: str) -> dict[str, str]: ...

    def encode_user(self, results: Sequence[ToolResult], user: UserMessage | None) -> list[Json]:
        """Encode all that came between two replies: tool results, then what the user said."""

    def encode_assistant(self, message: AssistantMessage) -> list[Json]:
        """Encode a reply that is not empty. Its `opaque`, if any, is this server's own."""

    def encode_request(self, request: Request, history: list[msgspec.Raw]) -> Json: ...

    @property
    def Reader(self) -> Callable[[], Reply]: ...


class _Sent(msgspec.Struct):
    messages: list[Message] = []
    encoded: bytes = b""
    """Their JSON, joined by commas."""
    call_ids: set[str] = set()

    def is_continued_by(self, messages: Sequence[Message]) -> bool:
        """Whether `messages` are these and then a reply. Anything else changes the last turn."""
        count = len(self.messages)
        is_whole = all(map(_is_reply, messages[count : count + 1]))
        may_be_joined = any(isinstance(last, AssistantMessage) for last in self.messages[-1:])
        return is_whole and not may_be_joined and self.messages == messages[:count]


class History:
    """Encodes a conversation for one server. While it only grows, each message is encoded once.

    A `plain` history suits the strictest servers, such as Mistral's. Its ids have nine letters and
    digits, a reply stands between a result and the user's words, and unsigned reasoning is gone.
    """

    def __init__(self, codec: Codec, origin: str, plain: bool = False) -> None:
        self._plain = plain
        self._codec = codec
        self._origin = origin
        self._sent = _Sent()

    def encode(self, messages: Sequence[Message]) -> tuple[list[msgspec.Raw], Set[str]]:
        """Return JSON to splice into the request's list of messages, and the ids of its calls."""
        if not self._sent.is_continued_by(messages):
            self._sent = _Sent()
        sent = self._sent
        new = messages[len(sent.messages) :]
        items = [item for turn in _turns(new) for item in self._encode(turn)]
        sent.encoded = b",".join(
            filter(None, [sent.encoded, *(to_json(x).encode() for x in items)])
        )
        sent.messages = list(messages)  # the very objects, which compare fastest next time
        replies = (each for each in new if isinstance(each, AssistantMessage))
        sent.call_ids.update(call.id for reply in replies for call in reply.calls)
        return [msgspec.Raw(sent.encoded)] if sent.encoded else [], sent.call_ids

    def _encode(self, turn: list[Message]) -> list[Json]:
        if isinstance(reply := turn[0], AssistantMessage):
            if reply.opaque and reply.opaque.origin != self._origin:
                reply = replace(reply, opaque=None)
            return self._codec.encode_assistant(_plain_reply(reply) if self._plain else reply)
        results = [message for message in turn if isinstance(message, ToolResult)]
        said = [message for message in turn if isinstance(message, UserMessage)]
        if self._plain and results:
            return self._encode_apart(results, said)
        return self._codec.encode_user(results, _joined(said) if said else None)

    def _encode_apart(self, results: list[ToolResult], said: list[UserMessage]) -> list[Json]:
        """Encode the results as text alone. Their images and the user's words follow a reply."""
        texts, shown = [], []
        for result in results:
            texts.append(replace(result, call_id=_plain_id(result.call_id), images=()))
            if result.images:
                shown.append(UserMessage(f"From the tool call {texts[-1].call_id}:", result.images))
        items = self._codec.encode_user(texts, None)
        if shown or said:
            items += self._codec.encode_assistant(AssistantMessage("I have the results."))
            items += self._codec.encode_user([], _joined(shown + said))
        return items


def _plain_reply(reply: AssistantMessage) -> AssistantMessage:
    opaque = reply.opaque
    if opaque and isinstance(opaque.parts, dict):  # Chat Completions: a bare string is unsigned.
        fields = opaque.parts.get("message", {}).items()
        signed = {name: value for name, value in fields if not isinstance(value, str)}
        opaque = replace(opaque, parts=opaque.parts | {"message": signed})
    calls = tuple(replace(call, id=_plain_id(call.id)) for call in reply.calls)
    return replace(reply, calls=calls, opaque=opaque)


def _plain_id(call_id: str) -> str:
    return call_id if re.fullmatch("[A-Za-z0-9]{9}", call_id) else _digest(call_id)[:9]


def _digest(call_id: str) -> str:
    return hashlib.sha256(well_formed(call_id).encode()).hexdigest()


def _turns(messages: Sequence[Message]) -> Iterator[list[Message]]:
    """Group messages into turns: each reply alone, and all between two replies together.

    Servers refuse an empty reply, and many chat templates refuse two messages of one role in a row.
    """
    kept = (each for each in messages if _is_reply(each) or not isinstance(each, AssistantMessage))
    for is_reply, group in groupby(kept, _is_reply):
        if is_reply:
            yield from ([reply] for reply in _joined_replies(group))
        else:
            yield list(group)


def _joined_replies(replies: Iterable[Message]) -> list[Message]:
    """Join replies that follow each other, as an appended one may, if they hold only text."""
    texts = list(replies)
    is_text = (isinstance(it, AssistantMessage) and not (it.calls or it.opaque) for it in texts)
    if len(texts) > 1 and all(is_text):
        return [AssistantMessage("\n\n".join(each.text for each in texts))]
    return texts


def _is_reply(message: Message) -> bool:
    return isinstance(message, AssistantMessage) and bool(message.calls or message.text.strip())


def _joined(said: list[UserMessage]) -> UserMessage:
    text = "\n\n".join(message.text for message in said if message.text.strip())
    images = tuple(image for message in said for image in message.images)
    return UserMessage(text or "(no text)", images)


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def base64_data(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_data(image)}"


def fit_id(call_id: str, allowed: str) -> str:
    """Return an id that matches `allowed`, the same each time so a call and its result agree."""
    if re.fullmatch(allowed, call_id):
        return call_id
    return "call_" + _digest(call_id)[:24]


def fit_name(call: ToolCall) -> str:
    """Return a call's name in the characters that servers accept: a model can make up any."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"


def fit_arguments(call: ToolCall) -> str:
    """Return a call's arguments as a JSON object: servers refuse a history with a broken call."""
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
