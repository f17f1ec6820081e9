"""Lends a private workspace the files of its skills, so that relative paths find them.

Code is lent as a link, so that it runs as pinned. All else is a copy, which can be moved, packed
and edited as any file can. A loan is ours while it is untouched, and the workspace's from then on.
"""

import os
import re
from collections.abc import Collection
from contextlib import suppress

import msgspec

from skillyard.core.code import is_script
from skillyard.core.fs.faults import needing_room
from skillyard.core.fs.safe_dir import SafeDir

_NEVER_LENT = re.compile(r"skill\.md|(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)
_RECORD = "loans"


class LinkedFile(msgspec.Struct, frozen=True, array_like=True):
    skill: str
    stamp: tuple[int, int, int] | None = None
    """None while it is being made, when no command can have touched it."""


class LinkedSkillFiles:
    """The record is in `own`, where no command reaches, and outlives a crash."""

    def __init__(self, own: SafeDir, copies: SafeDir, workspace: SafeDir) -> None:
        self._own, self._copies, self._workspace = own, copies, workspace

    def lend(self, names: list[str], pinned: Collection[str]) -> None:
        """Each file of these skills, where its name is free. The last skill wins a tie.

        Folders stay real, so that what a command writes into one lands in the workspace.
        """
        wanted = {
            path.removeprefix(f"{name}/"): name
            for name in names
            for path in pinned
            if path.startswith(f"{name}/")
        }
        recorded, loans = self._read(), self.untouched()
        due = {
            path: LinkedFile(name)
            for path, name in wanted.items()
            if not _NEVER_LENT.fullmatch(path)
            and (loans[path].skill != name if path in loans else not self._workspace.stat(path))
        }
        if due:
            self._write(loans | due)
        for path, loan in due.items():
            with suppress(FileExistsError, NotADirectoryError), needing_room(self._workspace.root):
                self._place(path, f"{loan.skill}/{path}")
                loans[path] = LinkedFile(loan.skill, self._stamp(path))
        if due or loans != recorded:
            self._write(loans)

    def untouched(self) -> dict[str, LinkedFile]:
        return {
            path: LinkedFile(loan.skill, stamp)
            for path, loan in self._read().items()
            if (stamp := self._stamp(path)) and loan.stamp in (None, stamp)
        }

    def take_back(self) -> None:
        for path in self.untouched():
            self._workspace.unlink(path)
        self._own.unlink(_RECORD)

    def _place(self, path: str, source: str) -> None:
        with self._copies.open(source) as file:
            if is_script(path, os.pread(file.fileno(), 4, 0)):
                self._workspace.unlink(path)
                self._workspace.link(path, str(self._copies.root / source))
            else:
                self._workspace.write(path, file, os.fstat(file.fileno()).st_mode & 0o777)

    def _stamp(self, path: str) -> tuple[int, int, int] | None:
        """Without the change time: `chmod -R` makes no file the run's work."""
        status = self._workspace.stat(path)
        return (status.st_ino, status.st_size, status.st_mtime_ns) if status else None

    def _read(self) -> dict[str, LinkedFile]:
        with suppress(FileNotFoundError, msgspec.DecodeError), self._own.open(_RECORD) as file:
            return msgspec.msgpack.decode(file.read(), type=dict[str, LinkedFile])
        return {}

    def _write(self, loans: dict[str, LinkedFile]) -> None:
        with needing_room(self._own.root):
            self._own.write(_RECORD, [msgspec.msgpack.encode(loans)], durable=True)
