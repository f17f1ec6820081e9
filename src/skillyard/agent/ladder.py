"""Finds what to leave out of a conversation that a server refuses, by trial.

Servers word their refusals in many ways, so the words only decide what is tried first. Each rung of
the ladder leaves out one kind of thing: reasoning, images, a failed turn, or old messages. It is
tried on a copy of the conversation, so one that does not help leaves no trace.
"""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import islice
from typing import TypeAlias

from skillyard.agent.compaction import choose, size
from skillyard.agent.conversation import Conversation
from skillyard.core import events as e
from skillyard.core.errors import SkillyardError
from skillyard.core.messages import AssistantMessage

Rung: TypeAlias = Callable[[Conversation], Iterator[e.Omission]]
Found: TypeAlias = tuple[AssistantMessage, list[e.Omission]]

_REFUSALS = ("request_rejected", "context_too_long")
_MOST_REQUESTS = 16
_MOST_HALVINGS = 6


def _without_opaque(conversation: Conversation) -> Iterator[e.Omission]:
    if any(isinstance(each, AssistantMessage) and each.opaque for each in conversation.messages):
        yield e.OpaqueDropped()


def _without_images(conversation: Conversation) -> Iterator[e.Omission]:
    count = sum(len(getattr(each, "images", ())) for each in conversation.messages)
    for keep in sorted({count // 2, count // 4, 1, 0}, reverse=True):
        if keep < count:
            yield e.ImagesDropped(keep)


def _without_unanswered(conversation: Conversation) -> Iterator[e.Omission]:
    """Drop an earlier turn's unanswered messages, which a content filter may be refusing."""
    if positions := [at for at in conversation.unanswered if at < (conversation.opening or 0)]:
        yield e.MessagesDropped(tuple(positions))


def compacted(conversation: Conversation) -> Iterator[e.Omission]:
    """Yield compactions, each to about half the size of the one before."""
    for _ in range(_MOST_HALVINGS):
        kept = choose(conversation.past(), conversation.kept, size(conversation.messages))
        if not kept:
            return
        yield kept
        conversation = conversation.after([kept])


_RUNGS = (_without_opaque, _without_images, _without_unanswered, compacted)
_HINTS: dict[str, Rung] = {
    "opaque": _without_opaque,
    "images": _without_images,
    "size": _without_images,
    "context_too_long": compacted,
}


class Ladder:
    """Gets one reply, leaving out more until `send` no longer raises a refusal."""

    def __init__(
        self,
        conversation: Conversation,
        send: Callable[[Conversation], Awaitable[AssistantMessage]],
    ) -> None:
        self._conversation, self._send = conversation, send
        self._tried: list[set[e.Omission]] = []

    async def climb(self) -> Found:
        """Return the reply, and what had to be left out to get it. Or raise the first refusal."""
        refusal = await self._try([])
        if isinstance(refusal, AssistantMessage):
            return refusal, []
        assert refusal, "the first request is always made"
        if found := await self._from([], refusal, _RUNGS) or await self._all_at_once():
            return found
        raise refusal

    async def _from(
        self, taken: list[e.Omission], refusal: SkillyardError, rungs: Sequence[Rung]
    ) -> Found | None:
        hinted = _HINTS.get(refusal.details.get("reason") or refusal.code)
        for rung in sorted(rungs, key=lambda each: each is not hinted):
            for step in rung(self._conversation.after(taken)):
                outcome = await self._try(steps := [*taken, step])
                if isinstance(outcome, AssistantMessage):
                    return outcome, steps
                # A refusal in other words: this step mended one fault, and another is left.
                if outcome and _words(outcome) != _words(refusal):
                    others = [each for each in rungs if each is not rung]
                    if found := await self._from(steps, outcome, others):
                        return found
        return None

    async def _all_at_once(self) -> Found | None:
        """Try all the rungs together, for a server that refuses every fault in the same words."""
        steps = [step for rung in _RUNGS[:-1] for step in [*rung(self._conversation)][-1:]]
        for more in ([], [*islice(compacted(self._conversation.after(steps)), 1)]):
            if isinstance(reply := await self._try(steps + more), AssistantMessage):
                return reply, steps + more
        return None

    async def _try(self, steps: list[e.Omission]) -> AssistantMessage | SkillyardError | None:
        """Return the reply or the refusal, or None if no request is made."""
        if set(steps) in self._tried or len(self._tried) == _MOST_REQUESTS:
            return None
        self._tried.append(set(steps))
        try:
            return await self._send(self._conversation.after(steps))
        except SkillyardError as error:
            if error.code not in _REFUSALS:
                raise
            return error


def _words(refusal: SkillyardError) -> list[str]:
    """Return a refusal's words without counts and ids, which differ with each request."""
    return [word for word in refusal.message.split() if not re.search(r"\d", word)]
