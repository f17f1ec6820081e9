"""A session's writable copies of its skills, side by side, kept true to their snapshots."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from skillyard.sandbox.beneath import Beneath, free_name
from skillyard.sandbox.loans import Loans
from skillyard.storage.blobs import Blobs
from skillyard.storage.faults import needing_room


class SkillCopies(Beneath):
    def __init__(self, root: Path, writer: str, blobs: Blobs) -> None:
        super().__init__(root, writer)
        self.pinned: dict[str, str] = {}
        """The SHA-256 of each pinned file, by `skill/path`."""
        self._blobs = blobs
        self._verified: dict[str, tuple[int, ...]] = {}

    def add(self, name: str, files: Mapping[str, str]) -> None:
        self.pinned.update({f"{name}/{path}": sha256 for path, sha256 in files.items()})

    def alias(self, folder_name: str, name: str) -> None:
        """Siblings refer to a skill by its folder's name, which may not be its own."""
        if not self.stat(folder_name):
            with needing_room(self.root):
                self.link(folder_name, name)

    def restore(self) -> dict[str, str]:
        """Make every pinned file what it should be. Gives where each changed one was moved to."""
        moved = {}
        for path, sha256 in self.pinned.items():
            status = self.stat(path)
            if status and self._verified.get(path) == _stamp(status):
                continue
            content, mode = _runnable(path, self._blobs.get(sha256))
            obstacle = self._obstacle(path, status, content)
            if obstacle:
                stem, extension = os.path.splitext(obstacle)
                moved[obstacle] = free_name(f"{stem}.changed{extension}", self.stat)
                self.rename(obstacle, os.path.basename(moved[obstacle]))
            with needing_room(self.root):
                self.write(path, [content], mode)
            if status := self.stat(path):
                self._verified[path] = _stamp(status)
        return moved

    def loans(self, workspace: Beneath) -> Loans:
        return Loans(Beneath(self.root.parent), self, workspace)

    def lend_to(self, workspace: Beneath, names: list[str]) -> None:
        self.loans(workspace).lend(names, self.pinned)

    def remove(self, workspace: Beneath) -> None:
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
