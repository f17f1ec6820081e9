"""Keeps a workspace in step with the skills that its session has loaded."""

import asyncio
import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from skillyard.core.aio import uncancellable
from skillyard.core.events import SkillExtracted
from skillyard.core.text import some_of, well_formed
from skillyard.storage.journal import Journal
from skillyard.tools.session_skills import Pinned, SessionSkills
from skillyard.tools.shadowing import Shadowing
from skillyard.workspace.workspace import Workspace

_MOST_NOTES = 10


class WorkspaceLock:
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

    def at(self, journal: Journal) -> "WorkspaceLock":
        """For one agent step, which shares the workspace and its lock, with skills of its own."""
        layout = copy.copy(self)
        layout.skills = self.skills.at(journal)
        return layout

    @asynccontextmanager
    async def locked(self, skill: str | None) -> AsyncIterator[Workspace]:
        """The workspace to oneself, with every skill's files in place. `skill` wins ties."""
        async with self._lock:
            if reached := await self.skills.in_reach():
                await uncancellable(asyncio.to_thread(self._arrange, reached, skill))
            if fresh := [each for each in reached if each.name not in self._extracted]:
                self._extracted.update(each.name for each in fresh)
                await self._journal.append(*(SkillExtracted(s.name, s.digest) for s in fresh))
            yield self.workspace
            await self._after_change()

    async def check(self, argv: Sequence[str]) -> None:
        """While locked, refuse a command that would pass other code off as a skill's."""
        line = argv[2] if list(argv[1:2]) == ["-c"] and argv[2:] else " ".join(argv)
        for name in self.skills.disclosure.loaded:
            found = await asyncio.to_thread(Shadowing, await self.skills.open(name), self.workspace)
            if found.namesakes:
                await self._journal.warn(
                    f"The workspace has its own {some_of(found.namesakes)}. The digest of {name}"
                    " covers only the skill's, under $SKILL_DIR."
                )
            await asyncio.to_thread(found.check, line)

    async def restore(self) -> list[str]:
        """After a command, while locked: undo what it did to the skills' code, and say what."""
        copies = self.workspace.skills
        moved = await asyncio.to_thread(copies.restore) if copies.pinned else {}
        notes = [
            f"{path} is pinned, and was put back. The changed one is $SKILL_DIR/../{kept}."
            if copies.stat(path)
            else well_formed(f"{path} is not pinned code, so it was moved to $SKILL_DIR/../{kept}.")
            for path, kept in list(moved.items())[:_MOST_NOTES]
        ]
        for note in notes:
            await self._journal.warn(note)
        return notes

    def _arrange(self, reached: list[Pinned], skill: str | None) -> None:
        copies = self.workspace.skills
        for pinned in reached:
            copies.add(pinned.name, pinned.files)
            copies.alias(pinned.folder_name, pinned.name)
        copies.restore()
        if self.workspace.is_private:
            order = sorted(self.skills.disclosure.loaded, key=lambda name: name == skill)
            copies.lend_to(self.workspace.files, order)
