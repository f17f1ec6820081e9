"""The skills that exist at one moment, by name, checked against their lock files."""

import math
import os
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.limits import Limits
from skillyard.core.paths import cache_dir
from skillyard.core.settings import Settings, name_in
from skillyard.core.text import shorten
from skillyard.skills import discovery, lock
from skillyard.skills.discovery import SkillProblem
from skillyard.skills.index import Entry, Index, words_shared
from skillyard.skills.lock import LOCK_NAME, Installation
from skillyard.skills.names import usable_name
from skillyard.skills.snapshot import hash_files

_MODIFIED = f"Its SKILL.md differs from {LOCK_NAME}, so it is not offered to a model."


class Catalog(msgspec.Struct, frozen=True):
    """The skills that were found, by name, and the problems of those that cannot be used."""

    skills: dict[str, Entry]
    problems: list[SkillProblem]
    roots: list[str]
    index: Index
    limits: Limits
    missing: dict[str, SkillyardError]
    """Locked names that have no skill to load. No other skill can take such a name."""
    withheld: dict[str, Entry]
    """Skills whose SKILL.md does not match their lock file. They are kept from models."""
    excluded: tuple[str, ...] = ()
    """The folders of the skills that `only` has taken out."""
    own: frozenset[str] = frozenset()
    """The names of a bot's own skills, which are not in the index."""

    def usable(self, chosen: Collection[str]) -> "Catalog":
        """Narrow to what a run may use: skills offered to models, and those a person chose."""
        skills = {name: e for name, e in self.skills.items() if e.offered or name in chosen}
        for name in self.withheld:
            skills.pop(name, None)
        return replace(self, skills=skills)

    def only(self, references: Collection[str] | None) -> "Catalog":
        """Keep only these skills, and only the errors that concern them. None keeps all."""
        if references is None:
            return self
        given = [*map(name_in, references)]
        skills = {entry.name: entry for name in given if (entry := self.find(name))}
        names = {*given, *map(usable_name, given), *skills}
        others = (entry.path for name, entry in self.skills.items() if name not in skills)
        return replace(
            self,
            skills=skills,
            problems=[each for each in self.problems if os.path.basename(each.path) in names],
            missing={name: error for name, error in self.missing.items() if name in names},
            withheld={name: entry for name, entry in self.withheld.items() if name in names},
            excluded=(*self.excluded, *others),
        )

    def find(self, name: str) -> Entry | None:
        """Find a skill by its name, in any case or spacing, or else by its folder's name."""
        if entry := self.skills.get(name) or self.skills.get(usable_name(name)):
            return entry
        if usable_name(name) in self.missing or usable_name(name) in self.withheld:
            return None
        return next((e for e in self.skills.values() if e.path.endswith(f"/{name}")), None)

    def require(self, name: str, where_to_look: str = "`skillyard list` shows them.") -> Entry:
        """Find a skill, or raise an error that says why there is none of that name."""
        if entry := self.find(name):
            return entry
        if absent := self.missing.get(usable_name(name)):
            raise bad_input(absent.code, absent.message, absent.fix)
        if entry := self.withheld.get(usable_name(name)):
            lock.verify(Path(entry.path), hash_files(Path(entry.path), self.limits, []))
        for problem in self.problems:
            if problem.path.endswith(f"/{name}") and problem.code != "shadowed":
                message = f"The skill '{name}' cannot be loaded. {problem.message}"
                raise bad_input(problem.code, message, "")
        name = shorten(name, 80)
        fix = did_you_mean(name, self.skills) + where_to_look
        raise bad_input("skill_not_found", f"There is no skill '{name}'.", fix)

    def search(self, query: str) -> list[tuple[Entry, float]]:
        """Return every skill that matches, with its score, best first."""
        by_file = {entry.file: entry for entry in self.skills.values()}
        scores = self.index.search(query)
        found = [(by_file[file], score) for file, score in scores.items() if file in by_file]
        own = [self.skills[name] for name in sorted(self.own) if name in self.skills]
        rare_word = math.log(len(self.skills) + 1)  # about what BM25 gives for one
        found += [(entry, n * rare_word) for entry, n in words_shared(own, query).items()]
        return sorted(found, key=itemgetter(1), reverse=True)


class _LockConflicts(msgspec.Struct, frozen=True):
    """Where the skills on disk and the lock files disagree."""

    missing: dict[str, str] = {}
    """Each locked name that has no loadable folder, and the base of its installation."""
    renamed: dict[str, str] = {}
    """Each SKILL.md whose name is not the locked one, and the locked name."""
    hidden: dict[str, SkillProblem] = {}
    """Each SKILL.md that has the name of another, locked skill."""
    withheld: dict[str, SkillProblem] = {}
    """Each SKILL.md that differs from its lock file, or whose lock file cannot be read."""


class _Scan(msgspec.Struct, frozen=True):
    """The part of a catalog that the index caches."""

    skills: dict[str, Entry]
    problems: list[SkillProblem]
    missing: dict[str, str]
    withheld: dict[str, Entry]


def catalog_for(settings: Settings) -> Catalog:
    """Build the catalog of the skills that exist under these settings."""
    return scan(settings.skill_dirs, settings.limits).only(settings.only_skills)


def scan(skill_dirs: Sequence[str] | None, limits: Limits) -> Catalog:
    """Build the catalog from the disk. Only files that changed since the last scan are read."""
    roots, installations = discovery.roots(skill_dirs), lock.installations_with_lock(skill_dirs)
    index = Index(cache_dir() / "index", roots, limits)
    locks = [str(path) for each in installations for path in (each.lock, each.next_lock)]
    found = index.scan(locks, _Scan, partial(_by_name, installations, roots))
    missing, problems = _missing(found.missing, found.problems)
    return Catalog(found.skills, problems, roots, index, limits, missing, found.withheld)


def _by_name(
    installations: Sequence[Installation],
    roots: Sequence[str],
    everything: Sequence[Entry | SkillProblem],
    hashes: Mapping[str, str],
) -> _Scan:
    """Decide which skill gets each name: the locked one, or else the first that was found."""
    entries = [found for found in everything if isinstance(found, Entry)]
    conflicts = _compare(installations, roots, entries, hashes)
    skills, problems = dict[str, Entry](), list[SkillProblem]()
    for found in (_as_locked(each, conflicts) for each in everything):
        if isinstance(found, SkillProblem):
            problems.append(found)
        elif (first := skills.setdefault(found.name, found)) is not found:
            message = f"'{found.name}' is hidden by the skill of that name in {first.path}."
            problems.append(SkillProblem(found.path, "shadowed", message))
    withheld = {name: entry for name, entry in skills.items() if entry.file in conflicts.withheld}
    problems += [conflicts.withheld[entry.file] for entry in withheld.values()]
    return _Scan(dict(sorted(skills.items())), problems, conflicts.missing, withheld)


def _as_locked(found: Entry | SkillProblem, conflicts: _LockConflicts) -> Entry | SkillProblem:
    """Give an entry its locked name, or replace it by the reason that it is hidden."""
    if isinstance(found, SkillProblem):
        return found
    if name := conflicts.renamed.get(found.file):
        found = replace(found, name=name)
    return conflicts.hidden.get(found.file, found)


def _missing(
    bases: Mapping[str, str], problems: list[SkillProblem]
) -> tuple[dict[str, SkillyardError], list[SkillProblem]]:
    """Make an error for each locked name that has no skill, in place of its folder's problem."""
    reasons = {problem.path: problem.message for problem in problems}
    errors, absent = {}, {}
    for name, base in bases.items():
        installation = Installation(Path(base))
        folder = str(installation.skills / name)
        error = errors[name] = lock.missing(installation, name, reasons.get(folder, ""))
        absent[folder] = SkillProblem(folder, error.code, str(error))
    return errors, [*absent.values(), *(each for each in problems if each.path not in absent)]


def _compare(
    installations: Sequence[Installation],
    roots: Sequence[str],
    entries: Sequence[Entry],
    hashes: Mapping[str, str],
) -> _LockConflicts:
    """Compare the skills that were found with the lock files. `hashes` has each SKILL.md's."""
    conflicts = _LockConflicts()
    owners: dict[str, tuple[Entry | None, str]] = {}
    for installation in installations:
        within = _within(installation, entries)
        try:
            locked = lock.read(installation)
        except SkillyardError as error:
            for entry in within.values():
                conflicts.withheld[entry.file] = SkillProblem(entry.path, error.code, str(error))
            continue
        tops = {}
        for (name, *inner), entry in within.items():
            if name in locked and len(inner) == 1:
                tops[name] = entry
            if name in locked and locked[name].files.get("/".join(inner)) != hashes[entry.file]:
                fix = lock.fix_for_edits(installation, name)
                problem = SkillProblem(entry.path, "skill_modified", f"{_MODIFIED} {fix}")
                conflicts.withheld[entry.file] = problem
        taken = _project_names(roots, entries) if installation.is_global else ()
        for name in sorted(locked):
            top = tops.get(name)
            if top and top.name != name:
                conflicts.renamed[top.file] = name
            if name not in owners and name not in taken:
                owners[name] = top, top.path if top else str(installation.skills / name)
                if top is None:
                    conflicts.missing[name] = str(installation.base)
    for entry in entries:
        name = conflicts.renamed.get(entry.file, entry.name)
        if name in owners and owners[name][0] is not entry:
            message = f"'{name}' is hidden by the locked skill of that name in {owners[name][1]}."
            conflicts.hidden[entry.file] = SkillProblem(entry.path, "shadowed", message)
    return conflicts


def _within(installation: Installation, entries: Sequence[Entry]) -> dict[tuple[str, ...], Entry]:
    """Pick an installation's entries, even if reached through links, by their paths in it."""
    root, real_root = f"{installation.skills}/", f"{os.path.realpath(installation.skills)}/"
    within = {}
    for entry in entries:
        path = entry.file.removeprefix(root)
        if path == entry.file:
            real = os.path.join(os.path.realpath(entry.path), os.path.basename(entry.file))
            path = real.removeprefix(real_root)
        if not os.path.isabs(path):
            within[tuple(path.split("/"))] = entry
    return within


def _project_names(roots: Sequence[str], entries: Sequence[Entry]) -> set[str]:
    """Name the skills of the roots that come before the home's. The global lock hides none."""
    home = os.path.realpath(Installation(Path.home()).skills)
    real = [os.path.realpath(root) for root in roots]
    if home in real:
        earlier = roots[: real.index(home)]
    else:
        later = (str(Path.home() / ".claude" / "skills"), str(discovery.BUNDLED))
        earlier = [root for root in roots if root not in later]
    prefixes = tuple(os.path.join(root, "") for root in earlier)
    return {entry.name for entry in entries if entry.file.startswith(prefixes)}
