"""Finds a bot's memories in a history, and removes those that were forgotten or replaced.

A memory gets into a history in three ways: recalled in a turn's opening message, written in a call
of `memory_save`, or found by `memory_search`.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from html import unescape
from typing import Any, NamedTuple

from msgspec.structs import replace

from skillyard.core.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage

WITHDRAWN = "[forgotten or replaced since]"

_RECALLED = re.compile(r'^(<memory key="([^"\0]+)"( excerpt="true")?>)([^<]*)(?=</memory>$)', re.M)
_SHORTEST_QUOTE = 10  # a shorter text, such as "yes", may be in a reply by chance


class Mention(NamedTuple):
    """A memory's text, or a part of it, as it appears in the message at `position`."""

    position: int
    key: str
    text: str
    is_part: bool = False

    def agrees_with(self, saved: str | None) -> bool:
        """Whether it still matches the memory as that is saved now."""
        return saved is not None and (self.text in saved if self.is_part else self.text == saved)


def mentions(history: Sequence[Message], start: int = 0) -> list[Mention]:
    """Return the mentions that have not been withdrawn, from a round's `start` on."""
    return [mention for mention in _mentions(history, start) if mention.text != WITHDRAWN]


def withdraw(history: Sequence[Message], stale: Collection[tuple[int, str]]) -> list[Message]:
    """Return `history` without the `stale` mentions or the model's quotes of them.

    Each reply that held one, even only in its reasoning, is replaced by a new object.
    """
    messages = list(history)
    for position, key, text, _ in (each for each in mentions(history) if each[:2] in stale):
        messages[position] = _without(messages[position], key)
        if len(text) < _SHORTEST_QUOTE:
            continue
        for at, reply in enumerate(messages[position:], position):
            if isinstance(reply, AssistantMessage) and text in f"{reply.text} {reply.opaque}":
                messages[at] = replace(reply, text=reply.text.replace(text, WITHDRAWN))
    return messages


def _mentions(history: Sequence[Message], start: int) -> Iterator[Mention]:
    calls: dict[str, tuple[int, ToolCall]] = {}
    for at, message in enumerate(history[start:], start):
        match message:
            case UserMessage(text=text):
                for _, key, is_part, shown in _RECALLED.findall(text):
                    yield Mention(at, unescape(key), unescape(shown), bool(is_part))
            case AssistantMessage():
                calls = {call.id: (at, call) for call in message.calls}
            case ToolResult(is_error=False):
                called_at, call = calls[message.call_id]
                if call.name == "memory_save":
                    for entry in _entries(_parsed(call.arguments)):
                        yield Mention(called_at, entry["key"], entry[_field(entry)])
                elif call.name == "memory_search":
                    is_later_page = bool(_parsed(call.arguments).get("offset"))
                    for entry in _entries(found := _parsed(message.text)):
                        is_part = "text" not in entry or "next_offset" in entry
                        is_part |= entry is found and is_later_page
                        yield Mention(at, entry["key"], entry[_field(entry)], is_part)


def _without(message: Message, key: str) -> Message:
    def in_block(found: re.Match[str]) -> str:
        return found[1] + WITHDRAWN if unescape(found[2]) == key else found[0]

    def in_json(text: str) -> str:
        value = _parsed(text)
        entries = [entry for entry in _entries(value) if entry["key"] == key]
        for entry in entries:
            entry[_field(entry)] = WITHDRAWN
        return json.dumps(value, ensure_ascii=False) if entries else text

    match message:
        case UserMessage():
            return replace(message, text=_RECALLED.sub(in_block, message.text))
        case ToolResult():
            return replace(message, text=in_json(message.text))
        case AssistantMessage():
            calls = (replace(call, arguments=in_json(call.arguments)) for call in message.calls)
            return replace(message, calls=tuple(calls))


def _parsed(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _entries(value: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the memories in the arguments of `memory_save`, or in a result of `memory_search`."""
    listed = value.get("memories")
    for entry in listed if isinstance(listed, list) else [value]:
        match entry:
            case {"key": str(), "text": str()} | {"key": str(), "excerpt": str()}:
                yield entry


def _field(entry: dict[str, Any]) -> str:
    return "text" if "text" in entry else "excerpt"
