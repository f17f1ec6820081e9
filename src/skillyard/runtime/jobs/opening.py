"""Writes the message that opens a turn."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from skillyard.agent import prompt
from skillyard.agent.conversation import Conversation
from skillyard.bots import zones
from skillyard.core import events as e
from skillyard.core.clock import now_ms
from skillyard.core.errors import SkillyardError
from skillyard.core.jobs import Turn
from skillyard.core.messages import Image, UserMessage, as_image
from skillyard.runtime.context import RunContext
from skillyard.skills.index import Entry
from skillyard.tools import sandbox_notes
from skillyard.tools.built_in import MCP_TOOLS
from skillyard.tools.toolbox import LOAD
from skillyard.workspace.instructions import Instructions, read_instructions

_MOST_IMAGES = 10


async def opening_for(
    run: RunContext, job: Turn, chosen: dict[str, str], conversation: Conversation
) -> UserMessage:
    """Return the opening message. `chosen` has the instructions of the skills the user named."""
    shown = "\n".join(message.text for message in conversation.messages) if run.memory else ""
    recalled = await run.memory.recall(job.prompt, shown) if run.memory else ""
    project = await _project_instructions(run, conversation.standing.get("project", ""))
    return await asyncio.to_thread(_opening, run, job, chosen, conversation, project, recalled)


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
    catalog = prompt.catalog_block(
        skills, lambda: (entry for entry, _ in best_skills(run, job)), budget
    )
    changed = [reset.name for reset in e.facts_of(run.journal.events, e.SkillReset)]
    limits = sandbox_notes.for_model(run.sandboxes.backend) if run.sandboxes else ""
    has_servers = MCP_TOOLS in run.tools.newer and MCP_TOOLS in run.toolbox.offered
    servers = prompt.servers_block([*run.started.settings.mcp_servers] if has_servers else [])
    own = prompt.OWN_SKILLS if _may_write_skills(run) else ""
    said = [message.text for message in conversation.messages]
    blocks = [
        project,
        *(
            once
            for once in (catalog, own, servers, limits)
            if not any(once in text for text in said)
        ),
        "" if (date := today(run)) == conversation.standing.get("date") else date,
        prompt.reset_block([name for name in changed if name not in chosen]),
        *(
            prompt.loaded_block(name, text) if name in run.skills.disclosure.loaded else text
            for name, text in chosen.items()
        ),
        prompt.withdrawn_block(e.facts_of(run.journal.events, e.MemoriesWithdrawn)),
        *map(prompt.undone_block, e.facts_of(run.journal.events, e.RunUndone)),
        recalled,
        *map(_firing, e.facts_of(run.journal.events, e.ScheduleFired)),
        prompt.mounts_block(run.started.settings.mounted),
        prompt.files_block(run.started.inputs),
        *(prompt.moved_block(each.moved) for each in e.facts_of(run.journal.events, e.InputStaged)),
        prompt.SUBAGENT if e.delegated_by(run.journal.step) else "",
        job.prompt,
    ]
    return UserMessage("\n\n".join(filter(None, blocks)), _images(run))


def _may_write_skills(run: RunContext) -> bool:
    """Whether it is a bot that can write a skill of any name, and would then be offered it."""
    bot, offered = run.started.bot, run.toolbox.offered
    is_free = bot and bot.skills is None and run.started.settings.only_skills is None
    has_tools = LOAD in offered and "write_file" in offered and not run.is_guided
    return bool(is_free and has_tools and run.workspace.is_private and not run.journal.step)


def today(run: RunContext) -> str:
    """Return the block with today's date, in the schedule's time zone, or else the user's."""
    now, fired = now_ms(), run.journal.whole.fired
    try:
        zone = fired.zone if fired else zones.local_zone(now)
        return prompt.date_block(zones.local(now, zones.zone_named(zone)).date(), zone)
    except SkillyardError:  # the zone has no name
        here = datetime.fromtimestamp(now / 1000).astimezone()
        return prompt.date_block(here.date(), f"UTC{here:%z}")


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


def best_skills(run: RunContext, job: Turn) -> Sequence[tuple[Entry, float]]:
    """Score the skills for the task and its file names: an extension often says the most."""
    words = [*(given.path for given in run.started.inputs[:20]), job.prompt]
    return run.skills.catalog.search(" ".join(words))
