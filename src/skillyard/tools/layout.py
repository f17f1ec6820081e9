"""Keeps a workspace in step with the skills that its session has loaded."""

import asyncio
import copy
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from skillyard.core.evidence import SkillExtracted
from skillyard.sandbox.workspace import Workspace
from skillyard.storage.finishing import finishing
from skillyard.storage.journal import Journal
from skillyard.tools.session_skills import Pinned, SessionSkills


class Layout:
    def __init__(
        self,
        workspace: Workspace,
        skills: SessionSkills,
        journal: Journal,
        after_change: Callable[[], Awaitable[None]],
    ) -> None:
        self.workspace = workspace
        self.skills = skills
        self._journal, self._after_change = journal, after_change
        self._extracted: set[str] = set()
        self._lock = asyncio.Lock()

    def at(self, journal: Journal) -> "Layout":
        """For one agent step, which shares the workspace and its lock, with skills of its own."""
        layout = copy.copy(self)
        layout.skills = self.skills.at(journal)
        return layout

    @asynccontextmanager
    async def locked(self, skill: str | None) -> AsyncIterator[Workspace]:
        """The workspace to oneself, with every skill's files in place. `skill` wins ties."""
        async with self._lock:
            if reached := await self.skills.in_reach():
                await finishing(asyncio.to_thread(self._arrange, reached, skill))
            if fresh := [each for each in reached if each.name not in self._extracted]:
                self._extracted.update(each.name for each in fresh)
                await self._journal.append(*(SkillExtracted(s.name, s.digest) for s in fresh))
            yield self.workspace
            await self._after_change()

    def _arrange(self, reached: list[Pinned], skill: str | None) -> None:
        copies = self.workspace.skills
        for pinned in reached:
            copies.add(pinned.name, pinned.files)
        copies.restore()
        for pinned in reached:
            copies.alias(pinned.folder_name, pinned.name)
        if self.workspace.is_private:
            order = sorted(self.skills.disclosure.loaded, key=lambda name: name == skill)
            copies.lend_to(self.workspace.files, order)
