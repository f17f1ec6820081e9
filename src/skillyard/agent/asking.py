"""Makes one model call, and compacts the conversation when it does not fit."""

from skillyard.agent.compaction import choose, size
from skillyard.agent.conversation import Conversation
from skillyard.agent.prompt import system_text
from skillyard.core.errors import SkillyardError
from skillyard.core.events import ImagesDropped, ResultsConsumed, TextDelta, delegated_by
from skillyard.core.messages import AssistantMessage, ToolSpec
from skillyard.models.model import Model, Request
from skillyard.storage.journal import Facts, Journal

_NEARLY_FULL = 0.8


async def ask(
    model: Model,
    tools: list[ToolSpec],
    conversation: Conversation,
    journal: Journal,
    window: int | None,
) -> tuple[AssistantMessage, Facts]:
    """Get the next reply. Without a `window` in tokens, compact only when the server refuses."""

    def on_text(text: str) -> None:
        if not delegated_by(journal.step):  # a subagent's text would pass for the answer
            journal.announce(TextDelta(text))

    if window and conversation.tokens > _NEARLY_FULL * window:
        await _compact(conversation, journal)
    while True:
        messages = journal.redactor.for_provider(conversation.messages)
        request = Request(system_text(journal.started.bot), messages, tools)
        try:
            reply = await model.respond(request, on_text)
        except SkillyardError as error:
            if error.code == "context_too_long" and await _compact(conversation, journal):
                continue
            if not (conversation.has_images and "image" in error.message.lower()):
                raise
            await journal.append(ImagesDropped())
            await journal.warn(f"The model is not shown the images. {error.message}")
        else:
            return reply, [
                ResultsConsumed(tuple(conversation.unconsumed))
            ] if conversation.unconsumed else []


async def _compact(conversation: Conversation, journal: Journal) -> bool:
    """Halve the context, if that can be done."""
    last = conversation.kept
    if not (kept := choose(conversation.past(), last, size(conversation.messages))):
        return False
    await journal.append(kept)
    await journal.warn("The context was full, so older messages were replaced by an outline.")
    if (kept.words_from, kept.words_bytes) != (last.words_from, last.words_bytes):
        await journal.warn("Your earlier messages had to be cut too. Repeat what still matters.")
    return True
