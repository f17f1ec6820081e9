"""A source's tree of files: which paths are safe to write, and which folders are skills."""

import posixpath
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import msgspec
from msgspec.structs import replace

from skillyard.core.code import SCRIPTS
from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.fs.tree import DOTENV_REASON, is_dotenv, is_ignored, is_virtual_environment
from skillyard.core.limits import KIB, Limits
from skillyard.core.text import shorten, some_of
from skillyard.skills.case_files import LINKS_TO_CASE, case_files
from skillyard.skills.discovery import skill_file
from skillyard.skills.lock import Locked, Source
from skillyard.skills.names import usable_name
from skillyard.skills.skill import Skill, read_skill
from skillyard.skills.snapshot import Snapshot, check_size

_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1"


class Member(msgspec.Struct, frozen=True):
    """A file of a source, whatever the kind of source."""

    size: int
    read: Callable[[], bytes]
    """Call it only after `size` is checked against the limits."""
    executable: bool = False
    is_link: bool = False
    """A link's bytes are the path that it points to."""
    submodule: str = ""
    """For a git submodule, which is no file: the address of its repository."""
    real_path: str = ""
    """For a file that may have been reached through a link: its own path in the source."""


Tree = Mapping[str, Member]


class FetchedSkill(msgspec.Struct, frozen=True):
    """A skill that is ready to install: its bytes, and what the lock will say of them."""

    name: str
    description: str
    files: dict[str, bytes]
    locked: Locked
    dotenv: dict[str, bytes]
    """The `.env` files, which are not installed."""
    links_to_cases: dict[str, bytes]
    """What each link to an eval case leads to. A copy would show it to runs, so none is made."""
    links_out: tuple[str, ...] = ()
    """The links that lead out of the skill's folder, whether they were copied or left out."""
    npx_hash: str = ""
    """Its folder's hash as `npx skills` gives it, if that was asked for."""

    def with_files(
        self, files: Mapping[str, bytes], executable: Iterable[str] = ()
    ) -> "FetchedSkill":
        """Return it with these files in place of its own. `executable` marks more of them so."""
        files, programs = dict(sorted(files.items())), {*self.locked.executable, *executable}
        snapshot, kept = Snapshot.of(files), tuple(path for path in files if path in programs)
        locked = replace(self.locked, digest=snapshot.digest, files=dict(snapshot.files))
        return replace(self, files=files, locked=replace(locked, executable=kept))

    @property
    def scripts(self) -> list[str]:
        return [
            path
            for path, data in self.files.items()
            if path in self.locked.executable or path.endswith(SCRIPTS) or data.startswith(b"#!")
        ]


class SourceSkills:
    """The skills in one source's tree. `label` serves as the name of its top folder."""

    def __init__(
        self, source: Source, tree: Tree, label: str, limits: Limits, warnings: list[str]
    ) -> None:
        self.source, self._label, self._limits, self._warnings = source, label, limits, warnings
        self._submodules = {path: each.submodule for path, each in tree.items() if each.submodule}
        self.whole = tree
        """The whole tree, even the files that are never installed."""
        self.tree = _without_ignored({p: each for p, each in tree.items() if not each.submodule})
        self.skill_mds: dict[str, list[str]] = {}
        for path in self.tree:
            if skill_file([posixpath.basename(path)]):
                self.skill_mds.setdefault(posixpath.dirname(path), []).append(path)

    def choose(self, names: Collection[str], under: str = "") -> list[FetchedSkill]:
        """Read the named skills, or with no names, each one that is not inside another."""
        submodules = self._warn_of_submodules(under)
        found = {folder: name for folder, name in self._names.items() if is_within(folder, under)}
        folders = [_folder_named(name, found, submodules) for name in names]
        chosen = {found[folder]: folder for folder in folders} or self._outermost(found)
        if not chosen:
            where = f" under {under!r}" if under else ""
            notes = [*submodules[:20], *[w for w in self._warnings if w not in submodules][:3]]
            fix = " ".join(["A skill is a folder with a SKILL.md.", *notes])
            raise bad_input("skill_not_found", f"The source has no skill{where}.", fix)
        return [self._read(name, folder) for name, folder in sorted(chosen.items())]

    def within(self, folders: Collection[str]) -> list[FetchedSkill]:
        """Read each skill that is in one of these folders, and not inside another."""
        found = [at for at in self._names if any(is_within(at, folder) for folder in folders)]
        return [self._read(name, at) for name, at in sorted(self._outermost(found).items())]

    def has(self, name: str, folder: str | None = None) -> bool:
        """Whether `find` would find the skill."""
        return folder in self.skill_mds or bool(_folders_named(name, self._names))

    def find(self, name: str, folder: str) -> FetchedSkill:
        """Read a skill that was installed from `folder`, even if it has moved since."""
        if folder not in self.skill_mds:
            folder = _folder_named(name, self._names)
        return self._read(name, folder)

    def _outermost(self, folders: Collection[str]) -> dict[str, str]:
        """Give one folder for each name, of those that are not inside another."""
        chosen: dict[str, str] = {}
        for folder in folders:
            is_part = any(other != folder and is_within(folder, other) for other in folders)
            if not is_part and (first := chosen.setdefault(self._names[folder], folder)) != folder:
                self._warnings.append(f"{folder!r} is left out: {first!r} has the same name.")
        return chosen

    def _warn_of_submodules(self, folder: str) -> list[str]:
        """Warn of each submodule in a folder or around it, and return those warnings."""
        warnings = [
            f"The submodule {path!r} is left out: it is the repository {address!r}."
            for path, address in self._submodules.items()
            if is_within(path, folder) or is_within(folder, path)
        ]
        self._warnings += warnings
        return warnings

    def _lfs_note(self, path: str) -> str:
        return (
            f"{path!r} is only a Git LFS pointer in {self.source.location}."
            " For the file itself, clone the repository with Git LFS and add that folder."
        )

    @cached_property
    def _names(self) -> dict[str, str]:
        """The name of each skill that can be read, by its folder."""
        names = {}
        # Hidden folders come last: they tend to hold copies for one agent or another.
        for folder in sorted(self.skill_mds, key=lambda f: ("/." in f"/{f}", f.count("/"), f)):
            skill_mds = dict(self.members(folder, self.skill_mds[folder]))
            try:
                names[folder] = self._parse(folder, skill_mds).name
            except SkillyardError as error:
                self._warnings.append(f"{folder or self._label!r} is left out: {error}")
        return names

    def _parse(self, folder: str, members: Tree) -> Skill:
        main = skill_file(members)
        if main is None:
            raise bad_input("skill_invalid", "Its SKILL.md is not a file.", "")
        if members[main].size > self._limits.skill_md_bytes:
            raise self._limits.exceeded("skill_md_bytes", "SKILL.md")
        folder_name = posixpath.basename(folder) or self._label
        if (text := members[main].read()).startswith(_LFS_POINTER):
            raise bad_input("skill_invalid", self._lfs_note(main), "")
        return read_skill(text, folder_name, self._limits)

    def _read(self, name: str, folder: str) -> FetchedSkill:
        members: dict[str, Member] = {}
        size = 0
        for path, member in self.members(folder, [p for p in self.tree if is_within(p, folder)]):
            members[path] = member
            size += member.size
            check_size(len(members), size, self._limits, f"The skill '{name}'")
        check_paths(members)
        files = {path: members[path].read() for path in sorted(members)}
        dotenv = {p: files.pop(p) for p in members if is_dotenv(posixpath.basename(p))}
        self._warnings += [f"{path!r} is left out: {DOTENV_REASON}." for path in dotenv]
        cases = {posixpath.join(folder, p) for p in case_files(files, files.__getitem__)}
        linked = (p for p in members if members[p].real_path in cases and p in files)
        to_cases = {p: files.pop(p) for p in linked if posixpath.join(folder, p) not in cases}
        self._warnings += [f"{path!r} is left out: {LINKS_TO_CASE}." for path in to_cases]
        pointers = [path for path in files if files[path].startswith(_LFS_POINTER)]
        self._warnings += [self._lfs_note(posixpath.join(folder, path)) for path in pointers]
        self._warn_of_submodules(folder)
        snapshot = Snapshot.of(files)
        locked = Locked(
            source=self.source,
            path=folder,
            digest=snapshot.digest,
            files=dict(snapshot.files),
            executable=tuple(path for path in files if members[path].executable),
        )
        description = self._parse(folder, members).description
        links_out = self._links_out(folder)
        return FetchedSkill(name, description, files, locked, dotenv, to_cases, links_out)

    def _links_out(self, folder: str) -> tuple[str, ...]:
        links = [p for p, member in self.tree.items() if member.is_link and is_within(p, folder)]
        return tuple(
            path.removeprefix(f"{folder}/")
            for path in links
            if (target := self._target(path)).partition("/")[0] in ("", "..")
            or not is_within(target, folder)
        )

    def _target(self, link: str) -> str:
        """Return the path that a link leads to, from the top of the source."""
        member = self.tree[link]
        text = member.read().decode(errors="replace") if member.size < 4 * KIB else "/"
        return posixpath.normpath(posixpath.join(posixpath.dirname(link), text))

    def members(self, folder: str, paths: list[str]) -> Iterator[tuple[str, Member]]:
        """Yield the files by their paths in `folder`. A link becomes a copy of its target."""
        for path in paths:
            member, inner = self.tree[path], path.removeprefix(f"{folder}/")
            if not member.is_link:
                yield inner, member
                continue
            target = self._target(path)
            copies = [
                (inner + other.removeprefix(target), replace(copy, real_path=other))
                for other, copy in self.tree.items()
                if is_within(other, target)
                and not (copy.is_link or is_dotenv(posixpath.basename(other)))
            ]
            if not copies:
                self._warnings.append(f"{path!r} is left out: it links to no file of the source.")
            yield from copies


def in_memory(data: bytes) -> Member:
    return Member(len(data), lambda: data)


def is_within(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def _without_ignored(tree: Tree) -> Tree:
    """Drop what a snapshot ignores, so that the lock covers every file that is installed."""
    environments = tuple(
        "/".join(parts[:depth]) + "/"
        for parts in (path.split("/") for path in tree)
        for depth in range(1, len(parts))
        if is_virtual_environment([parts[depth]])
    )
    return {
        path: member
        for path, member in tree.items()
        if not (path.startswith(environments) or any(map(is_ignored, path.lower().split("/"))))
    }


def check_paths(paths: Iterable[str]) -> None:
    """Refuse paths that leave their folder, or that some file system would take for one another."""
    files: set[str] = set()
    folders: set[str] = set()
    for path in paths:
        parts = unicodedata.normalize("NFC", path).casefold().split("/")
        if {"", ".", ".."}.intersection(parts) or parts[0][1:] == ":":
            raise unsafe(path, "leads out of its folder")
        if any(char < " " or char == "\\" or "\ud800" <= char <= "\udfff" for char in path):
            raise unsafe(path, "is not a plain name")
        if len(path) > 1024:
            raise unsafe(path, "is too long")
        folded = "/".join(parts)
        above = {"/".join(parts[:depth]) for depth in range(1, len(parts))}
        if folded in files or folded in folders or above & files:
            raise unsafe(path, "is there twice")
        files.add(folded)
        folders |= above


def unsafe(path: str, reason: str) -> SkillyardError:
    return bad_input(
        "source_unsafe",
        f"The source is refused: {shorten(path, 120)!r} {reason}.",
        "Ask its author for one with only plain files and folders.",
    )


def not_in_source(name: str, names: Collection[str], notes: Sequence[str] = ()) -> SkillyardError:
    name = shorten(name, 80)
    fix = f"{did_you_mean(name, names)}It has: {some_of(sorted(set(names))) or 'none'}."
    return bad_input(
        "skill_not_found", f"The source has no skill '{name}'.", " ".join([fix, *notes[:20]])
    )


def _folder_named(name: str, names: dict[str, str], notes: Sequence[str] = ()) -> str:
    if not (folders := _folders_named(name, names)):
        raise not_in_source(name, names.values(), notes)
    return folders[0]


def _folders_named(name: str, names: dict[str, str]) -> list[str]:
    """List the folders whose skill has this name, and then those that have it themselves."""
    folders = [folder for folder in names if names[folder] == usable_name(name)]
    return folders + [folder for folder in names if posixpath.basename(folder) == name]
