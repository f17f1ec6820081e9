"""Finds, on the host, what a path means to a command in the sandbox."""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.mounted import MountedFolder
from skillyard.sandbox.mounts import TMP
from skillyard.sandbox.readable import is_within

_MOST_LINKS = 40  # as in Linux


class MountedDir(SafeDir):
    """A mounted folder. Any of Skillyard's own folders inside it are refused."""

    def __init__(self, mount: MountedFolder, writer: str) -> None:
        super().__init__(mount.host, writer)
        self.mount, self._hidden = mount, mount.hidden()

    @contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        if is_within(self.root / path.lstrip("/"), self._hidden):
            raise OSError(errno.EACCES, "No mount gives Skillyard's own folders")
        with super()._parent(path, create=create) as found:
            yield found


class Reach(msgspec.Struct, frozen=True):
    """The folders that the file tools may use, by the paths that commands know them by."""

    areas: Mapping[Path, SafeDir]
    links: Mapping[Path, Path]
    """Our own links to them, which exist only while commands need them."""
    tmp: SafeDir | None
    """The folder that commands see as /tmp, if the sandbox has its own."""

    def follow(self, path: Path) -> tuple[SafeDir, str] | None:
        """Resolve an absolute path part by part, since a link holds a path as commands see it."""
        here, pending, followed = Path("/"), list(reversed(path.parts)), 0
        while pending:
            here = here.parent if (part := pending.pop()) == ".." else here / part
            found = self._area_of(here)
            on_host = found[0].root / found[1] if found else here
            with suppress(OSError):  # it is no link
                pending += reversed(Path(self.links.get(here) or os.readlink(on_host)).parts)
                here, followed = here.parent, followed + 1
            if followed > _MOST_LINKS:
                raise bad_input("path_invalid", "That path's links form a loop.", "Mend them.")
        return self._area_of(here)

    def _area_of(self, path: Path) -> tuple[SafeDir, str] | None:
        holders = [folder for folder in self.areas if is_within(path, [folder])]
        if holders:
            innermost = max(holders)
            return self.areas[innermost], "/".join(path.relative_to(innermost).parts)
        # A name in /tmp that leads to another area is a mount point, and so is not part of `tmp`.
        is_kept = any(each.parts[:3] == path.parts[:3] for each in (*self.areas, *self.links))
        if self.tmp and is_within(path, [TMP]) and not is_kept:
            return self.tmp, "/".join(path.relative_to(TMP).parts)
        return None
