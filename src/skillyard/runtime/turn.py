"""The job of a run that is a turn: write its opening message, then let the model work."""

import asyncio
from collections.abc import Iterable

import msgspec

from skillyard.agent import prompt
from skillyard.agent.guided import Brief, Guide
from skillyard.agent.loop import converse
from skillyard.core.errors import SkillyardError
from skillyard.core.events import MessageAdded
from skillyard.core.messages import ToolCall, UserMessage
from skillyard.core.settings import Settings
from skillyard.models.connect import ModelChoice, connect, is_local
from skillyard.runtime.wiring import Run
from skillyard.skills.index import Entry


def model_choice(settings: Settings) -> ModelChoice:
    return ModelChoice(settings.model, settings.base_url, settings.model_options)


async def take_turn(run: Run) -> str:
    journal, settings = run.journal, run.started.settings
    chosen = {name: await _load(run, name) for name in run.started.job.skills}
    opening = await _opening(run, chosen)
    choice = model_choice(settings)
    async with connect(choice, journal.announce) as model:
        if is_local(choice) and settings.guided:
            model = Guide(model, await _brief(run, chosen), journal.warn)
        try:
            async with asyncio.timeout(settings.limits.run_seconds) as deadline:
                reply = await converse(
                    model, run.toolbox, journal, prompt.SYSTEM, [opening], settings.limits
                )
        except TimeoutError:
            if not deadline.expired():
                raise
            raise settings.limits.exceeded("run_seconds", "The run") from None
    if reply.stop == "refusal":
        message = f"The model refused the task. {reply.text}".strip()
        raise SkillyardError("model_refused", message, "Put it in other words.")
    if reply.stop == "length":
        await journal.warn("The answer was cut at the model's token limit.")
    elif not reply.text.strip():
        await journal.warn("The model ended without an answer.")
    return reply.text


async def _load(run: Run, name: str) -> str:
    arguments = msgspec.json.encode({"skill_id": name}).decode()
    call = ToolCall(f"load_{name}", "skill_read_instructions", arguments)
    result = await run.toolbox.call_for_user(f"load.{name}", call)
    if result.is_error:
        raise SkillyardError("skill_invalid", result.text)
    return result.text


async def _opening(run: Run, chosen: dict[str, str]) -> UserMessage:
    """Written once: a resumed run shows the model what it was shown before."""
    for event in run.journal.events:
        if isinstance(event.data, MessageAdded):
            return event.data.message
    skills, budget = run.skills.catalog.skills, run.started.settings.limits.catalog_chars
    blocks = [
        await asyncio.to_thread(prompt.catalog_block, skills, lambda: _best(run), budget),
        *(prompt.loaded_block(name, text) for name, text in chosen.items()),
        prompt.files_block(run.started.inputs),
        run.started.job.prompt,
    ]
    message = UserMessage("\n\n".join(filter(None, blocks)))
    await run.journal.append(MessageAdded(message))
    return message


async def _brief(run: Run, chosen: dict[str, str]) -> Brief:
    return Brief(
        task=run.started.job.prompt,
        files=[given.path for given in run.started.inputs],
        candidates=[] if chosen else list(await asyncio.to_thread(_best, run)),
        instructions=list(chosen.values())[-1] if chosen else None,
    )


def _best(run: Run) -> Iterable[Entry]:
    """File names count too: an extension often says more than the task does."""
    words = [run.started.job.prompt, *(given.path for given in run.started.inputs[:20])]
    return [entry for entry, _ in run.skills.catalog.search(" ".join(words))]
