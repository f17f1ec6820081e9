"""What the model is shown of a session: a fold of its events. No I/O.

Each call has a result from the moment that it is made, saying at first that it did not run. So
wherever a turn fails or is cut short, it leaves a history that every protocol accepts.
"""

from collections.abc import Iterable

import msgspec

from skillyard.agent.compaction import compact
from skillyard.core import events as e
from skillyard.core.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from skillyard.storage.journal import OutcomeUnknown

_NOT_RUN = "The turn ended before this call was made, so it did not run."


class Conversation:
    def __init__(self, events: Iterable[e.Event]) -> None:
        self.messages: list[Message] = []
        self.opening: UserMessage | None = None
        """Of the latest run."""
        self.unconsumed: list[str] = []
        """The keys of this run's results that no model call has held yet."""
        self.tokens = 0
        """The size of the context, as the server last counted it."""
        self._instructions: dict[str, str] = {}
        self._loading: str | None = None
        self._slots: dict[str, int] = {}
        self._shows_images = True
        for event in events:
            self.apply(event)

    @property
    def has_images(self) -> bool:
        return any(getattr(message, "images", ()) for message in self.messages)

    def apply(self, event: e.Event) -> None:
        match event.data:
            case e.RunStarted():
                self.opening, self.unconsumed, self._slots = None, [], {}
                self._shows_images = True
            case e.MessageAdded(message=message):
                self.messages.append(message)
                self.opening = self.opening or message
            case e.Settled(result=AssistantMessage(usage=usage) as reply):
                self.messages.append(reply)
                self._slots = {
                    call.id: at for at, call in enumerate(reply.calls, len(self.messages))
                }
                self.messages += [ToolResult(call.id, _NOT_RUN, True) for call in reply.calls]
                self.tokens, self.unconsumed = usage.input_tokens + usage.output_tokens, []
            case e.Prepared(action=ToolCall() as call, repeatable=False, key=key):
                self._fill(ToolResult(call.id, str(OutcomeUnknown(key, call)), True))
            case e.Settled(key=key, result=ToolResult() as result):
                self._fill(result)
                self.unconsumed.append(key)
                if self._loading:
                    self._instructions[self._loading], self._loading = result.text, None
            case e.SkillLoaded(name=name):
                self._loading = name  # its text is the result that is committed with this event
            case e.SkillReset(name=name):
                self._instructions.pop(name, None)
            case e.ContextCompacted(chars=chars):
                self.messages, self._slots, self.tokens = self.compacted(chars), {}, 0
            case e.ImagesDropped():
                self.messages = [_without_images(message) for message in self.messages]
                self._shows_images = False

    def compacted(self, chars: int) -> list[Message]:
        return compact(self.messages, self.opening, self._instructions, chars)

    def _fill(self, result: ToolResult) -> None:
        if result.call_id in self._slots:
            shown = result if self._shows_images else _without_images(result)
            self.messages[self._slots[result.call_id]] = shown


def _without_images(message: Message) -> Message:
    if isinstance(message, AssistantMessage) or not message.images:
        return message
    text = f"{message.text}\n[You cannot see images here.]"
    return msgspec.structs.replace(message, text=text, images=())
