"""Tracks a session's skills, from its ledger.

A skill is pinned when the session first uses it, which stores a snapshot of its files. It is loaded
once the model has read its instructions.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from skillyard.core.code import is_script
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import (
    Event,
    SkillLoaded,
    SkillPinned,
    SkillReset,
    SkillSelected,
    SkillVerified,
    Warned,
)
from skillyard.core.fs.safe_dir import CHUNK
from skillyard.core.limits import Limits
from skillyard.core.text import decode
from skillyard.skills import lock, snapshot
from skillyard.skills.case_files import without_cases
from skillyard.skills.catalog import Catalog
from skillyard.skills.index import Entry
from skillyard.skills.own import OwnEntry
from skillyard.skills.placeholders import siblings_named
from skillyard.skills.skill_bundle import PackedEntry
from skillyard.storage.blobs import Blobs
from skillyard.storage.journal import Journal
from skillyard.tools.toolbox import LOAD
from skillyard.tools.trust import RunTrust

if TYPE_CHECKING:
    from skillyard.skills.needs import Analysis
    from skillyard.skills.skill import Skill


class Disclosure:
    """The skills that a session has pinned, and those that one `step` of it has loaded."""

    def __init__(self, events: Iterable[Event], step: str | None = None) -> None:
        self._step = step
        self.pinned: dict[str, SkillPinned] = {}
        self.loaded: list[str] = []
        """In the order of their latest loading."""
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        match event.data:
            case SkillPinned(name=name):
                self.pinned[name] = event.data
            case SkillLoaded(name=name) if event.step == self._step:
                self.loaded = [*(other for other in self.loaded if other != name), name]
            case SkillReset(name=name):
                self.pinned.pop(name, None)
                self.loaded = [other for other in self.loaded if other != name]


class Outline(NamedTuple):
    scripts: list[str]
    """The paths of the files that are meant to be run."""
    siblings: set[str]
    """The names by which the files may refer to other skills."""


class Pinned:
    """A pinned skill, read from its snapshot and never from its folder."""

    def __init__(self, pin: SkillPinned, blobs: Blobs, limits: Limits) -> None:
        self.name, self.digest, self.folder_name = pin.name, pin.digest, pin.folder_name
        self.versions, self.is_own = pin.versions, pin.is_own
        self.snapshot = snapshot.restore(pin.digest, blobs)
        stored = self.snapshot.files
        blobs.fetch(stored.values())
        self.files = without_cases(stored, lambda path: blobs.get(stored[path]))
        """The hash of each file that a run may read, by path. Eval cases are left out."""
        self._blobs, self._limits = blobs, limits

    def read(self, path: str) -> bytes:
        return self._blobs.get(self.files[path])

    @cached_property
    def skill(self) -> "Skill":
        from skillyard.skills.skill import read_skill  # a run that loads none needs no YAML

        return read_skill(self.read(self.snapshot.skill_file), self.name, self._limits)

    @cached_property
    def analysis(self) -> "Analysis":
        """The skill's needs, found by reading its files. The first use blocks on the disk."""
        from skillyard.skills.needs import analyse

        return analyse(self.files, self.read, self.digest)

    @cached_property
    def outline(self) -> Outline:
        """Its scripts, and the skills that it names. The first use reads every file's start."""
        found = Outline([], set())
        for path, sha256 in self.files.items():
            start, is_prose = next(self._blobs.chunks(sha256), b""), path.lower().endswith(".md")
            if is_script(path, start):
                found.scripts.append(path)
            if is_prose or b"\0" not in start:
                data = start if len(start) < CHUNK else self.read(path)
                if b"../" in data or b"skills/" in data or b"\0" in data:  # as UTF-16 has
                    text = decode(data) if is_prose else data.decode(errors="replace")
                    found.siblings.update(siblings_named(text or ""))
        return found


def pin(entry: Entry, blobs: Blobs, limits: Limits) -> list[msgspec.Struct]:
    """Snapshot a skill, check it against its lock file, and return the facts to record."""
    left_out: list[str] = []
    if isinstance(entry, PackedEntry):
        taken, known = snapshot.restore(entry.packed.digest, blobs), True
        left_out += entry.packed.left_out
        versions = entry.packed.versions
    elif isinstance(entry, OwnEntry):
        with blobs.batch() as put:
            taken = entry.snapshot(limits, left_out, put)
        known, versions = snapshot.store_listing(taken, blobs), ()
    else:
        taken, known = snapshot.take(Path(entry.path), blobs, limits, left_out)
        lock.verify(Path(entry.path), taken)
        versions = lock.versions_for(Path(entry.path))
    return [
        SkillVerified(entry.name, taken.digest, len(taken.files), known),
        SkillPinned(
            entry.name,
            taken.digest,
            os.path.basename(entry.path),
            versions,
            isinstance(entry, OwnEntry),
        ),
        *(Warned(f"In the skill {entry.name}, {note}") for note in left_out),
    ]


def resets(disclosure: Disclosure, catalog: Catalog, limits: Limits) -> list[msgspec.Struct]:
    """Return a `SkillReset` for each pinned skill whose folder has changed."""

    def digest_now(name: str) -> str | None:
        try:
            if isinstance(entry := catalog.require(name), PackedEntry):
                return entry.packed.digest
            if isinstance(entry, OwnEntry):
                return entry.snapshot(limits, [], snapshot.sha256_of).digest
            return snapshot.hash_files(Path(entry.path), limits, []).digest
        except SkillyardError:
            return None

    return [
        SkillReset(name)
        for name, was in disclosure.pinned.items()
        if (digest_now(name), name in catalog.own) != (was.digest, was.is_own)
    ]


async def _allow_all(tool: str, arguments: dict[str, str]) -> bool:
    return True


class SessionSkills:
    """Opens a session's skills for its tools, and checks that they may be read."""

    def __init__(
        self,
        catalog: Catalog,
        disclosure: Disclosure,
        trust: RunTrust,
        journal: Journal,
        limits: Limits,
    ) -> None:
        self.catalog, self.trust = catalog, trust
        self.disclosure = disclosure
        self.allows: Callable[[str, dict[str, str]], Awaitable[bool]] = _allow_all
        """Whether the run's gate would let a call through with nobody asked."""
        self._journal, self._limits = journal, limits
        self._opened: dict[str, Pinned] = {}
        self._pinning = asyncio.Lock()
        journal.watch(disclosure.apply)

    @property
    def active(self) -> str | None:
        """The skill that was loaded last."""
        return self.disclosure.loaded[-1] if self.disclosure.loaded else None

    async def open(self, skill_id: str) -> Pinned:
        """Open any skill of the catalog. The session's first use of it takes its snapshot."""
        name = self._name(skill_id)
        blobs = self._journal.blobs
        async with self._pinning:
            if name not in self.disclosure.pinned:
                entry = self.catalog.skills[name]
                await self._journal.append(
                    *await asyncio.to_thread(pin, entry, blobs, self._limits)
                )
            if name not in self._opened:
                pinned = self.disclosure.pinned[name]
                self._opened[name] = await asyncio.to_thread(Pinned, pinned, blobs, self._limits)
        return self._opened[name]

    async def require_allowed(self, tool: str, skill_id: str, seen_as: str, **more: str) -> None:
        """Ask the gate again if a call that named the skill `seen_as` reads another one."""
        name = self._name(skill_id)
        if name != seen_as and not await self.allows(tool, {"skill_id": name, **more}):
            message = f"The skill '{name}' cannot be read this way."
            raise bad_input("denied", message, f'Call {tool} with skill_id "{name}".')

    def loading(self, skill: Pinned) -> tuple[msgspec.Struct, ...]:
        """Return the events that record a load. A skill that the user chose is already selected."""
        chosen = skill.name in self._journal.started.skills
        selected = () if chosen else (SkillSelected(skill.name, "model"),)
        return (*selected, SkillLoaded(skill.name, skill.digest, skill.snapshot.skill_file))

    async def open_loaded(self, skill_id: str) -> Pinned:
        name = self._name(skill_id)
        if name not in self.disclosure.loaded:
            fix = f'Call skill_read_instructions with skill_id "{name}" first.'
            raise bad_input("skill_not_loaded", f"The skill '{name}' is not loaded.", fix)
        return await self.open(name)

    async def in_reach(self) -> list[Pinned]:
        """Return the loaded skills, and any they name as `../name` that needs no approval."""
        reached = {name: await self.open(name) for name in self.disclosure.loaded}
        pending = list(reached.values())
        for skill in pending:
            for entry in filter(None, map(self.catalog.find, sorted(skill.outline.siblings))):
                if entry.name not in reached:
                    try:
                        await self.require_allowed(LOAD, entry.name, skill.name)
                        reached[entry.name] = await self.open(entry.name)
                    except SkillyardError as error:
                        if not error.bad_input:
                            raise
                        await self._journal.warn(f"{skill.name} cannot reach {entry.name}. {error}")
                    else:
                        pending.append(reached[entry.name])
        return pending

    def _name(self, skill_id: str) -> str:
        if skill_id in self.disclosure.pinned:
            return skill_id
        return self.catalog.require(skill_id, "skill_catalog lists them.").name


class StepSkills(SessionSkills):
    """A step's or a subagent's view of the skills: the same snapshots, but only its own loads."""

    def __init__(self, whole: SessionSkills, journal: Journal) -> None:
        disclosure = Disclosure(journal.events, journal.step)
        super().__init__(whole.catalog, disclosure, whole.trust, journal, whole._limits)
        self.disclosure.pinned = whole.disclosure.pinned
        self._journal, self._opened, self._pinning = whole._journal, whole._opened, whole._pinning
