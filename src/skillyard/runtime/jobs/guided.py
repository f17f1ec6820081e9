"""Connects guided mode to a run: its conversation, skills, files and memories."""

import asyncio
import math
from contextlib import suppress
from functools import partial

from skillyard.agent.conversation import Conversation
from skillyard.agent.guided.guide import Guide
from skillyard.agent.guided.work import Work
from skillyard.agent.prompt import persona
from skillyard.core.errors import SkillyardError
from skillyard.core.jobs import Turn
from skillyard.models.model import Model
from skillyard.runtime.context import RunContext
from skillyard.runtime.jobs.opening import best_skills
from skillyard.skills.agent_plugin import listed

_FAINT, _FEW = 0.3, 4
_BOT_TOOLS = ("memory_save", "memory_forget")


def guided(model: Model, run: RunContext, job: Turn, conversation: Conversation) -> Model:
    """Wrap a small model in a `Guide`, which looks at the run afresh before each step."""
    turns = [each for each in run.earlier.starts.values() if isinstance(each.job, Turn)]
    skills = len(run.skills.catalog.skills)
    rare_word = math.log(skills + 1)
    # Among very few skills no word is rare, so every score is near zero.
    least = _FAINT * rare_word if skills > _FEW else 0
    own = [*run.started.tools, *_BOT_TOOLS]

    async def look() -> Work:
        past = conversation.past()
        matches = await asyncio.to_thread(best_skills, run, job)
        return Work(
            past=past,
            inputs=[[given.path for given in each.inputs] for each in [*turns, run.started]],
            size_of=partial(_size_of, run),
            candidates=[(entry, score / rare_word) for entry, score in matches if score >= least],
            skill_files={name: await _files_of(run, name) for name in past.instructions},
            own_tools=[spec for spec in run.toolbox.specs if spec.name in own],
            persona=persona(run.started),
            memories=await run.memory.recall(job.prompt, "") if run.memory else "",
        )

    return Guide(model, look, run.journal.warn)


async def _files_of(run: RunContext, skill: str) -> list[str]:
    with suppress(SkillyardError):  # it was removed after an earlier turn loaded it
        return listed((await run.skills.open(skill)).files)
    return []


def _size_of(run: RunContext, path: str) -> int | None:
    with suppress(SkillyardError, OSError):
        area, inner = run.workspace.locate(path, run.skills.active)
        return status.st_size if (status := area.stat(inner)) else None
    return None
