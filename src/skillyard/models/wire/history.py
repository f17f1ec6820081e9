"""A conversation as one protocol's JSON, with each turn encoded once."""

from collections.abc import Iterator, Sequence, Set
from itertools import groupby

import msgspec

from skillyard.core.messages import AssistantMessage, Message, ToolResult, UserMessage
from skillyard.models.wire.codec import Codec
from skillyard.models.wire.reply import Json, to_json


class _Sent(msgspec.Struct):
    messages: list[Message] = []
    encoded: list[msgspec.Raw] = []
    call_ids: set[str] = set()

    def leads_to(self, messages: Sequence[Message]) -> bool:
        """Anything but a reply would join the last turn. Lists compare by identity first."""
        count = len(self.messages)
        is_whole = all(map(_is_reply, messages[count : count + 1]))
        return is_whole and self.messages == messages[:count]


class History:
    def __init__(self, codec: Codec, origin: str) -> None:
        self._codec = codec
        self._origin = origin
        # The steps of a workflow share a model, so each conversation goes by its first message.
        self._sent: dict[tuple[int, ...], _Sent] = {}

    def encode(self, messages: Sequence[Message]) -> tuple[list[msgspec.Raw], Set[str]]:
        """With the ids of its calls."""
        sent = self._sent.get(key := tuple(map(id, messages[:1])))
        if not (sent and sent.leads_to(messages)):
            sent = self._sent[key] = _Sent()
        new = messages[len(sent.messages) :]
        items = [item for turn in _turns(new) for item in self._encode(turn)]
        sent.encoded += [msgspec.Raw(to_json(item).encode()) for item in items]
        sent.messages += new
        replies = (each for each in new if isinstance(each, AssistantMessage))
        sent.call_ids.update(call.id for reply in replies for call in reply.calls)
        return list(sent.encoded), sent.call_ids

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
    kept = (each for each in messages if _is_reply(each) or not isinstance(each, AssistantMessage))
    for is_reply, group in groupby(kept, _is_reply):
        if is_reply:
            yield from ([reply] for reply in group)
        else:
            yield list(group)


def _is_reply(message: Message) -> bool:
    return isinstance(message, AssistantMessage) and bool(message.calls or message.text.strip())


def _joined(said: list[UserMessage]) -> UserMessage:
    text = "\n\n".join(message.text for message in said if message.text.strip())
    images = tuple(image for message in said for image in message.images)
    return UserMessage(text or "(no text)", images)
