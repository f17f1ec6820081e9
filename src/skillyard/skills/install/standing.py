"""How the skills that were found stand against the lock files of their roots."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.paths import project_dirs
from skillyard.skills import discovery, lock
from skillyard.skills.discovery import SkillProblem
from skillyard.skills.index import Entry
from skillyard.skills.install.place import LOCK_NAME, Place


class Standing(msgspec.Struct, frozen=True):
    """Only the exceptions, so it is empty when all is as locked. Skills go by their files."""

    missing: dict[str, str] = {}
    """Each locked name that has no loadable folder, and the base of its place."""
    renamed: dict[str, str] = {}
    hidden: dict[str, SkillProblem] = {}
    withheld: dict[str, SkillProblem] = {}


def locked_places(skill_dirs: Sequence[str] | None) -> list[Place]:
    """The places that have a lock file and whose skills are among the roots, in their order."""
    places = [Place(base) for base in dict.fromkeys([*project_dirs(), Path.home()])]
    # The usual roots count even where a fresh clone lacks the folder. A resume spells them out.
    if skill_dirs is not None and list(skill_dirs) != discovery.roots(None):
        real = [Path(os.path.realpath(root)) for root in skill_dirs]
        known = {Path(os.path.realpath(place.skills)): place for place in places}
        named = (known.get(root) or Place(root.parent.parent) for root in real)
        places = [p for p, root in zip(named, real, strict=True) if root in (*known, p.skills)]
    return [place for place in dict.fromkeys(places) if os.path.isfile(place.lock)]


def compare(
    places: Sequence[Place],
    roots: Sequence[str],
    entries: Sequence[Entry],
    hashes: Mapping[str, str],
) -> Standing:
    """`hashes` has the SHA-256 of each entry's file."""
    standing = Standing()
    owners: dict[str, tuple[Entry | None, str]] = {}
    for place in places:
        within = _within(place, entries)
        try:
            locked = lock.read(place)
        except SkillyardError as error:
            for entry in within.values():
                standing.withheld[entry.file] = SkillProblem(entry.path, error.code, str(error))
            continue
        tops = {}
        for (name, *inner), entry in within.items():
            if name in locked and len(inner) == 1:
                tops[name] = entry
            if name in locked and locked[name].files.get("/".join(inner)) != hashes[entry.file]:
                standing.withheld[entry.file] = _modified(place, name, entry)
        taken = _project_names(roots, entries) if place.is_global else ()
        for name in sorted(locked):
            top = tops.get(name)
            if top and top.name != name:
                standing.renamed[top.file] = name
            if name not in owners and name not in taken:
                owners[name] = top, top.path if top else str(place.skills / name)
                if top is None:
                    standing.missing[name] = str(place.base)
    for entry in entries:
        name = standing.renamed.get(entry.file, entry.name)
        if name in owners and owners[name][0] is not entry:
            message = f"'{name}' is hidden by the locked skill of that name in {owners[name][1]}."
            standing.hidden[entry.file] = SkillProblem(entry.path, "shadowed", message)
    return standing


def absence(place: Place, name: str, why: str = "") -> SkillyardError:
    """A locked skill that cannot be had. A model may see the message."""
    folder = place.skills / name
    if os.path.lexists(folder):
        state = f"its folder does not load. {why or 'It has no SKILL.md.'}"
        fix = f"Mend it, or restore it with {place.command('sync --force')}."
    else:
        state, fix = "it is not installed.", f"Run {place.command('sync')}."
    return bad_input("skill_missing", f"{LOCK_NAME} names '{name}', but {state}", fix)


def _within(place: Place, entries: Sequence[Entry]) -> dict[tuple[str, ...], Entry]:
    """The entries in a place's skills, by their files' paths there, however they were reached."""
    root, real_root = f"{place.skills}/", f"{os.path.realpath(place.skills)}/"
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
    """The names in the roots before the home folder's, whose lock does not overrule them."""
    home = os.path.realpath(Place(Path.home()).skills)
    real = [os.path.realpath(root) for root in roots]
    if home in real:
        earlier = roots[: real.index(home)]
    else:
        later = (str(Path.home() / ".claude" / "skills"), str(discovery.BUNDLED))
        earlier = [root for root in roots if root not in later]
    prefixes = tuple(os.path.join(root, "") for root in earlier)
    return {entry.name for entry in entries if entry.file.startswith(prefixes)}


def _modified(place: Place, name: str, entry: Entry) -> SkillProblem:
    message = f"Its SKILL.md differs from {LOCK_NAME}, so it is not offered to a model."
    return SkillProblem(entry.path, "skill_modified", f"{message} {lock.way_out(place, name)}")
