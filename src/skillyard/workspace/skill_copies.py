"""A session's writable copies of its skills, side by side, kept true to their snapshots."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from skillyard.core.code import LOADABLE
from skillyard.core.fs.faults import needing_room
from skillyard.core.fs.safe_dir import SafeDir, free_name
from skillyard.core.fs.tree import is_virtual_environment
from skillyard.storage.blobs import Blobs
from skillyard.workspace.skill_links import LinkedSkillFiles

_CHANGED = re.compile(r"\.changed(-\d+)?(?=(\.[^./]*)?$)")
# Python and Node take these into account unasked.
_LOADED_UNASKED = frozenset({"__pycache__", "node_modules", "package.json"})
# Code in a new folder of such a name is what a script made, and stays with the rest of its output.
_OUTPUT_FOLDERS = frozenset({"out", "output", "outputs", "results", "artifacts", "build", "dist"})


class SkillCopies(SafeDir):
    def __init__(self, root: Path, writer: str, blobs: Blobs) -> None:
        super().__init__(root, writer)
        self.pinned: dict[str, str] = {}
        """The SHA-256 of each pinned file, by `skill/path`."""
        self._blobs = blobs
        self._aliases: dict[str, str] = {}
        self._verified: dict[str, tuple[int, ...]] = {}

    def add(self, name: str, files: Mapping[str, str]) -> None:
        self.pinned.update({f"{name}/{path}": sha256 for path, sha256 in files.items()})
        self._aliases[name] = name

    def alias(self, folder_name: str, name: str) -> None:
        """Siblings refer to a skill by its folder's name, which may not be its own."""
        self._aliases.setdefault(folder_name, name)

    def restore(self) -> dict[str, str]:
        """Make the copies hold no code but the pinned. Gives where each other file was moved to."""
        moved = self._put_back()
        with needing_room(self.root):
            for path in list(self._added_code()):
                skill, _, inner = path.partition("/")
                moved[path] = self._move(path, f"{skill}+added/{inner}".rstrip("/"))
            for alias, name in self._aliases.items():
                if alias != name and self.link_target(alias) != name:
                    if self.stat(alias):
                        moved[alias] = self._move(alias, f"{alias}+added")
                    self.link(alias, name)
        return moved

    def _put_back(self) -> dict[str, str]:
        moved = {}
        for path, sha256 in self.pinned.items():
            status = self.stat(path)
            if status and self._verified.get(path) == _stamp(status):
                continue
            content, mode = _runnable(path, self._blobs.get(sha256))
            obstacle = self._obstacle(path, status, content)
            if obstacle:
                stem, extension = os.path.splitext(obstacle)
                moved[obstacle] = self._move(obstacle, f"{stem}.changed{extension}")
            with needing_room(self.root):
                self.write(path, [content], mode)
            if status := self.stat(path):
                self._verified[path] = _stamp(status)
        return moved

    def _added_code(self) -> Iterator[str]:
        """What commands left in the skills' folders that pinned code could load or run."""
        folders = {path[:end] for path in self.pinned for end in _slashes(path)}
        modules = {os.path.splitext(path)[0] for path in self.pinned if path.endswith(LOADABLE)}
        yield from filter(self.stat, _LOADED_UNASKED - folders)
        pending = [folder for folder in folders if "/" not in folder]
        for folder in pending:
            listing = self._open_up(folder)
            if folder not in folders and is_virtual_environment(listing):
                yield folder
                continue
            for name, status in listing.items():
                path = f"{folder}/{name}"
                if path in self.pinned or _CHANGED.sub("", path) in self.pinned:
                    continue
                if path in folders:
                    pending.append(path)
                elif name in _LOADED_UNASKED:
                    yield path
                elif not stat.S_ISDIR(status.st_mode):
                    is_program = "." not in name and status.st_mode & stat.S_IXUSR  # or a link
                    if is_program or name.endswith(LOADABLE) or path in modules:
                        yield path
                elif name not in _OUTPUT_FOLDERS or path in modules:
                    pending.append(path)

    def _open_up(self, folder: str) -> dict[str, os.stat_result]:
        """List a folder, even if a command took away the right to list or change it."""
        status = self.stat(folder)
        if status and stat.S_ISDIR(status.st_mode) and ~status.st_mode & stat.S_IRWXU:
            with self._parent(folder) as (parent, name):
                os.chmod(name, status.st_mode | stat.S_IRWXU, dir_fd=parent)
        return self.listing(folder)

    def _move(self, path: str, wanted: str) -> str:
        """Move a file or a folder, replacing nothing. Gives its new path."""
        for end in _slashes(wanted):
            if (status := self.stat(wanted[:end])) and not stat.S_ISDIR(status.st_mode):
                self._move(wanted[:end], wanted[:end])
        new = free_name(wanted, self.stat)
        with self._parent(path) as (source, name), self._parent(new, create=True) as (target, to):
            os.rename(name, to, src_dir_fd=source, dst_dir_fd=target)
        return new

    def loans(self, workspace: SafeDir) -> LinkedSkillFiles:
        return LinkedSkillFiles(SafeDir(self.root.parent), self, workspace)

    def lend_to(self, workspace: SafeDir, names: list[str]) -> None:
        self.loans(workspace).lend(names, self.pinned)

    def remove(self, workspace: SafeDir) -> None:
        """Take away the pinned files and what was lent of them, leaving what commands made."""
        self.loans(workspace).take_back()
        for path in self.pinned:
            self.unlink(path)

    def _obstacle(self, path: str, status: os.stat_result | None, content: bytes) -> str | None:
        """What is in the way of a pinned file: other contents, or a non-folder above it."""
        if status is None:
            above = (str(parent) for parent in Path(path).parents[:-1])
            return next(
                (p for p in above if (s := self.stat(p)) and not stat.S_ISDIR(s.st_mode)), None
            )
        with suppress(OSError), self.open(path) as file:
            if file.read(len(content) + 1) == content:
                return None
        return path


def _slashes(path: str) -> list[int]:
    return [index for index, char in enumerate(path) if char == "/"]


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """No command can set the change time, so an equal stamp means an untouched file."""
    return status.st_ino, status.st_size, status.st_ctime_ns


def _runnable(path: str, content: bytes) -> tuple[bytes, int]:
    """Scripts lose their execute bit in archives, and gain carriage returns on Windows."""
    script = content.removeprefix(b"\xef\xbb\xbf")
    if script.startswith(b"#!") or path.endswith((".sh", ".bash")):
        # After a zero byte comes a payload, as in a zip application.
        return (script if b"\0" in script else script.replace(b"\r\n", b"\n")), 0o777
    return content, 0o777 if content.startswith(b"\x7fELF") else 0o666
