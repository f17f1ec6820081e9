"""`Skillyard.skills`: the skills on this machine."""

import builtins
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from skillyard.core.aio import block_on
from skillyard.core.errors import bad_input, check_count
from skillyard.core.paths import project_dirs
from skillyard.core.settings import Settings
from skillyard.core.trust import TrustKeeper
from skillyard.runtime.bot_lookup import find_bot
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.pin_skills import with_bots_own
from skillyard.runtime.services import Services
from skillyard.skills import lock
from skillyard.skills.catalog import Catalog, catalog_for, scan
from skillyard.skills.discovery import SkillProblem, read_skill_file, skill_file
from skillyard.skills.own import OwnEntry
from skillyard.skills.snapshot import hash_files, sha256_of

if TYPE_CHECKING:
    from skillyard.admin.review import Review
    from skillyard.skills.authoring.check import CheckReport
    from skillyard.skills.authoring.pack import Packed
    from skillyard.skills.authoring.starter import NewSkill


class SkillSummary(msgspec.Struct, frozen=True):
    name: str
    description: str
    path: str
    warnings: tuple[str, ...]


class ListedSkill(SkillSummary, frozen=True):
    own: bool
    """Whether the skill is in a bot's own workspace."""


class Listing(msgspec.Struct, frozen=True):
    skills: list[ListedSkill]
    problems: list[SkillProblem]


class SearchResult(msgspec.Struct, frozen=True):
    name: str
    description: str
    path: str
    score: float


class SkillDetails(SkillSummary, frozen=True):
    digest: str
    compatibility: str
    allowed_tools: list[str]
    offered: bool
    files: list[str]
    instructions: str


class Skills:
    """Finds, reads and reviews the skills on this machine, and helps to write one."""

    def __init__(
        self,
        settings: Settings,
        services: Callable[[], Services],
        keeper: TrustKeeper,
        find_secret: Callable[[str], str | None],
    ) -> None:
        self._settings, self._services, self._keeper = settings, services, keeper
        self._find_secret = find_secret

    def list(self, *, bot: str | None = None) -> Listing:
        """List the skills that a run can use. With `bot`, list that bot's, including its own."""
        catalog = self._catalog(bot)
        skills = [
            ListedSkill(name, e.description, e.path, e.warnings, name in catalog.own)
            for name, e in sorted(catalog.skills.items())
        ]
        return Listing(skills, catalog.problems)

    def search(
        self, query: str, *, limit: int = 10, bot: str | None = None
    ) -> builtins.list[SearchResult]:
        """Return the skills that best match some plain words, the best first."""
        check_count("limit", limit)
        best = self._catalog(bot).search(query)[:limit]
        return [SearchResult(e.name, e.description, e.path, score) for e, score in best]

    def show(self, name: str, *, bot: str | None = None) -> SkillDetails:
        """Return a skill's instructions, files and digest. With `bot`, look among that bot's."""
        from skillyard.skills.skill import read_skill

        entry, limits = self._catalog(bot).require(name), self._settings.limits
        left_out: builtins.list[str] = []
        if isinstance(entry, OwnEntry):
            snapshot, skill_md = entry.snapshot(limits, left_out, sha256_of), entry.skill_md(limits)
        else:
            snapshot = hash_files(Path(entry.path), limits, left_out)
            skill_md = read_skill_file(entry.file, limits.skill_md_bytes)
            if error := lock.error_for(Path(entry.path), snapshot):
                left_out.append(str(error))
        skill = read_skill(skill_md, entry.name, limits)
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

    def review(self, source: PathLike | None = None, *, skills: Collection[str] = ()) -> "Review":
        """Report what skills need, and any risks found in them. Nothing is run or installed.

        `source` is a skill's name, or anything that `installer.add` takes, and `skills` chooses
        among the skills of that source. With no `source`, `skills` are names of installed skills,
        and are never taken for paths or URLs.
        """
        from skillyard.admin.review import review_installed, review_source

        store = self._keeper.read()
        if source is None:
            return review_installed(skills, self._settings, store, self._find_secret)
        text = os.fspath(source)
        if os.path.lexists(text) or set(text) & set("/:#~"):
            return review_source(text, skills, self._settings, store, self._find_secret)
        return review_installed([text, *skills], self._settings, store, self._find_secret)

    def check(self, *paths: PathLike, strict: bool = False) -> "CheckReport":
        """Find mistakes in skills, given by path or name. `strict` enforces the specification."""
        from skillyard.skills.authoring.check import check

        return check(
            [self._path_of(os.fspath(path)) for path in paths], self._settings.limits, strict=strict
        )

    def init(self, name: str, parent: PathLike | None = None) -> "NewSkill":
        """Create a new skill in `parent`, by default the project's `.agents/skills`."""
        from skillyard.skills.authoring.starter import start

        return start(name, Path(parent or project_dirs()[-1] / ".agents" / "skills"))

    def pack(self, skill: PathLike, out: PathLike | None = None) -> "Packed":
        """Zip a skill, given by its name or its folder. `out` is a file or a folder."""
        from skillyard.skills.authoring.pack import pack

        folder = self._folder_of(os.fspath(skill))
        return pack(folder, os.fspath(out) if out else None, self._settings.limits)

    def _catalog(self, bot: str | None) -> Catalog:
        if bot is None:
            return catalog_for(self._settings)
        services = self._services()
        found = block_on(find_bot(services, bot))
        catalog = block_on(with_bots_own(self._scan(), services.ledger, found.name))
        return catalog.only(self._settings.only_skills).only(found.skills)

    def _path_of(self, skill: str) -> str:
        """Resolve a name or a path to check. It finds a skill that fails to load too."""
        if os.sep in skill or os.path.lexists(skill):
            return skill
        catalog = self._scan()
        if entry := catalog.find(skill):
            return entry.path
        broken = (each.path for each in catalog.problems if each.path.endswith(f"/{skill}"))
        return next(broken, skill)

    def _folder_of(self, skill: str) -> Path:
        """Resolve a name or a path to pack. A working copy here wins over an installed skill."""
        path = Path(os.path.abspath(skill))
        if path.is_file() and skill_file([path.name]):
            return path.parent
        is_here = path.is_dir() and skill_file(os.listdir(path))
        if is_here and (self._settings.skill_dirs is None or not self._scan().find(skill)):
            return path
        if os.sep not in skill:
            return Path(self._scan().require(skill).path)
        if not is_here:
            fix = "Give a skill's name, or the folder that holds its SKILL.md."
            raise bad_input("skill_not_found", f"There is no skill at {skill}.", fix)
        return path

    def _scan(self) -> Catalog:
        return scan(self._settings.skill_dirs, self._settings.limits)
