"""Builds the messages that a model is shown from a session's events. No I/O.

Each tool call gets a placeholder result at once, which says that it did not run. So a turn that
fails or is cut short at any point leaves a history that every provider accepts.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from skillyard.agent import compaction, memories, prompt
from skillyard.core import events as e
from skillyard.core.errors import Failure
from skillyard.core.jobs import Turn
from skillyard.core.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from skillyard.core.redaction import MARK
from skillyard.storage.journal import OutcomeUnknown

T = TypeVar("T")

_NOT_RUN = "The turn ended before this call was made, so it did not run."
_BEGINS = "[The conversation begins.]"
_NO_IMAGES = "You cannot see images here."
_REFUSED = "[The provider refused this message, so it was removed.]"


class Conversation:
    """The messages of one agent. It reads only the events of its `step`, not a subagent's."""

    def __init__(self, events: Iterable[e.Event] = (), step: str | None = None) -> None:
        self._step = step
        self.history: list[Message] = []
        """Every message of the session, whatever compaction leaves out."""
        self.opening: int | None = None
        """The position of the latest run's first message."""
        self.unconsumed: list[str] = []
        """The keys of this run's tool results that have not been sent to the model yet."""
        self.tokens = 0
        """The size of the context, as the server last counted it."""
        self.kept = e.ContextCompacted()
        """The latest compaction."""
        self.standing: dict[str, str] = {}
        """By kind, the latest block of text that holds for later turns too, such as the catalog."""
        self.has_redacted_reasoning = False
        """Whether a secret was redacted in a part of a reply that its provider wants back."""
        self.memo: dict[object, Any] = {}
        """What has been worked out from the messages, such as their encoding. Copies share it."""
        self._answered = 0
        self._prompt = ""
        self._words: dict[int, str] = {}
        self._instructions: dict[str, str] = {}
        self._loading: str | None = None
        self._slots: dict[str, int] = {}
        self._running: dict[str, ToolCall] = {}
        self._commands: dict[str, str] = {}
        self._notes: list[str] = []
        self._is_asking = False
        self._shows_images = True
        self._stale_reasoning: set[int] = set()
        self._compacted = self.past()
        self._shown: list[Message] | None = None
        """A cache of the messages that replace the compacted ones."""
        for event in events:
            self.apply(event)

    @property
    def messages(self) -> list[Message]:
        """What the model is shown."""
        count = len(self._compacted.messages)
        if self._shown is None:
            past = replace(self._compacted, messages=self.history[:count])
            self._shown = compaction.show(past, self.kept)
        return self._shown + self.history[count:]

    @property
    def unanswered(self) -> list[int]:
        """The positions of the messages that no server has accepted yet."""
        rest = enumerate(self.history[self._answered :], self._answered)
        return [at for at, message in rest if not message.text.endswith(_REFUSED)]

    def continued(self, events: Iterable[e.Event]) -> "Conversation":
        """Return a copy that has read `events` too, and leave this one as it is."""
        later = copy.copy(self)
        vars(later).update(
            {name: _own(value) for name, value in vars(self).items()}, memo=self.memo
        )
        for event in events:
            later.apply(event)
        return later

    def derived(
        self, read: Callable[[Sequence[Message], int], Iterable[T]], messages: Sequence[Message]
    ) -> tuple[T, ...]:
        """Return what `read(messages, 0)` gives, but have it start at the first new message."""
        values: tuple[T, ...]
        before, values = self.memo.get(read, ([], ()))
        if messages[: len(before)] != before:
            before, values = [], ()
        values += tuple(read(messages, len(before)))
        self.memo[read] = list(messages), values
        return values

    def after(self, omissions: Sequence[e.Omission]) -> "Conversation":
        """Return the conversation as it would be after `omissions`, and leave this one as it is."""
        trial = copy.copy(self) if omissions else self
        for omission in omissions:
            trial._omit(omission)
        return trial

    def past(self) -> compaction.Past:
        """Return a snapshot of the whole history, as compaction reads it."""
        return compaction.Past(
            list(self.history),
            dict(self._words),
            self.opening,
            dict(self._instructions),
            dict(self.standing),
        )

    def apply(self, event: e.Event) -> None:
        if event.step != self._step:
            return
        match event.data:
            case e.RunStarted(job=job):
                self.opening, self.unconsumed, self._slots = None, [], {}
                self._prompt = job.prompt if isinstance(job, Turn) else ""
                self._shows_images, self._is_asking = True, False
                self._drop_stale_reasoning()
            case e.MessageAppended(role=role, text=text):
                self._append(role, text)
            case e.MessageAdded(message=message):
                if self.opening is None:
                    self.opening = len(self.history)
                    self._words[self.opening] = self._prompt
                    self.standing |= prompt.standing_in(message.text.removesuffix(self._prompt))
                self.history.append(message)
            case e.Settled(result=AssistantMessage(usage=usage) as reply):
                self.history.append(reply)
                self.has_redacted_reasoning |= bool(MARK.search(repr(reply.opaque)))
                self._is_asking = False
                if reply.stop != "refusal":
                    self._answered = len(self.history)
                self._slots = {
                    call.id: at for at, call in enumerate(reply.calls, len(self.history))
                }
                self.history += [ToolResult(call.id, _NOT_RUN, True) for call in reply.calls]
                self.tokens, self.unconsumed = usage.input_tokens + usage.output_tokens, []
            case e.Prepared(action=ToolCall() as call, repeatable=False, key=key):
                self._running[key] = call
                self._fill_unknown(key, "")
            case e.CommandStopped(key=key, shown=printed):
                self._fill_unknown(key, printed)
            case e.Prepared(action=e.ModelCall()):
                self._is_asking = True
            case e.ProcessStarted(process_id=name, command=command):
                self._commands[name] = command
            case e.ProcessEnded(process_id=name, told=False) as ended:
                self._notes.append(prompt.ended_note(ended, self._commands.get(name, "")))
            case e.Settled(key=key, result=ToolResult() as result):
                self._fill(result)
                self.unconsumed.append(key)
                if self._loading:
                    self._instructions[self._loading], self._loading = result.text, None
            case e.SkillLoaded(name=name):
                self._loading = name  # its text is the result that is committed with this event
            case e.SkillReset(name=name):
                self._instructions.pop(name, None)
            case e.RunEnded(error=Failure(code="model_refused")):
                self._omit(e.MessagesDropped(tuple(self.unanswered)))
            case omission if isinstance(omission, e.Omission):
                self._omit(omission)
            case e.MemoriesWithdrawn(mentions=stale):
                self._rewrite(memories.withdraw(self.history, set(stale)))
        if self._notes and self._is_asking and self.history:
            self._add_notes()

    def _append(self, role: str, text: str) -> None:
        if role != "assistant":
            text = text if role == "user" else prompt.note_block(role, text)
            self._words[len(self.history)] = text
            self.history.append(UserMessage(text))
            return
        if not self.history:  # many servers require the user to speak first
            self._append("user", _BEGINS)
        self.history.append(AssistantMessage(text))

    def _omit(self, omission: e.Omission) -> None:
        """Apply an omission. It changes nothing in place, since the copies of `after` share it."""
        match omission:
            case e.ContextCompacted():
                self.kept, self._compacted, self.tokens = omission, self.past(), 0
            case e.ImagesDropped(keep=keep):
                self.history, self._shows_images = _with_latest_images(self.history, keep), keep > 0
            case e.OpaqueDropped():
                self.history = [
                    replace(each, opaque=None) if isinstance(each, AssistantMessage) else each
                    for each in self.history
                ]
            case e.MessagesDropped(positions=positions):
                self._drop(set(positions))
        self._shown = None

    def _drop(self, positions: set[int]) -> None:
        """Empty the messages at these positions, but keep the `standing` blocks in them."""
        dropped = "\n".join(self.history[at].text for at in positions)
        self.history = [
            _emptied(each, self.standing.values()) if at in positions else each
            for at, each in enumerate(self.history)
        ]
        self._words = {at: text for at, text in self._words.items() if at not in positions}
        self._instructions = {n: it for n, it in self._instructions.items() if it not in dropped}
        past = self._compacted
        instructions = {n: it for n, it in past.instructions.items() if it not in dropped}
        self._compacted = replace(past, words=dict(self._words), instructions=instructions)

    def _add_notes(self) -> None:
        """Add the notes on background commands that ended to the last, unanswered message."""
        last = self.history[-1]
        self.history[-1] = replace(last, text="\n".join([last.text, *self._notes]))
        self._notes, self._shown = [], None

    def _fill_unknown(self, key: str, printed: str) -> None:
        if call := self._running.get(key):
            self._fill(ToolResult(call.id, OutcomeUnknown(key, call).after(printed), True))

    def _fill(self, result: ToolResult) -> None:
        if result.call_id in self._slots:
            shown = result if self._shows_images else _without_images(result)
            self.history[self._slots[result.call_id]] = shown

    def _rewrite(self, history: list[Message]) -> None:
        changed = (at for at, message in enumerate(history) if message is not self.history[at])
        self._stale_reasoning.update(changed)
        self.history, self._shown = history, None
        self._drop_stale_reasoning()

    def _drop_stale_reasoning(self) -> None:
        """Drop a rewritten reply's reasoning. Servers require it until that turn is over."""
        for at in self._stale_reasoning:
            reply, is_over = self.history[at], self.opening is None or at < self.opening
            if isinstance(reply, AssistantMessage) and reply.opaque and is_over:
                self.history[at], self._shown = replace(reply, opaque=None), None


def _own(value: object) -> object:
    return value.copy() if isinstance(value, list | dict | set) else value


def _without_images(message: Message, keep: int = 0, why: str = _NO_IMAGES) -> Message:
    if isinstance(message, AssistantMessage) or len(message.images) <= keep:
        return message
    images = message.images[len(message.images) - keep :]
    return replace(message, text=f"{message.text}\n[{why}]", images=images)


def _with_latest_images(history: list[Message], keep: int) -> list[Message]:
    if not keep:
        return [_without_images(message) for message in history]
    shown = []
    for message in reversed(history):
        shown.append(_without_images(message, keep, "Older images were removed to make room."))
        keep -= len(getattr(shown[-1], "images", ()))
    return shown[::-1]


def _emptied(message: Message, standing: Iterable[str]) -> Message:
    if not isinstance(message, AssistantMessage):
        kept = [block for block in standing if block in message.text]
        return replace(message, text="\n\n".join([*kept, _REFUSED]), images=())
    calls = tuple(replace(call, arguments="{}") for call in message.calls)
    return AssistantMessage(_REFUSED, calls)
