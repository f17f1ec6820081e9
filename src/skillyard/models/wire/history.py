"""A conversation as one protocol's JSON, with each turn encoded once."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import msgspec

from skillyard.core.messages import AssistantMessage, Message, ToolResult, UserMessage
from skillyard.models.wire.codec import Codec
from skillyard.models.wire.reply import Json, to_json


class History:
    def __init__(self, codec: Codec, origin: str) -> None:
        self._codec = codec
        self._origin = origin
        # Keyed by identity, since hashing a message costs as much as encoding it. An entry holds
        # its messages so that no other object can take their ids.
        self._known: dict[tuple[int, ...], tuple[list[Message], list[msgspec.Raw]]] = {}

    def encode(self, messages: Sequence[Message]) -> list[msgspec.Raw]:
        encoded = []
        for turn in _turns(messages):
            key = tuple(map(id, turn))
            if key not in self._known:
                items = [msgspec.Raw(to_json(item).encode()) for item in self._encode(turn)]
                self._known[key] = turn, items
            encoded += self._known[key][1]
        return encoded

    def _encode(self, turn: list[Message]) -> list[Json]:
        if isinstance(reply := turn[0], AssistantMessage):
            if reply.opaque and reply.opaque.origin != self._origin:
                reply = msgspec.structs.replace(reply, opaque=None)
            return self._codec.encode_assistant(reply)
        results = [message for message in turn if isinstance(message, ToolResult)]
        said = [message for message in turn if isinstance(message, UserMessage)]
        return self._codec.encode_user(results, _joined(said) if said else None)


def _turns(messages: Sequence[Message]) -> Iterator[list[Message]]:
    """Each reply alone, and all between two replies together.

    Servers refuse an empty reply, and many chat templates refuse two user messages in a row.
    """
    kept = (m for m in messages if not isinstance(m, AssistantMessage) or m.calls or m.text.strip())
    for is_reply, group in groupby(kept, lambda message: isinstance(message, AssistantMessage)):
        if is_reply:
            yield from ([reply] for reply in group)
        else:
            yield list(group)


def _joined(said: list[UserMessage]) -> UserMessage:
    text = "\n\n".join(message.text for message in said if message.text.strip())
    images = tuple(image for message in said for image in message.images)
    return UserMessage(text or "(no text)", images)
