"""The job of a turn: write its opening message, then let the model work."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any

import msgspec

from skillyard.agent import memories, prompt
from skillyard.agent.conversation import Conversation
from skillyard.agent.guided import Brief, Guide
from skillyard.agent.loop import converse
from skillyard.core import events as e
from skillyard.core.errors import SkillyardError
from skillyard.core.jobs import Turn
from skillyard.core.messages import Image, ToolCall, UserMessage, as_image
from skillyard.models.connect import is_local, model_choice
from skillyard.models.model import Model
from skillyard.runtime.context import RunContext
from skillyard.skills.index import Entry
from skillyard.tools import sandbox_notes
from skillyard.tools.submit import Review, Submissions
from skillyard.tools.toolbox import LOAD
from skillyard.workspace.instructions import Instructions, read_instructions

_MOST_IMAGES = 10


async def take_turn(
    run: RunContext,
    job: Turn,
    model: Model | None = None,
    review: Review | None = None,
    most_rejections: int | None = None,
) -> Any:
    """Return the model's answer. A workflow passes the `model` that all its steps share."""
    journal, settings = run.journal, run.started.settings
    conversation = Conversation([*run.earlier, *journal.events])
    journal.watch(conversation.apply)

    async def catch_up() -> None:
        await _withdraw_memories(run, conversation)
        if run.background:
            await run.background.record_ends()

    async with within_time(run):
        chosen = await load_chosen(run)
    if (
        conversation.opening is None
    ):  # written once: a resumed run shows the model what it was shown before
        await catch_up()
        shown = "\n".join(message.text for message in conversation.messages) if run.memory else ""
        recalled = await run.memory.recall(job.prompt, shown) if run.memory else ""
        project = await _project_instructions(run, conversation.project)
        opening = await asyncio.to_thread(
            _opening, run, job, chosen, conversation, project, recalled
        )
        await journal.append(e.MessageAdded(opening))
    submissions = Submissions(run.submit, journal, review, most_rejections) if run.submit else None
    async with nullcontext(model) if model else run.model() as model:
        if is_local(model_choice(settings)) and settings.guided:
            notes = await run.memory.recall(job.prompt, "") if run.memory else ""
            brief = await asyncio.to_thread(_brief, run, job, chosen, notes)
            model = Guide(model, brief, journal.warn)
        async with within_time(run):
            return await converse(
                model, run.toolbox, conversation, journal, settings, submissions, catch_up
            )


@asynccontextmanager
async def within_time(run: RunContext) -> AsyncIterator[None]:
    """Raise once the run has used up `limits.run_seconds`."""
    limits = run.started.settings.limits
    seconds_left = limits.run_seconds - _active_seconds(run.journal.events)
    try:
        async with asyncio.timeout(seconds_left) as clock:
            yield
    except TimeoutError:
        if not clock.expired():
            raise
        raise limits.exceeded("run_seconds", "The run") from None


async def load_chosen(run: RunContext) -> dict[str, str]:
    """Load each skill that the user named, and return their instructions."""
    return {name: await load(run, name) for name in run.started.skills}


async def load(run: RunContext, name: str) -> str:
    call = ToolCall(f"load_{name}", LOAD, msgspec.json.encode({"skill_id": name}).decode())
    result = await run.toolbox.call(run.journal.key(f"load.{name}"), call, for_user=True)
    if result.is_error:
        raise SkillyardError("skill_not_loaded", f"Cannot load {name}. {result.text}")
    return result.text


async def _withdraw_memories(run: RunContext, conversation: Conversation) -> None:
    """Take out of the conversation each memory that has been forgotten or replaced."""
    if not (run.memory and (shown := memories.mentions(conversation.history))):
        return
    redact = run.journal.redactor.text  # so that a secret is spelt the same on both sides
    shown = [mention._replace(text=redact(mention.text)) for mention in shown]
    saved = await run.memory.texts_of({mention.key for mention in shown})
    saved = {key: redact(text) for key, text in saved.items()}
    if stale := [(m.position, m.key) for m in shown if not m.agrees_with(saved.get(m.key))]:
        await run.journal.append(e.MemoriesWithdrawn(tuple(stale)))


async def _project_instructions(run: RunContext, given: str) -> str:
    """Return the block with the project's instructions, unless it is the one last `given`."""
    settings, files = run.started.settings, list[Instructions]()
    if settings.project_instructions and not run.workspace.is_private:
        root = run.workspace.files.root
        hidden = [root / path for path in run.workspace.guard.hidden]
        files, warnings = await asyncio.to_thread(read_instructions, root, hidden, settings.limits)
        for warning in warnings:
            await run.journal.warn(warning)
    block = run.journal.redactor.text(prompt.project_block(files)) if files or given else ""
    return "" if block == given else block


def _opening(
    run: RunContext,
    job: Turn,
    chosen: dict[str, str],
    conversation: Conversation,
    project: str,
    recalled: str,
) -> UserMessage:
    skills, budget = run.skills.catalog.skills, run.started.settings.limits.catalog_chars
    skills = skills if LOAD in run.toolbox.offered else {}
    catalog = prompt.catalog_block(skills, lambda: _best(run, job), budget)
    changed = [reset.name for reset in e.facts_of(run.journal.events, e.SkillReset)]
    limits = sandbox_notes.for_model(run.sandboxes.backend) if run.sandboxes else ""
    said = [message.text for message in conversation.messages]
    blocks = [
        project,
        *(once for once in (catalog, limits) if not any(once in text for text in said)),
        prompt.reset_block([name for name in changed if name not in chosen]),
        *(prompt.loaded_block(name, text) for name, text in chosen.items()),
        prompt.withdrawn_block(e.facts_of(run.journal.events, e.MemoriesWithdrawn)),
        *map(prompt.undone_block, e.facts_of(run.journal.events, e.RunUndone)),
        recalled,
        *map(_firing, e.facts_of(run.journal.events, e.ScheduleFired)),
        prompt.mounts_block(run.started.settings.mounted),
        prompt.files_block(run.started.inputs),
        *(prompt.moved_block(each.moved) for each in e.facts_of(run.journal.events, e.InputStaged)),
        job.prompt,
    ]
    return UserMessage("\n\n".join(filter(None, blocks)), _images(run))


def _firing(fired: e.ScheduleFired) -> str:
    from skillyard.bots.schedules import shown

    return prompt.schedule_block(fired, shown(fired.due_at, fired.zone))


def _images(run: RunContext) -> tuple[Image, ...]:
    """Return the images among the first few inputs. The model can read the others as files."""
    images = []
    for given in run.started.inputs[:_MOST_IMAGES]:
        with suppress(OSError), run.workspace.files.open(given.path) as file:
            images.append(as_image(file, run.started.settings.limits.image_bytes))
    return tuple(filter(None, images))


def _brief(run: RunContext, job: Turn, chosen: dict[str, str], notes: str) -> Brief:
    return Brief(
        task=job.prompt,
        files=[given.path for given in run.started.inputs],
        candidates=[] if chosen else _best(run, job),
        instructions=list(chosen.values())[-1] if chosen else None,
        persona=run.started.bot.prompt if run.started.bot else "",
        notes=notes,
    )


def _best(run: RunContext, job: Turn) -> list[Entry]:
    """Rank the skills for the task and its file names: an extension often says the most."""
    words = [*(given.path for given in run.started.inputs[:20]), job.prompt]
    return [entry for entry, _ in run.skills.catalog.search(" ".join(words))]


def _active_seconds(events: Sequence[e.Event]) -> float:
    """The time at work so far, and not that spent dead, waiting or loading a model."""
    seconds, last = 0.0, None
    for event in events:
        match event.data:
            case e.Prepared(clock=float(now)) | e.Settled(clock=float(now)):
                seconds += 0 if last is None else max(0, now - last)
                last = now
            case e.RunResumed() | e.Answered() | e.MessageAdded():
                last = None
    return seconds
