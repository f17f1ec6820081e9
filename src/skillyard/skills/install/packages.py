"""Finds the skills in a source's tree, and reads the chosen ones whole."""

import posixpath
from collections.abc import Collection, Iterator
from functools import cached_property

import msgspec

from skillyard.core.code import SCRIPTS
from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.fs.tree import DOTENV_REASON, is_dotenv
from skillyard.core.limits import KIB, Limits
from skillyard.core.text import shorten, some_of
from skillyard.skills.discovery import skill_file
from skillyard.skills.install.archives import Member, Tree, check_paths, counted_only, is_within
from skillyard.skills.install.sources import Source
from skillyard.skills.lock import Locked
from skillyard.skills.names import usable_name
from skillyard.skills.skill import Skill, read_skill
from skillyard.skills.snapshot import Snapshot, sha256_of


class Package(msgspec.Struct, frozen=True):
    """A skill that is ready to install: its bytes, and what the lock will say of them."""

    name: str
    description: str
    files: dict[str, bytes]
    locked: Locked
    dotenv: dict[str, bytes]
    """The `.env` files, which are not installed. The hash of `npx skills` covers them."""

    @property
    def scripts(self) -> list[str]:
        return [
            path
            for path, data in self.files.items()
            if path in self.locked.executable or path.endswith(SCRIPTS) or data.startswith(b"#!")
        ]


class Shelf:
    """The skills of one source. `label` stands in for the name of its top folder."""

    def __init__(
        self, source: Source, tree: Tree, label: str, limits: Limits, warnings: list[str]
    ) -> None:
        self._source, self._label, self._limits, self._warnings = source, label, limits, warnings
        self._tree = counted_only(tree)
        self._mains: dict[str, list[str]] = {}
        for path in self._tree:
            if skill_file([posixpath.basename(path)]):
                self._mains.setdefault(posixpath.dirname(path), []).append(path)

    def choose(self, names: Collection[str], under: str = "") -> list[Package]:
        """The skills of those names, or else each one that is not a part of another."""
        found = {folder: name for folder, name in self._names.items() if is_within(folder, under)}
        chosen: dict[str, str] = {}
        for name in names:
            folder = _named(name, found)
            chosen[found[folder]] = folder
        for folder, name in () if names else found.items():
            is_part = any(other != folder and is_within(folder, other) for other in found)
            if not is_part and (first := chosen.setdefault(name, folder)) != folder:
                self._warnings.append(f"{folder!r} is left out: {first!r} has the same name.")
        if not chosen:
            where = f" under {under!r}" if under else ""
            fix = " ".join(["A skill is a folder with a SKILL.md.", *self._warnings[:3]])
            raise bad_input("skill_not_found", f"The source has no skill{where}.", fix)
        return [self._package(name, folder) for name, folder in sorted(chosen.items())]

    def has(self, name: str, folder: str) -> bool:
        """Whether `again` would find it."""
        return folder in self._mains or bool(_folders_named(name, self._names))

    def again(self, name: str, folder: str) -> Package:
        """A skill that was installed from `folder`, even if it has moved since."""
        return self._package(name, folder if folder in self._mains else _named(name, self._names))

    @cached_property
    def _names(self) -> dict[str, str]:
        names = {}
        # Hidden folders come last: they tend to hold copies for one agent or another.
        for folder in sorted(self._mains, key=lambda f: ("/." in f"/{f}", f.count("/"), f)):
            mains = dict(self._members(folder, self._mains[folder]))
            try:
                names[folder] = self._skill(folder, mains).name
            except SkillyardError as error:
                self._warnings.append(f"{folder or self._label!r} is left out: {error}")
        return names

    def _skill(self, folder: str, members: Tree) -> Skill:
        main = skill_file(members)
        if main is None:
            raise bad_input("skill_invalid", "Its SKILL.md is not a file.", "")
        if members[main].size > self._limits.skill_md_bytes:
            raise self._limits.exceeded("skill_md_bytes", "SKILL.md")
        folder_name = posixpath.basename(folder) or self._label
        return read_skill(members[main].read(), folder_name, self._limits)

    def _package(self, name: str, folder: str) -> Package:
        members: dict[str, Member] = {}
        size = 0
        for path, member in self._members(folder, [p for p in self._tree if is_within(p, folder)]):
            members[path] = member
            size += member.size
            if len(members) > self._limits.skill_files:
                raise self._limits.exceeded("skill_files", f"The skill '{name}'")
            if size > self._limits.skill_bytes:
                raise self._limits.exceeded("skill_bytes", f"The skill '{name}'")
        check_paths(members)
        files = {path: members[path].read() for path in sorted(members)}
        dotenv = {p: files.pop(p) for p in members if is_dotenv(posixpath.basename(p))}
        self._warnings += [f"{path!r} is left out: {DOTENV_REASON}." for path in dotenv]
        hashes = {path: sha256_of(data) for path, data in files.items()}
        locked = Locked(
            source=self._source,
            path=folder,
            digest=Snapshot(hashes).digest,
            files=hashes,
            executable=tuple(path for path in files if members[path].executable),
        )
        return Package(name, self._skill(folder, members).description, files, locked, dotenv)

    def _members(self, folder: str, paths: list[str]) -> Iterator[tuple[str, Member]]:
        """A link becomes a copy of what it points to in the same source."""
        for path in paths:
            member, inner = self._tree[path], path.removeprefix(f"{folder}/")
            if not member.is_link:
                yield inner, member
                continue
            text = member.read().decode(errors="replace") if member.size < 4 * KIB else "/"
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), text))
            copies = [
                (inner + other.removeprefix(target), copy)
                for other, copy in self._tree.items()
                if is_within(other, target)
                and not (copy.is_link or is_dotenv(posixpath.basename(other)))
            ]
            if not copies:
                self._warnings.append(f"{path!r} is left out: it links to no file of the source.")
            yield from copies


def not_in_source(name: str, names: Collection[str]) -> SkillyardError:
    name = shorten(name, 80)
    fix = f"{did_you_mean(name, names)}It has: {some_of(sorted(set(names))) or 'none'}."
    return bad_input("skill_not_found", f"The source has no skill '{name}'.", fix)


def _named(name: str, names: dict[str, str]) -> str:
    if not (folders := _folders_named(name, names)):
        raise not_in_source(name, names.values())
    return folders[0]


def _folders_named(name: str, names: dict[str, str]) -> list[str]:
    """The folders of the skills that have this name, and then the folders that have."""
    folders = [folder for folder in names if names[folder] == usable_name(name)]
    return folders + [folder for folder in names if posixpath.basename(folder) == name]
