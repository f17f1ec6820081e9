"""Makes a history smaller. No I/O, and no model: one that overflowed could not read it either.

The oldest rounds go, each whole, so no call is parted from its result. In their place stand an
outline of them, the instructions of every loaded skill, and the task at hand.
"""

from collections.abc import Mapping, Sequence

import msgspec

from skillyard.agent.prompt import loaded_block
from skillyard.core.messages import AssistantMessage, Message, ToolResult, UserMessage
from skillyard.core.text import shorten
from skillyard.tools.paging import head_and_tail

_IMAGE_CHARS = 6_000  # about what an image costs in tokens, as text
_HEADING = "Earlier messages were removed to make room. In outline, the last of them were:"
_SHORTEST_RESULT = 400


def size(messages: Sequence[Message]) -> int:
    return sum(map(_size, messages))


def compact(
    messages: Sequence[Message],
    opening: UserMessage | None,
    instructions: Mapping[str, str],
    chars: int,
) -> list[Message]:
    """About `chars` in size, or as near as what must stay allows."""
    room = (
        chars * 4 // 5 - sum(map(len, instructions.values())) - (_size(opening) if opening else 0)
    )
    starts = [at for at, message in enumerate(messages) if not isinstance(message, ToolResult)]
    cut = starts[-1]
    kept = size(messages[cut:])
    for start in reversed(starts[:-1]):
        kept += size(messages[start:cut])
        if kept > room:
            break
        cut = start
    tail = _within(messages[cut:], room, instructions)
    if opening and not any(message is opening for message in tail):
        tail.insert(0, opening)
    gone = [message for message in messages[:cut] if message is not opening]
    skills = [
        block
        for name, text in instructions.items()
        if (block := loaded_block(name, text))
        and not any(text in message.text or block in message.text for message in tail)
    ]
    parts = [*([_outline(gone, chars // 5)] if gone else []), *skills]
    return [UserMessage("\n\n".join(parts)), *tail] if parts else tail


def _within(tail: Sequence[Message], room: int, instructions: Mapping[str, str]) -> list[Message]:
    """If even the last round is too large, its results lose their middles."""
    results = [m for m in tail if isinstance(m, ToolResult) and m.text not in instructions.values()]
    if size(tail) <= room or not results:
        return list(tail)
    share = max(_SHORTEST_RESULT, room // len(results))
    return [
        msgspec.structs.replace(m, text=head_and_tail(m.text, share, "It did not fit the context."))
        if m in results
        else m
        for m in tail
    ]


def _outline(gone: Sequence[Message], room: int) -> str:
    """What was asked and done matters more than what came back: the model can look again."""
    lines: list[str] = []
    for message in gone:
        match message:
            case UserMessage(text=text) if text.startswith(_HEADING):
                lines += text.partition("\n\n")[0].splitlines()[1:]
            case UserMessage(text=text):  # the task comes last, after the catalog and the files
                lines.append("user: " + shorten(text.rpartition(">\n\n")[2], 500))
            case AssistantMessage(text=text, calls=calls):
                lines += [f"you: {shorten(text, 500)}"] if text else []
                lines += [f"you called {shorten(f'{c.name} {c.arguments}', 200)}" for c in calls]
            case ToolResult(text=text, is_error=is_error):
                lines.append(f"{'it failed' if is_error else 'it gave'}: {shorten(text, 100)}")
    fitting: list[str] = []
    for line in reversed(lines):
        room -= len(line) + 1
        if room < 0:
            break
        fitting.append(line)
    return "\n".join([_HEADING, *reversed(fitting)])


def _size(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        return len(message.text) + sum(
            len(call.name) + len(call.arguments) for call in message.calls
        )
    return len(message.text) + _IMAGE_CHARS * len(message.images)
