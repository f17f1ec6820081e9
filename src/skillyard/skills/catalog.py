"""The skills that exist at one moment, by name."""

from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.limits import Limits
from skillyard.core.paths import cache_dir
from skillyard.core.text import shorten
from skillyard.skills import discovery, lock
from skillyard.skills.discovery import SkillProblem
from skillyard.skills.index import Entry, Index
from skillyard.skills.install.place import Place
from skillyard.skills.install.standing import Standing, absence, compare, locked_places
from skillyard.skills.names import usable_name
from skillyard.skills.snapshot import survey


class Catalog(msgspec.Struct, frozen=True):
    skills: dict[str, Entry]
    problems: list[SkillProblem]
    roots: list[str]
    index: Index
    limits: Limits
    missing: dict[str, SkillyardError]
    """Locked names with no skill to load. No other skill answers to them."""
    withheld: dict[str, Entry]
    """Skills whose SKILL.md their lock file does not vouch for. No model hears of them."""

    def bound(self, chosen: Collection[str]) -> "Catalog":
        """What exists for a run: the skills offered to models, and those that a person chose."""
        skills = {name: e for name, e in self.skills.items() if e.offered or name in chosen}
        for name in self.withheld:
            skills.pop(name, None)
        return replace(self, skills=skills)

    def only(self, names: Collection[str] | None) -> "Catalog":
        """As if there were no other skills. With None, all of them."""
        if names is None:
            return self
        return replace(self, skills={e.name: e for name in names if (e := self.find(name))})

    def find(self, name: str) -> Entry | None:
        """By its name, however it is capitalised or spaced, or else by its folder's."""
        if entry := self.skills.get(name) or self.skills.get(usable_name(name)):
            return entry
        if usable_name(name) in self.missing or usable_name(name) in self.withheld:
            return None
        return next((e for e in self.skills.values() if e.path.endswith(f"/{name}")), None)

    def require(self, name: str, where_to_look: str = "`skillyard list` shows them.") -> Entry:
        if entry := self.find(name):
            return entry
        if absent := self.missing.get(usable_name(name)):
            raise bad_input(absent.code, absent.message, absent.fix)
        if entry := self.withheld.get(usable_name(name)):
            lock.verify(Path(entry.path), survey(Path(entry.path), self.limits, []))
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
    problems: list[SkillProblem] = []
    files, places = discovery.discover(roots, problems), locked_places(skill_dirs)
    if places:
        everything, encoded = index.refresh_and_derive(
            files,
            [path for place in places for path in (place.lock, place.next_lock)],
            lambda *found: msgspec.msgpack.encode(compare(places, roots, *found)),
        )
        standing = msgspec.msgpack.decode(encoded, type=Standing)
    else:
        everything, standing = index.refresh(files), Standing()
    if standing != Standing():
        everything = [_as_locked(found, standing) for found in everything]
    skills: dict[str, Entry] = {}
    for found in everything:
        if isinstance(found, SkillProblem):
            problems.append(found)
        elif (first := skills.setdefault(found.name, found)) is not found:
            message = f"'{found.name}' is hidden by the skill of that name in {first.path}."
            problems.append(SkillProblem(found.path, "shadowed", message))
    withheld = {}
    if standing.withheld:
        withheld = {name: e for name, e in skills.items() if e.file in standing.withheld}
        problems += [standing.withheld[entry.file] for entry in withheld.values()]
    missing, problems = _missing(standing, problems)
    return Catalog(dict(sorted(skills.items())), problems, roots, index, limits, missing, withheld)


def _as_locked(found: Entry | SkillProblem, standing: Standing) -> Entry | SkillProblem:
    if isinstance(found, SkillProblem):
        return found
    if name := standing.renamed.get(found.file):
        found = replace(found, name=name)
    return standing.hidden.get(found.file, found)


def _missing(
    standing: Standing, problems: list[SkillProblem]
) -> tuple[dict[str, SkillyardError], list[SkillProblem]]:
    """The error for each missing name, and `problems` with those in place of their folders' own."""
    reasons = {problem.path: problem.message for problem in problems}
    errors, absent = {}, {}
    for name, base in standing.missing.items():
        place = Place(Path(base))
        folder = str(place.skills / name)
        error = errors[name] = absence(place, name, reasons.get(folder, ""))
        absent[folder] = SkillProblem(folder, error.code, str(error))
    return errors, [*absent.values(), *(each for each in problems if each.path not in absent)]
