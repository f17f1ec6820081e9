"""Shortens a history that no longer fits the context. No model is used: none could read it.

`choose` decides what stays, and its choice is stored. `show` only carries a choice out, so a better
`choose` leaves stored histories as they are.
"""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from skillyard.agent.prompt import loaded_block
from skillyard.core.events import ContextCompacted
from skillyard.core.messages import AssistantMessage, Message, ToolResult, UserMessage
from skillyard.core.text import shorten
from skillyard.tools.paging import head_and_tail

_IMAGE_CHARS = 6_000  # about what an image costs in tokens, as text
_HEADING = "Earlier messages were removed to make room. In outline, the last of them were:"
_SHORTEST_CUT = 400


class Past(msgspec.Struct, frozen=True):
    """A session's whole history up to some point."""

    messages: Sequence[Message]
    words: Mapping[int, str]
    """What the user wrote, by the position of the message that ends with it."""
    opening: int | None
    """The position of the task at hand, which always stays."""
    instructions: Mapping[str, str]
    """The instructions of each loaded skill, which always stay."""
    standing: Mapping[str, str] = {}
    """The project's instructions, the catalog, the servers and the date, which stay too."""


def size(messages: Sequence[Message]) -> int:
    return sum(map(_size, messages))


def show(past: Past, kept: ContextCompacted) -> list[Message]:
    """Return the messages that replace `past` after a compaction."""
    tail = [_cut_result(past, each, kept.result_bytes) for each in past.messages[kept.kept_from :]]
    if past.opening is not None and past.opening < kept.kept_from:
        tail.insert(0, past.messages[past.opening])
    words = _words(past, kept)
    lines = [
        line
        for at in sorted({*words, *range(kept.outlined_from, kept.kept_from)})
        for line in ([f"user: {words[at]}"] if at in words else _outline(past, at))
    ]
    parts = ["\n".join([_HEADING, *lines])] if kept.kept_from else []
    said = [message.text for message in tail if isinstance(message, UserMessage)]
    parts += [block for block in past.standing.values() if not any(block in each for each in said)]
    for name, text in past.instructions.items():
        block = loaded_block(name, text)
        if not any(text in message.text or block in message.text for message in tail):
            parts.append(block)
    return [UserMessage("\n\n".join(parts)), *tail] if parts else tail


def choose(past: Past, last: ContextCompacted, chars: int) -> ContextCompacted | None:
    """Return the mildest compaction that frees a tenth of the `chars` shown. It aims at half."""
    choices = (replace(kept, chars=chars // 2) for kept in _choices(past, last, chars // 2))
    return next((kept for kept in choices if size(show(past, kept)) <= 0.9 * chars), None)


def _choices(past: Past, last: ContextCompacted, goal: int) -> Iterator[ContextCompacted]:
    """Yield ever harsher compactions: of old rounds, the latest results, then the user's words."""
    end = len(past.messages)
    room = goal - size(show(past, replace(last, kept_from=end, outlined_from=end)))
    yield _with_rounds(past, last, max(room, goal // 2))
    yield (least := _with_rounds(past, last, 0))
    written = sum(map(len, _words(past, least).values()))
    for room in (written // 2, written // 8, 0):
        yield _with_words(past, least, room)


def _with_rounds(past: Past, kept: ContextCompacted, room: int) -> ContextCompacted:
    """Keep the latest whole rounds that fit `room`, and an outline of those before them."""
    messages, for_rounds, for_outline = past.messages, room * 4 // 5, room // 5
    start, result_bytes, taken = len(messages), None, 0
    for at in reversed(range(len(messages))):
        taken += 0 if at == past.opening else _size(messages[at])
        if isinstance(messages[at], ToolResult):
            continue
        if taken <= for_rounds:
            start = at
            continue
        if start == len(messages):  # even the last round is too large, so its results are cut
            start, result_bytes = at, max(_SHORTEST_CUT, for_rounds // max(1, start - at - 1))
        break
    outlined = start
    for at in reversed(range(start)):
        for_outline -= sum(len(line) + 1 for line in _outline(past, at))
        if for_outline < 0:
            break
        outlined = at
    return replace(kept, kept_from=start, result_bytes=result_bytes, outlined_from=outlined)


def _with_words(past: Past, kept: ContextCompacted, room: int) -> ContextCompacted:
    """Fit the user's messages into `room`: shorten the longest first, then drop the oldest."""
    while sum(map(len, (words := _words(past, kept)).values())) > room:
        longest = kept.words_bytes or max(len(text.encode()) for text in words.values())
        if longest > _SHORTEST_CUT:
            kept = replace(kept, words_bytes=max(_SHORTEST_CUT, longest * 3 // 4))
        else:
            kept = replace(kept, words_from=list(words)[len(words) // 8] + 1)
    return kept


def _words(past: Past, kept: ContextCompacted) -> dict[int, str]:
    """Return what is kept of the user's own words from the messages that are dropped."""
    return {
        at: _cut(text, kept.words_bytes)
        for at, text in past.words.items()
        if kept.words_from <= at < kept.kept_from and at != past.opening
    }


def _outline(past: Past, at: int) -> list[str]:
    """Sum up one message. Tool results get the least room, since the model can repeat a call."""
    match past.messages[at]:
        case AssistantMessage(text=text, calls=calls):
            called = [f"you called {shorten(f'{c.name} {c.arguments}', 200)}" for c in calls]
            return [f"you: {shorten(text, 500)}", *called] if text else called
        case ToolResult(text=text, is_error=is_error):
            return [f"{'it failed' if is_error else 'it gave'}: {shorten(text, 100)}"]
    return []


def _cut_result(past: Past, message: Message, most: int | None) -> Message:
    if isinstance(message, ToolResult) and message.text not in past.instructions.values():
        return replace(message, text=_cut(message.text, most))
    return message


def _cut(text: str, most: int | None) -> str:
    return head_and_tail(text, most, "It did not fit the context.") if most else text


def _size(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        return len(message.text) + sum(
            len(call.name) + len(call.arguments) for call in message.calls
        )
    return len(message.text) + _IMAGE_CHARS * len(message.images)
