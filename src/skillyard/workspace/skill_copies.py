"""A session's copies of its skills, and the links to them in its workspace."""

import os
import posixpath
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from skillyard.core.code import LOADABLE, is_script
from skillyard.core.fs.faults import needing_room
from skillyard.core.fs.safe_dir import SafeDir, chunks_of, free_name, remove_tree
from skillyard.core.fs.tree import is_virtual_environment, with_parents
from skillyard.skills.agent_plugin import DATA_VARIABLES, ROOT_VARIABLES, laid_out, session_folders
from skillyard.storage.blobs import Blobs

_CHANGED = re.compile(r"\.changed(-\d+)?(?=(\.[^./]*)?$)")
# Python and Node read these without being told to.
_AUTO_LOADED = frozenset({"__pycache__", "node_modules", "package.json"})
# Code in a new folder of such a name is what a script made, and stays with the rest of its output.
_OUTPUT_FOLDERS = frozenset({"out", "output", "outputs", "results", "artifacts", "build", "dist"})
_NEVER_LINKED = re.compile(r"skill\.md|(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)
_LINKS = "loans"  # the record's name in the session's folder


class SkillCopies(SafeDir):
    """Writable copies, side by side, whose code is kept identical to the pinned snapshots.

    A skill that carries its plugin's files is laid out as that plugin, in `NAME+plugin`. Links
    still put every skill beside every other.
    """

    def __init__(self, root: Path, writer: str, blobs: Blobs) -> None:
        super().__init__(root, writer)
        self.pinned: dict[str, str] = {}
        """The SHA-256 of each pinned file, by its path here."""
        self._blobs = blobs
        self._aliases: dict[str, str] = {}
        self._folders: dict[str, str] = {}
        self._pinned_folders: set[str] = set()
        self._verified: dict[str, tuple[int, ...]] = {}

    def add(self, name: str, files: Mapping[str, str]) -> None:
        """Note a skill's files, by their hashes. `restore` writes them."""
        top, self._folders[name] = session_folders(name, files)
        self.pinned.update({f"{top}/{at}": files[path] for at, path in laid_out(files).items()})
        for folder in {path.rpartition("/")[0] for path in self.pinned}:
            self._pinned_folders.update(with_parents(folder))
        self._aliases[name] = name

    def folder(self, name: str) -> str:
        """Return the path here of the folder that has a skill's SKILL.md."""
        return self._folders.get(name, name)

    def variables(self, name: str) -> dict[str, Path]:
        """Return the variables that name a skill's folders. A plugin keeps its data in $HOME."""
        folder = self.folder(name)
        return (
            dict.fromkeys(("SKILL_DIR", "CLAUDE_SKILL_DIR"), self.root / folder)
            | dict.fromkeys(ROOT_VARIABLES, self.root / folder.partition("/")[0])
            | dict.fromkeys(DATA_VARIABLES, self.root.with_name("home"))
        )

    def forget(self, name: str) -> None:
        for top in (name, f"{name}+plugin"):
            with suppress(OSError):
                remove_tree(self.root / top)

    def holds_skills(self, folder: str) -> bool:
        """Whether skills lie side by side in a folder, so that a link in it may be an alias."""
        return folder in ("", *map(posixpath.dirname, self._folders.values()))

    def alias(self, folder_name: str, name: str) -> None:
        """Let other skills reach this one by its folder's name, which may differ from its own."""
        self._aliases.setdefault(folder_name, name)

    def restore(self) -> dict[str, str]:
        """Put the pinned files back and move other code aside. Returns where each file went."""
        moved, links = self._put_back(), self._links()
        with needing_room(self.root):
            for path in [path for path in self._added_code() if path not in links]:
                skill, _, inner = path.partition("/")
                moved[path] = self._move(path, f"{skill}+added/{inner}".rstrip("/"))
            for alias, target in links.items():
                if self.link_target(alias) != target:
                    if self.stat(alias):
                        moved[alias] = self._move(alias, f"{alias.replace('/', '+')}+added")
                    self.link(alias, target)
        return moved

    def _links(self) -> dict[str, str]:
        """Return the target of each link by which `../NAME` leads from one skill to another."""
        taken = {*self.pinned, *self._pinned_folders}
        return {
            path: posixpath.relpath(f"/{self.folder(name)}", f"/{beside}")
            for beside in {"", *map(posixpath.dirname, self._folders.values())}
            for alias, name in self._aliases.items()
            if (path := posixpath.join(beside, alias)) not in taken
        }

    def _put_back(self) -> dict[str, str]:
        """Write each pinned file that is missing or changed. Return where each changed one went."""
        moved = {}

        def set_aside(path: str) -> None:
            stem, extension = os.path.splitext(path)
            moved[path] = self._move(path, f"{stem}.changed{extension}")

        for folder in sorted(self._pinned_folders):
            if (status := self._make_usable(folder)) and not stat.S_ISDIR(status.st_mode):
                set_aside(folder)
        with self.in_bulk() as copies, needing_room(self.root):
            for path, sha256 in self.pinned.items():
                status = copies.stat(path)
                if status and self._verified.get(path) == _stamp(status):
                    continue
                content, mode = _runnable(path, self._blobs.get(sha256))
                if not status:
                    self._verified[path] = _stamp(copies.create(path, [content], mode))
                    continue
                if not self._has_content(path, content):
                    set_aside(path)
                copies.write(path, [content], mode)
                if status := copies.stat(path):
                    self._verified[path] = _stamp(status)
        return moved

    def _added_code(self) -> Iterator[str]:
        """Find what commands left in the skills' folders that pinned code could load or run."""
        folders = self._pinned_folders
        modules = {os.path.splitext(path)[0] for path in self.pinned if path.endswith(LOADABLE)}
        yield from filter(self.stat, _AUTO_LOADED - folders)
        pending = [folder for folder in folders if "/" not in folder]
        for folder in pending:
            self._make_usable(folder)
            listing = self.listing(folder)
            if folder not in folders and is_virtual_environment(listing):
                yield folder
                continue
            for name, status in listing.items():
                path = f"{folder}/{name}"
                if path in self.pinned or _CHANGED.sub("", path) in self.pinned:
                    continue
                if path in folders:
                    pending.append(path)
                elif name in _AUTO_LOADED:
                    yield path
                elif not stat.S_ISDIR(status.st_mode):
                    is_program = "." not in name and status.st_mode & stat.S_IXUSR  # or a link
                    if is_program or name.endswith(LOADABLE) or path in modules:
                        yield path
                elif name not in _OUTPUT_FOLDERS or path in modules:
                    pending.append(path)

    def _make_usable(self, folder: str) -> os.stat_result | None:
        """Give back any right to a folder that a command took away, and return its status."""
        status = self.stat(folder)
        if status and stat.S_ISDIR(status.st_mode) and ~status.st_mode & stat.S_IRWXU:
            with self._parent(folder) as (parent, name):
                os.chmod(name, status.st_mode | stat.S_IRWXU, dir_fd=parent)
        return status

    def _move(self, path: str, wanted: str) -> str:
        """Move a file or a folder, replacing nothing. Returns its new path."""
        for folder in with_parents(wanted)[:-1]:
            if (status := self.stat(folder)) and not stat.S_ISDIR(status.st_mode):
                self._move(folder, folder)
        new = free_name(wanted, self.stat)
        with self._parent(path) as (source, name), self._parent(new, create=True) as (target, to):
            os.rename(name, to, src_dir_fd=source, dst_dir_fd=target)
        return new

    def _has_content(self, path: str, content: bytes) -> bool:
        """Whether a file is as pinned, or is the start of that, as a killed run may have left."""
        with suppress(OSError), self.open(path) as file:
            found = file.read(len(content) + 1)
            return found == content if path in self._verified else content.startswith(found)
        return False


class LinkedFile(msgspec.Struct, frozen=True, array_like=True):
    skill: str
    stamp: tuple[int, int, int] | None = None
    """None while it is being made, when no command can have touched it."""


class LinkedSkillFiles:
    """Makes a skill's files appear in a private workspace too, so that relative paths find them.

    Code appears as a link, so that it runs as pinned. Any other file is a copy, which can be moved,
    packed and edited. Once touched, a file belongs to the workspace. The record of them is in the
    session's folder, where no command reaches, and outlives a crash.
    """

    def __init__(self, session: Path, workspace: SafeDir) -> None:
        self._session, self._workspace = SafeDir(session), workspace

    def link(self, copies: SkillCopies, names: list[str]) -> None:
        """Link each file of these skills, unless its name is taken. The last skill wins a tie.

        Folders stay real, so that what a command writes into one lands in the workspace.
        """
        wanted = {
            path.removeprefix(f"{copies.folder(name)}/"): name
            for name in names
            for path in copies.pinned
            if path.startswith(f"{copies.folder(name)}/")
        }
        recorded, links = self._read(), self.untouched()
        for path in [path for path in links if recorded[path].stamp is None]:
            self._workspace.unlink(path)  # a killed run may have written only part of it
            del links[path]
        with self._workspace.in_bulk() as workspace, copies.in_bulk() as sources:
            # One failed look at a top folder shows that all the names in it are free.
            tops = set(filter(workspace.stat, {path.partition("/")[0] for path in wanted}))
            unsure = (p for p in wanted if p not in links and p.partition("/")[0] in tops)
            taken = set(filter(workspace.stat, unsure))
            due = {
                path: LinkedFile(name)
                for path, name in wanted.items()
                if not _NEVER_LINKED.fullmatch(path)
                and (links[path].skill != name if path in links else path not in taken)
            }
            if due:
                self._session.write_value(_LINKS, links | due, durable=True)
            with needing_room(workspace.root):
                for path, link in due.items():
                    with suppress(FileExistsError, NotADirectoryError):
                        if path in links:  # another skill's
                            workspace.unlink(path)
                        _place(workspace, path, sources, f"{copies.folder(link.skill)}/{path}")
                        links[path] = LinkedFile(link.skill, _link_stamp(workspace, path))
        if due or links != recorded:
            self._session.write_value(_LINKS, links, durable=True)

    def untouched(self) -> dict[str, LinkedFile]:
        """Return the linked files that are still as `link` left them, by path."""
        with self._workspace.in_bulk() as workspace:
            return {
                path: LinkedFile(link.skill, stamp)
                for path, link in self._read().items()
                if (stamp := _link_stamp(workspace, path)) and link.stamp in (None, stamp)
            }

    def unlink(self) -> None:
        """Remove the files that nothing has touched."""
        with self._workspace.in_bulk() as workspace:
            for path in self.untouched():
                workspace.unlink(path)
        self._session.unlink(_LINKS)

    def _read(self) -> dict[str, LinkedFile]:
        return self._session.read_value(_LINKS, dict[str, LinkedFile]) or {}


def _place(workspace: SafeDir, path: str, copies: SafeDir, source: str) -> None:
    """Put a skill's file in the workspace: a script as a link, and any other as a copy."""
    with copies.open(source) as file:
        if is_script(path, os.pread(file.fileno(), 4, 0)):
            workspace.link(path, str(copies.root / source))
        else:
            workspace.create(path, chunks_of(file), os.fstat(file.fileno()).st_mode & 0o777)


def _link_stamp(workspace: SafeDir, path: str) -> tuple[int, int, int] | None:
    """Stamp a linked file without its change time, so that `chmod -R` does not touch it."""
    status = workspace.stat(path)
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status else None


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """No command can set the change time, so an equal stamp means an untouched file."""
    return status.st_ino, status.st_size, status.st_ctime_ns


def _runnable(path: str, content: bytes) -> tuple[bytes, int]:
    """Return a file's contents and mode, mending a script's lost execute bit and its CRLFs."""
    script = content.removeprefix(b"\xef\xbb\xbf")
    if script.startswith(b"#!") or path.endswith((".sh", ".bash")):
        # After a zero byte comes a payload, as in a zip application.
        return (script if b"\0" in script else script.replace(b"\r\n", b"\n")), 0o777
    return content, 0o777 if content.startswith(b"\x7fELF") else 0o666
