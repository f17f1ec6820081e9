"""The lock around commands and file tools, which puts the loaded skills' files in place."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext

import msgspec

from skillyard.core.aio import interruptible, uncancellable
from skillyard.core.events import SkillExtracted
from skillyard.core.results import Change
from skillyard.core.text import some_of, well_formed
from skillyard.storage.journal import Journal
from skillyard.tools.session_skills import Pinned, SessionSkills, StepSkills
from skillyard.tools.shadowing import Shadowing
from skillyard.workspace.artifacts import changed
from skillyard.workspace.workspace import Workspace

_MOST_NOTES = 10


class WorkspaceLock(msgspec.Struct, frozen=True):
    workspace: Workspace
    skills: SessionSkills
    journal: Journal
    after_change: Callable[[], Awaitable[None]]
    _lock: asyncio.Lock = msgspec.field(default_factory=asyncio.Lock)
    _borrowers: set[object] = msgspec.field(default_factory=set)
    _readers: set[object] = msgspec.field(default_factory=set)
    _placing: asyncio.Lock = msgspec.field(default_factory=asyncio.Lock)
    _is_placed: asyncio.Event = msgspec.field(default_factory=asyncio.Event)
    _extracted: set[str] = msgspec.field(default_factory=set)

    def at(self, journal: Journal) -> "WorkspaceLock":
        """Return an agent step's view: the same workspace and lock, with the step's own skills."""
        return msgspec.structs.replace(self, skills=StepSkills(self.skills, journal))

    @asynccontextmanager
    async def locked(self, skill: str | None) -> AsyncIterator[Workspace]:
        """Hold the workspace, with the skills' files in place. `skill` wins a clash of names."""
        is_reader = (task := asyncio.current_task()) in self._readers
        async with nullcontext() if is_reader or task in self._borrowers else self._lock:
            async with self._placing:
                if not (is_reader and self._is_placed.is_set()):  # a command may be using them
                    await self._place(skill)
            yield self.workspace
            if not is_reader:
                await self.after_change()

    def lent(self) -> AbstractContextManager[None]:
        """Let this task skip the lock, because the command that holds it waits for the task."""
        return _among(self._borrowers)

    def reading(self) -> AbstractContextManager[None]:
        """Let this task read the workspace as it is, even while a command holds it."""
        return _among(self._readers)

    async def changes(self) -> list[Change]:
        """List what the run has changed so far."""
        if self.workspace.is_private:
            return await asyncio.to_thread(changed, self.workspace)
        from skillyard.workspace.undo.store import RecordStore

        store = RecordStore(
            self.workspace.folder, self.journal.run_id, self.journal.started.settings
        )
        record = await asyncio.to_thread(store.read)
        return (await interruptible(store.so_far, record)).changes() if record else []

    async def refuse_shadowing(self, argv: Sequence[str]) -> None:
        """While locked, refuse a command that would run a workspace file as a skill's code."""
        line = argv[2] if list(argv[1:2]) == ["-c"] and argv[2:] else " ".join(argv)
        for name in self.skills.disclosure.loaded:
            found = await asyncio.to_thread(Shadowing, await self.skills.open(name), self.workspace)
            if found.namesakes:
                await self.journal.warn(
                    f"The workspace has its own {some_of(found.namesakes)}. The digest of {name}"
                    " covers only the skill's, under $SKILL_DIR."
                )
            await asyncio.to_thread(found.check, line)

    async def restore_skill_files(self) -> list[str]:
        """While locked, undo a command's changes to the skills' code. Return a note on each."""
        copies = self.workspace.skills
        moved = await asyncio.to_thread(copies.restore) if copies.pinned else {}
        top = "$SKILL_DIR/.." + "/.." * copies.folder(self.skills.active or "").count("/")
        notes = [
            f"{path} is pinned, and was put back. The changed one is {top}/{kept}."
            if copies.stat(path)
            else well_formed(f"{path} is not pinned code, so it was moved to {top}/{kept}.")
            for path, kept in list(moved.items())[:_MOST_NOTES]
        ]
        for note in notes:
            await self.journal.warn(note)
        return notes

    async def _place(self, skill: str | None) -> None:
        if reached := await self.skills.in_reach():
            await uncancellable(asyncio.to_thread(self._place_skills, reached, skill))
        if fresh := [each for each in reached if each.name not in self._extracted]:
            self._extracted.update(each.name for each in fresh)
            await self.journal.append(*(SkillExtracted(s.name, s.digest) for s in fresh))
        self._is_placed.set()

    def _place_skills(self, reached: list[Pinned], skill: str | None) -> None:
        copies = self.workspace.skills
        for pinned in reached:
            copies.add(pinned.name, pinned.files)
            copies.alias(pinned.folder_name, pinned.name)
        copies.restore()
        if self.workspace.is_private:
            order = sorted(self.skills.disclosure.loaded, key=lambda name: name == skill)
            self.workspace.links.link(copies, order)


@contextmanager
def _among(tasks: set[object]) -> Iterator[None]:
    tasks.add(task := asyncio.current_task())
    try:
        yield
    finally:
        tasks.remove(task)
