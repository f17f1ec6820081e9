"""`Skillyard.skills`: the skills on this machine."""

import builtins
from pathlib import Path

import msgspec

from skillyard.core.settings import Settings
from skillyard.skills.catalog import Catalog, scan
from skillyard.skills.discovery import Problem, read_skill_file
from skillyard.skills.skill import read_skill
from skillyard.skills.snapshot import survey


class SkillSummary(msgspec.Struct, frozen=True):
    name: str
    description: str
    path: str
    warnings: tuple[str, ...]


class Listing(msgspec.Struct, frozen=True):
    skills: list[SkillSummary]
    problems: list[Problem]


class SkillDetails(SkillSummary, frozen=True):
    digest: str
    compatibility: str
    allowed_tools: list[str]
    offered: bool
    files: list[str]
    instructions: str


class Skills:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def list(self) -> Listing:
        catalog = self._scan()
        entries = catalog.skills.values()
        skills = [SkillSummary(e.name, e.description, e.path, e.warnings) for e in entries]
        return Listing(skills, catalog.problems)

    def show(self, name: str) -> SkillDetails:
        entry, limits = self._scan().require(name), self._settings.limits
        left_out: builtins.list[str] = []
        snapshot = survey(Path(entry.path), limits, left_out)
        skill = read_skill(read_skill_file(entry.file, limits.skill_md_bytes), entry.name, limits)
        return SkillDetails(
            name=entry.name,
            description=entry.description,
            path=entry.path,
            warnings=(*entry.warnings, *left_out),
            digest=snapshot.digest,
            compatibility=skill.compatibility,
            allowed_tools=skill.allowed_tools,
            offered=skill.offered,
            files=[*snapshot.files],
            instructions=skill.instructions,
        )

    def _scan(self) -> Catalog:
        return scan(self._settings.skill_dirs, self._settings.limits)
