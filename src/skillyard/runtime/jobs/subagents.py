"""A turn's subagents: each is a turn of its own, under the key of the call that started it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from skillyard.core.errors import RunStopped, SkillyardError, bad_input
from skillyard.core.events import SUBAGENT
from skillyard.core.jobs import Turn
from skillyard.runtime.context import RunContext
from skillyard.tools.built_in import DELEGATE
from skillyard.tools.toolbox import LOAD

_STOPS_THE_PARENT = ("rounds", "tokens", "cost_usd", "disclosed_bytes")
"""A subagent that meets one of these limits has not failed: it goes on if that is raised."""


class Subagents:
    """Runs subagents with `work`, a few at once. `shared` are a workflow's slots, if in one."""

    def __init__(
        self,
        parent: RunContext,
        work: Callable[[RunContext, Turn], Awaitable[str]],
        shared: asyncio.Semaphore | None,
    ) -> None:
        self._parent, self._work, self._shared = parent, work, shared
        self._own = asyncio.Semaphore(1 if shared else parent.started.settings.limits.concurrency)

    async def run(self, key: str, task: str, skills: Sequence[str]) -> str:
        """Return the subagent's answer. It has its parent's settings and tools, but `delegate`."""
        parent, job = self._parent, Turn(task)
        started = msgspec.structs.replace(
            parent.started,
            job=job,
            skills=self._names_of(skills),
            offered=tuple(name for name in parent.started.offered if name != DELEGATE),
        )
        try:
            async with self._slots():
                return await self._work(parent.for_step(key + SUBAGENT, started, None), job)
        except RunStopped:
            raise
        except SkillyardError as error:
            if error.details.get("reason") in _STOPS_THE_PARENT and not parent.journal.step:
                raise RunStopped(error.code, error.message, error.fix, **error.details) from None
            message = f"A subagent failed. {error.message}"
            await parent.journal.warn(message)  # its parent may answer as if all went well
            raise SkillyardError("subagent_failed", message) from None

    def _names_of(self, skills: Sequence[str]) -> tuple[str, ...]:
        """Check that the parent could load each of the skills itself."""
        parent = self._parent
        require = parent.skills.catalog.require
        names = dict.fromkeys(require(each, "skill_catalog lists them.").name for each in skills)
        if LOAD not in parent.toolbox.offered and names.keys() - parent.started.skills:
            raise bad_input("denied", "No skill can be loaded in this run.", "Name none.")
        return tuple(names)

    def _slots(self) -> asyncio.Semaphore:
        """Choose where to wait. A step takes only a free shared slot, to avoid a deadlock."""
        if self._own.locked() and self._shared and not self._shared.locked():
            return self._shared
        return self._own
