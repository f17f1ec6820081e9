"""The skills that exist at one moment, by name."""

from collections.abc import Collection, Sequence

import msgspec

from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.limits import Limits
from skillyard.core.paths import cache_dir
from skillyard.core.text import shorten
from skillyard.skills import discovery
from skillyard.skills.discovery import Problem
from skillyard.skills.index import Entry, Index
from skillyard.skills.names import usable_name


class Catalog(msgspec.Struct, frozen=True):
    skills: dict[str, Entry]
    problems: list[Problem]
    roots: list[str]
    index: Index

    def bound(self, chosen: Collection[str]) -> "Catalog":
        """What exists for a run: the skills offered to models, and those that a person chose."""
        skills = {name: e for name, e in self.skills.items() if e.offered or name in chosen}
        return Catalog(skills, self.problems, self.roots, self.index)

    def find(self, name: str) -> Entry | None:
        """By its name, however it is capitalised or spaced, or else by its folder's."""
        if entry := self.skills.get(name) or self.skills.get(usable_name(name)):
            return entry
        return next((e for e in self.skills.values() if e.path.endswith(f"/{name}")), None)

    def require(self, name: str, where_to_look: str = "`skillyard list` shows them.") -> Entry:
        if entry := self.find(name):
            return entry
        for problem in self.problems:
            if problem.path.endswith(f"/{name}") and problem.code != "shadowed":
                message = f"The skill '{name}' cannot be loaded. {problem.message}"
                raise bad_input(problem.code, message, "")
        name = shorten(name, 80)
        fix = did_you_mean(name, self.skills) + where_to_look
        raise bad_input("skill_not_found", f"There is no skill '{name}'.", fix)

    def search(self, query: str) -> list[tuple[Entry, float]]:
        """Every skill that matches, with its score, best first."""
        by_file = {entry.file: entry for entry in self.skills.values()}
        return [
            (by_file[file], score) for file, score in self.index.search(query) if file in by_file
        ]


def scan(skill_dirs: Sequence[str] | None, limits: Limits) -> Catalog:
    """Look at the disk now. Only the files that changed since the last look are read."""
    roots = discovery.roots(skill_dirs)
    index = Index(cache_dir() / "index", roots, limits)
    problems: list[Problem] = []
    skills: dict[str, Entry] = {}
    for found in index.refresh(discovery.discover(roots, problems)):
        if isinstance(found, Problem):
            problems.append(found)
        elif (first := skills.setdefault(found.name, found)) is not found:
            message = f"'{found.name}' is hidden by the skill of that name in {first.path}."
            problems.append(Problem(found.path, "shadowed", message))
    return Catalog(dict(sorted(skills.items())), problems, roots, index)
