"""File operations that stay beneath a folder which commands can write to.

A command may swap any part of a path for a link, at any moment. So each part is opened from the
one before it, never following a link: a swap makes the operation fail, and cannot redirect it.
"""

import errno
import hashlib
import os
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from skillyard.core.fs.tree import is_ignored, is_virtual_environment
from skillyard.storage.blobs import chunks_of

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_DEEPEST = 256  # each folder is opened from the root, so a walk costs the square of its depth
_PARTIAL = ".skillyard-partial-"
CACHES = frozenset({".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache"})


class SafeDir:
    """Paths are relative to `root`, with no `..`. Failures are `OSError`s.

    A file is written under another name first. That holds `writer`, so that what one left when it
    was killed can be told from what another is still writing.
    """

    def __init__(self, root: Path, writer: str = "") -> None:
        self.root = root
        self._partial = f"{_PARTIAL}{writer}-"

    def open(self, path: str, *, writable: bool = False) -> IO[bytes]:
        # Without blocking, or a named pipe would hold us here for ever.
        flags = (os.O_RDWR if writable else os.O_RDONLY) | os.O_NOFOLLOW | os.O_NONBLOCK
        with self._parent(path) as (folder, name):
            descriptor = os.open(name, flags, dir_fd=folder)
        if not stat.S_ISREG(mode := os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(
                errno.EINVAL, "Is a folder" if stat.S_ISDIR(mode) else "Not a regular file"
            )
        return open(descriptor, "r+b" if writable else "rb")

    def write(
        self,
        path: str,
        chunks: Iterable[bytes],
        mode: int = 0o666,
        *,
        durable: bool = False,
        mtime_ns: int | None = None,
    ) -> None:
        """Replace whatever has the name, a link too, and only once all is written."""
        partial = self._partial + secrets.token_hex(8)
        with self._parent(path, create=True) as (folder, name):
            descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
            try:
                with open(descriptor, "wb") as file:
                    file.writelines(chunks)
                    file.flush()
                    if mtime_ns is not None:
                        os.utime(descriptor, ns=(mtime_ns, mtime_ns))
                    if durable:
                        os.fsync(descriptor)
                os.rename(partial, name, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                with suppress(OSError):
                    os.unlink(partial, dir_fd=folder)
                raise

    def discard_partials(self, paths: Iterable[str]) -> None:
        """Remove those of `paths` that this writer never finished."""
        for path in paths:
            if os.path.basename(path).startswith(self._partial):
                with suppress(OSError):
                    self.unlink(path)

    def make_folder(self, path: str, mode: int = 0o777) -> None:
        with self._parent(path, create=True) as (folder, name), suppress(FileExistsError):
            os.mkdir(name, mode, dir_fd=folder)

    def link(self, path: str, target: str) -> None:
        with self._parent(path, create=True) as (folder, name):
            os.symlink(target, name, dir_fd=folder)

    def link_target(self, path: str) -> str | None:
        with suppress(OSError), self._parent(path) as (folder, name):
            return os.readlink(name, dir_fd=folder)
        return None

    def stat(self, path: str) -> os.stat_result | None:
        with suppress(OSError), self._parent(path) as (folder, name):
            return os.stat(name, dir_fd=folder, follow_symlinks=False)
        return None

    def rename(self, path: str, new_name: str) -> None:
        """Within its folder."""
        with self._parent(path) as (folder, name):
            os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=folder)

    def unlink(self, path: str) -> None:
        with suppress(FileNotFoundError), self._parent(path) as (folder, name):
            os.unlink(name, dir_fd=folder)

    def listing(self, path: str) -> dict[str, os.stat_result]:
        if path.count("/") >= _DEEPEST:
            raise OSError(errno.ENAMETOOLONG, f"More than {_DEEPEST} folders deep")
        found = {}
        with self._parent(f"{path}/.") as (folder, _):
            for name in sorted(os.listdir(folder)):
                with suppress(FileNotFoundError):
                    found[name] = os.stat(name, dir_fd=folder, follow_symlinks=False)
        return found

    def walk(
        self, unreadable: list[str], start: str = "", *, with_skipped: bool = False
    ) -> Iterator[tuple[str, os.stat_result]]:
        """All but folders, shallowest first, less version control, packages and caches.

        `with_skipped` adds the folders that it does not enter.
        """
        pending, skipped = [start], []
        for path in pending:
            try:
                listing = self.listing(path)
            except OSError:
                unreadable.append(path or ".")
                skipped += [path] if path else []
                continue
            if path != start and is_virtual_environment(listing):
                skipped.append(path)
                continue
            for name, status in listing.items():
                if not stat.S_ISDIR(status.st_mode):
                    yield os.path.join(path, name), status
                else:
                    is_skipped = is_ignored(name) or name in CACHES
                    (skipped if is_skipped else pending).append(os.path.join(path, name))
        if with_skipped:
            yield from ((path, found) for path in skipped if (found := self.stat(path)))

    def chunks(self, path: str) -> Iterator[bytes]:
        with self.open(path) as file:
            yield from chunks_of(file)

    def sha256(self, path: str) -> str:
        digest = hashlib.sha256()
        for chunk in self.chunks(path):
            digest.update(chunk)
        return digest.hexdigest()

    @contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        *parts, name = [part for part in path.split("/") if part] or ["."]
        if ".." in (*parts, name):
            raise OSError(errno.EINVAL, "Leads out of its folder")
        folder = os.open(self.root, _FOLDER)
        try:
            for part in parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                outer, folder = folder, os.open(part, _FOLDER, dir_fd=folder)
                os.close(outer)
            yield folder, name
        finally:
            os.close(folder)


def is_partial(path: str) -> bool:
    return os.path.basename(path).startswith(_PARTIAL)


def free_name(path: str, taken: Callable[[str], object]) -> str:
    """`path` if it is free, else the first of `name-2.ext`, `name-3.ext`, … that is."""
    stem, extension = os.path.splitext(path)
    number = 1
    while taken(path):
        number += 1
        path = f"{stem}-{number}{extension}"
    return path


def remove_tree(path: Path) -> int:
    """Remove whatever is there, at any depth and with any modes, following no link.

    No command may be using it. Gives its size.
    """
    try:
        here = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return 0

    def enter(name: str) -> os.stat_result:
        """One descriptor serves for all, since a tree can be deeper than we may open."""
        nonlocal here
        left, here = here, os.open(name, _FOLDER, dir_fd=here)
        os.close(left)
        return os.fstat(here)

    size, levels = 0, [(os.fstat(here), [path.name])]
    try:
        while levels[0][1]:
            with suppress(FileNotFoundError):  # another process is removing it too
                if not (names := levels[-1][1]):
                    levels.pop()
                    name = levels[-1][1].pop()
                    if not os.path.samestat(enter(".."), levels[-1][0]):
                        raise OSError(errno.EBUSY, "A folder was moved meanwhile")
                    os.rmdir(name, dir_fd=here)
                elif stat.S_ISDIR((status := os.lstat(name := names.pop(), dir_fd=here)).st_mode):
                    os.chmod(name, 0o700, dir_fd=here)
                    levels.append((enter(name), os.listdir(here)))
                    names.append(name)
                else:
                    os.unlink(name, dir_fd=here)
                    size += status.st_size
    finally:
        os.close(here)
    return size
