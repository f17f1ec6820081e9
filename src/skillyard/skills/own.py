"""A bot's own skills: those in `skills/` of its lasting workspace. All calls block.

Its commands can change that folder at any moment. So the files are read only through `SkillFiles`,
which follows no link, and never by their paths on the host.
"""

import posixpath
from collections.abc import Callable, Iterator
from typing import Protocol

from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.fs.faults import StorageFault
from skillyard.core.fs.tree import DOTENV_REASON, is_dotenv, is_ignored
from skillyard.core.limits import Limits
from skillyard.core.text import well_formed
from skillyard.skills.case_files import CASE_FOLDERS
from skillyard.skills.catalog import Catalog
from skillyard.skills.discovery import SkillProblem
from skillyard.skills.index import Entry
from skillyard.skills.snapshot import Snapshot, check_size

FOLDER = "skills"
_MOST_SKILLS = 200


class SkillFiles(Protocol):
    """The files of a bot's workspace. Paths are relative to `root`, which is only for messages."""

    root: str

    def under(self, folder: str) -> dict[str, bool]:
        """Map each file or link beneath a folder to whether it is a regular file."""

    def chunks(self, path: str) -> Iterator[bytes]: ...


class OwnEntry(Entry, frozen=True):
    """A catalog's entry for a bot's own skill, which is at `folder` among its `files`."""

    files: SkillFiles
    folder: str

    def skill_md(self, limits: Limits) -> bytes:
        return _read(
            self.files, f"{self.folder}/{posixpath.basename(self.file)}", limits.skill_md_bytes
        )

    def snapshot(
        self, limits: Limits, left_out: list[str], hash_of: Callable[[bytes], str]
    ) -> Snapshot:
        """Read the skill's files. `hash_of` may store them too. `left_out` gains notes."""
        hashes, size, what = dict[str, str](), 0, f"The skill '{self.name}'"
        for path, is_regular in sorted(self.files.under(self.folder).items()):
            name = path.removeprefix(f"{self.folder}/")
            if reason := _unusable(name, is_regular):
                left_out.append(f"{name!r} is left out: {reason}.")
            elif not any(map(is_ignored, name.split("/"))):
                size += len(data := _read(self.files, path, limits.skill_bytes - size))
                check_size(len(hashes) + 1, size, limits, what)
                hashes[name] = hash_of(data)
        if posixpath.basename(self.file) not in hashes:
            raise bad_input("skill_not_found", f"{what} has no SKILL.md.", "Write one.")
        return Snapshot(hashes)


def with_own(catalog: Catalog, files: SkillFiles) -> Catalog:
    """Add a bot's own skills to the host's. One that has the name of a host's skill is hidden."""
    own, problems = dict[str, Entry](), list[SkillProblem]()
    for number, (path, is_regular) in enumerate(_skill_files(files)):
        folder = well_formed(f"{files.root}/{posixpath.dirname(path)}")
        if number == _MOST_SKILLS:
            message = f"A bot can have {_MOST_SKILLS} skills of its own. The rest are left out."
            problems.append(SkillProblem(folder, "limit", message))
            break
        try:
            entry = _entry(files, path, is_regular, catalog.limits)
        except StorageFault:
            raise
        except SkillyardError as error:
            problems.append(SkillProblem(folder, error.code, str(error)))
            continue
        if entry.name in own or _is_taken(entry.name, catalog):
            message = f"'{entry.name}' is hidden by another skill of that name."
            problems.append(SkillProblem(folder, "shadowed", message))
        else:
            own[entry.name] = entry
    skills, problems = catalog.skills | own, catalog.problems + problems
    return replace(catalog, skills=skills, problems=problems, own=frozenset(own))


def _skill_files(files: SkillFiles) -> list[tuple[str, bool]]:
    """List each SKILL.md, shallowest first, except those among a skill's eval cases."""
    found = [
        (path, is_regular)
        for path, is_regular in files.under(FOLDER).items()
        if path.lower().endswith("/skill.md") and len(parts := path.split("/")) > 2
        if not any(map(is_ignored, parts)) and not set(parts[2:-2]) & set(CASE_FOLDERS)
    ]
    return sorted(found, key=lambda each: (each[0].count("/"), each[0]))


def _entry(files: SkillFiles, path: str, is_regular: bool, limits: Limits) -> OwnEntry:
    from skillyard.skills.skill import read_skill  # a bot with no skills of its own needs no YAML

    if reason := _unusable(path, is_regular):
        raise bad_input("unreadable", f"Cannot read SKILL.md: {reason}.", "")
    folder = posixpath.dirname(path)
    data = _read(files, path, limits.skill_md_bytes)
    skill = read_skill(data, posixpath.basename(folder), limits)
    read = (skill.description, f"{files.root}/{path}", skill.offered)
    return OwnEntry(skill.name, *read, tuple(n.message for n in skill.notes), False, files, folder)


def _is_taken(name: str, host: Catalog) -> bool:
    is_broken = any(problem.path.endswith(f"/{name}") for problem in host.problems)
    return bool(host.find(name)) or name in host.missing or name in host.withheld or is_broken


def _unusable(path: str, is_regular: bool) -> str:
    if well_formed(path) != path or min(path) < " ":
        return "its name is not plain text"
    if not is_regular:
        return "it is a link, or not a regular file"
    return DOTENV_REASON if is_dotenv(posixpath.basename(path)) else ""


def _read(files: SkillFiles, path: str, most: int) -> bytes:
    """Read a file, and stop soon after `most` bytes, so that a huge one can be refused."""
    data = bytearray()
    try:
        for chunk in files.chunks(path):
            data += chunk
            if len(data) > most:
                break
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror}."
        raise bad_input("unreadable", message, "Make it readable.") from None
    return bytes(data)
