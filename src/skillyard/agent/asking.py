"""Makes a turn's model calls, and records what had to be left out for the server to take one."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import islice

from skillyard.agent.conversation import Conversation
from skillyard.agent.ladder import Ladder, compacted
from skillyard.agent.prompt import system_text
from skillyard.agent.reply_text import ReplyText
from skillyard.agent.thinking import Thoughts
from skillyard.core import events as e
from skillyard.core.errors import SkillyardError
from skillyard.core.messages import (
    NO_USAGE,
    AssistantMessage,
    Message,
    ToolResult,
    ToolSpec,
)
from skillyard.models.model import Model, Request, conversation_memo
from skillyard.storage.journal import Facts, Journal

_NEARLY_FULL = 0.8
_WORD = re.compile(r"[^\W_]+")
_SMALLEST_WINDOW = 1_000
_CUT_PROMPT = (
    "The model's server counted far fewer tokens than it was sent, so it seems to cut the prompt,"
    " and the answer may miss part of the task. Give the server a larger context, or set"
    " context_tokens to its size."
)


class Asker:
    """Calls the model with the conversation, and compacts that when it nears `window` tokens.

    With no `window`, it compacts only when the server refuses a request.
    """

    def __init__(
        self,
        model: Model,
        tools: list[ToolSpec],
        conversation: Conversation,
        journal: Journal,
        window: int | None,
    ) -> None:
        self._model, self._tools, self._window = model, tools, window
        self._conversation, self._journal = conversation, journal
        self._counted: tuple[list[Message], int] = [], 0
        """The messages of the last request, and the tokens that the server counted in it."""

    async def ask(self) -> tuple[AssistantMessage, Facts]:
        conversation = self._conversation
        if self._window and conversation.tokens > _NEARLY_FULL * self._window:
            await self._leave_out([*islice(compacted(conversation), 1)])
        reply, omissions = await Ladder(conversation, self._send).climb()
        await self._leave_out(omissions)
        if self._was_cut(conversation.messages, reply.usage.input_tokens):
            await self._journal.warn(_CUT_PROMPT)
        consumed = tuple(conversation.unconsumed)
        return reply, [e.ResultsConsumed(consumed)] if consumed else []

    async def _send(self, conversation: Conversation) -> AssistantMessage:
        journal = self._journal
        messages = conversation.messages
        if conversation.has_redacted_reasoning:
            messages = journal.redactor.for_provider(messages)
        request = Request(system_text(journal.started), messages, self._tools)
        token = conversation_memo.set(conversation.memo)
        try:
            with Thoughts(journal) as thoughts:
                async with ReplyText(journal) as reply:
                    return await self._model.respond(request, partial(_on_text, thoughts, reply))
        except SkillyardError as error:
            if error.code != "call_malformed":
                raise
            await journal.warn(error.message)
            return AssistantMessage(usage=NO_USAGE)  # after an empty reply, it is asked again
        finally:
            conversation_memo.reset(token)

    async def _leave_out(self, omissions: Sequence[e.Omission]) -> None:
        for omission in omissions:
            warnings = _warnings(omission, self._conversation.kept)
            await self._journal.append(omission)
            for warning in warnings:
                await self._journal.warn(warning)

    def _was_cut(self, messages: list[Message], tokens: int) -> bool:
        """Whether the server seems to have cut the prompt: it counted under 0.7 tokens a word.

        If only a round was added since the last call, just the growth is compared. That shows a
        cut much sooner.
        """
        (before, counted), self._counted = self._counted, (messages, tokens)
        if tokens < _SMALLEST_WINDOW:
            return False
        start = len(before) + 1
        is_round = all(isinstance(each, ToolResult) for each in messages[start:])
        if not (before and is_round and messages[: len(before)] == before):
            start, counted = 0, 0
        words = sum(self._conversation.derived(_count_words, messages)[start:])
        return words > 200 and tokens - counted < 0.7 * words


def _count_words(messages: Sequence[Message], start: int) -> list[int]:
    return [len(_WORD.findall(each.text)) for each in messages[start:]]


def _on_text(thoughts: Thoughts, reply: ReplyText, text: str) -> None:
    thoughts.flush()
    reply.add(text)


def _warnings(omission: e.Omission, last: e.ContextCompacted) -> list[str]:
    match omission:
        case e.OpaqueDropped():
            return ["The server refused the model's earlier reasoning, so it goes on without."]
        case e.ImagesDropped(keep=0):
            return ["The model is not shown the images, since its server refused them."]
        case e.ImagesDropped():
            return ["The server refused so many images, so the model no longer sees the oldest."]
        case e.MessagesDropped():
            return ["The server refused a message of an earlier turn, so it is left out."]
        case e.ContextCompacted(words_from=start, words_bytes=most):
            full = "The context was full, so older messages were replaced by an outline."
            cut = "Your earlier messages had to be cut too. Repeat what still matters."
            return [full] if (start, most) == (last.words_from, last.words_bytes) else [full, cut]
