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
from contextlib import ExitStack, contextmanager, suppress
from io import DEFAULT_BUFFER_SIZE
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from skillyard.core.aio import stop_if_cancelled
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.tree import is_ignored, is_virtual_environment
from skillyard.core.fs.write import PARTIAL, sync

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
DEEPEST = 256  # each folder is opened from the root, so a walk costs the square of its depth
CHUNK = 1 << 20
CACHES = frozenset({".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
T = TypeVar("T")
NotEntered = dict[str, OSError | None]
"""The folders that a walk left out. One that could not be read has its error."""


def is_generated(name: str) -> bool:
    """Whether a folder of this name holds version control, packages or a cache."""
    return is_ignored(name) or name in CACHES


class SafeDir:
    """A folder. Paths are relative to `root`, with no `..`, and failures are `OSError`s.

    A file is first written under a temporary name that includes `writer`. So what a killed writer
    left can be told from what another is still writing.
    """

    def __init__(self, root: Path, writer: str = "") -> None:
        self.root = root
        self._partial = f"{PARTIAL}{writer}-"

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
        """Write a file atomically, replacing the file or link that has its name."""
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
                        sync(descriptor)
                os.rename(partial, name, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                with suppress(OSError):
                    os.unlink(partial, dir_fd=folder)
                raise

    def create(self, path: str, chunks: Iterable[bytes], mode: int) -> os.stat_result:
        """Write a file whose name is free. Faster than `write`, but a kill may cut it short."""
        with self._parent(path, create=True) as (folder, name):
            descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
            try:
                with open(descriptor, "wb", DEFAULT_BUFFER_SIZE) as file:
                    file.writelines(chunks)
                    file.flush()
                    return os.fstat(descriptor)
            except BaseException:
                with suppress(OSError):
                    os.unlink(name, dir_fd=folder)
                raise

    def read_value(self, path: str, kind: type[T]) -> T | None:
        """Read what `write_value` wrote, or return None if it is missing or damaged."""
        with suppress(FileNotFoundError, msgspec.DecodeError), self.open(path) as file:
            return msgspec.msgpack.decode(file.read(), type=kind)
        return None

    def write_value(self, path: str, value: object, *, durable: bool = False) -> None:
        """Write a record of Skillyard's own. A failure is a `StorageFault`."""
        with writing_to(self.root):
            self.write(path, [msgspec.msgpack.encode(value)], durable=durable)

    def discard_partials(self, paths: Iterable[str]) -> None:
        """Remove those of `paths` that this writer never finished."""
        for path in paths:
            if os.path.basename(path).startswith(self._partial):
                with suppress(OSError):
                    self.unlink(path)

    def make_folder(self, path: str, mode: int = 0o777) -> None:
        with self._parent(path, create=True) as (folder, name), suppress(FileExistsError):
            os.mkdir(name, mode, dir_fd=folder)

    def remove_folder(self, path: str) -> None:
        with suppress(FileNotFoundError), self._parent(path) as (folder, name):
            os.rmdir(name, dir_fd=folder)

    def chmod(self, path: str, mode: int) -> None:
        with self._parent(path) as (folder, name):
            try:
                descriptor = os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            except PermissionError:  # so it is no link
                os.chmod(name, stat.S_IMODE(mode), dir_fd=folder)
                return
        try:
            os.fchmod(descriptor, stat.S_IMODE(mode))
        finally:
            os.close(descriptor)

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

    def in_the_way(self, path: str) -> str | None:
        """Return `path` if it exists, or else the file or link that stands for a folder above."""
        if self.stat(path):
            return path
        above = map(str, Path(path).parents[:-1])
        return next((p for p in above if (s := self.stat(p)) and not stat.S_ISDIR(s.st_mode)), None)

    def rename(self, path: str, new_name: str) -> None:
        """Give it another name in the same folder."""
        with self._parent(path) as (folder, name):
            os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=folder)

    def unlink(self, path: str) -> None:
        with suppress(FileNotFoundError), self._parent(path) as (folder, name):
            os.unlink(name, dir_fd=folder)

    def listing(self, path: str) -> dict[str, os.stat_result]:
        if path.count("/") >= DEEPEST:
            raise OSError(errno.ENAMETOOLONG, f"More than {DEEPEST} folders deep")
        found = {}
        with self._parent(f"{path}/.") as (folder, _):
            for name in sorted(os.listdir(folder)):
                with suppress(FileNotFoundError):
                    found[name] = os.stat(name, dir_fd=folder, follow_symlinks=False)
        return found

    def walk(
        self,
        start: str = "",
        *,
        skip: Callable[[str], bool] | None = is_generated,
        not_entered: NotEntered | None = None,
    ) -> Iterator[tuple[str, os.stat_result]]:
        """Yield every file, link and folder beneath `start`, shallowest first.

        Virtual environments and the folders whose names `skip` accepts are yielded but not
        entered; with `skip=None`, all are entered.
        """
        not_entered = {} if not_entered is None else not_entered
        pending = [start]
        for folder in pending:
            try:
                listing = self.listing(folder)
            except OSError as error:
                not_entered[folder] = error
                continue
            if skip and folder != start and is_virtual_environment(listing):
                not_entered[folder] = None
                continue
            for name, status in listing.items():
                yield (path := os.path.join(folder, name)), status
                if not stat.S_ISDIR(status.st_mode):
                    continue
                if skip and skip(name):
                    not_entered[path] = None
                else:
                    pending.append(path)

    def walk_files(
        self, start: str = "", not_entered: NotEntered | None = None
    ) -> Iterator[tuple[str, os.stat_result]]:
        """Yield what `walk` does by default, without the folders."""
        found = self.walk(start, not_entered=not_entered)
        return ((path, status) for path, status in found if not stat.S_ISDIR(status.st_mode))

    def chunks(self, path: str) -> Iterator[bytes]:
        with self.open(path) as file:
            yield from chunks_of(file)

    def sha256(self, path: str) -> str:
        digest = hashlib.sha256()
        for chunk in self.chunks(path):
            digest.update(chunk)
        return digest.hexdigest()

    @contextmanager
    def in_bulk(self) -> Iterator["SafeDir"]:
        """Yield a faster view, for one thread that goes through many paths, folder by folder."""
        with ExitStack() as held:
            yield _BulkDir(self, held)

    @contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        *parts, name = [part for part in path.split("/") if part] or ["."]
        if ".." in (*parts, name):
            raise OSError(errno.EINVAL, "Leads out of its folder")
        folder = os.open(self.root, FOLDER)
        try:
            for part in parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                outer, folder = folder, os.open(part, FOLDER, dir_fd=folder)
                os.close(outer)
            yield folder, name
        finally:
            os.close(folder)


class _BulkDir(SafeDir):
    """Keeps the last path's folder open, so that its neighbours need not open it again."""

    def __init__(self, whole: SafeDir, held: ExitStack) -> None:
        self.root, self._partial = whole.root, whole._partial
        self._whole, self._held = whole, held
        self._open: dict[str, int] = {}

    def stat(self, path: str) -> os.stat_result | None:
        try:  # with no context manager, which would cost more than the call
            folder, name = self._held_parent(path, create=False)
            return os.stat(name, dir_fd=folder, follow_symlinks=False)
        except OSError:
            return None

    @contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        yield self._held_parent(path, create=create)

    def _held_parent(self, path: str, *, create: bool) -> tuple[int, str]:
        folder, _, name = path.rpartition("/")
        if name == "..":
            raise OSError(errno.EINVAL, "Leads out of its folder")
        if folder not in self._open:
            self._open.clear()
            self._held.close()
            opening = self._whole._parent(f"{folder}/.", create=create)
            self._open[folder], _ = self._held.enter_context(opening)
        return self._open[folder], name or "."


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(CHUNK):
        stop_if_cancelled()
        yield chunk


def is_partial(path: str) -> bool:
    return os.path.basename(path).startswith(PARTIAL)


def free_name(path: str, taken: Callable[[str], object]) -> str:
    """Return the first of `name.ext`, `name-2.ext`, `name-3.ext`, … that is not taken."""
    stem, extension = os.path.splitext(path)
    number = 1
    while taken(path):
        number += 1
        path = f"{stem}-{number}{extension}"
    return path


def remove_tree(path: Path, *, dry_run: bool = False) -> int:
    """Remove whatever is there, at any depth and with any modes, following no link.

    No command may be using it. Returns the bytes freed, or with `dry_run` only counts them.
    """
    if dry_run:
        parent = SafeDir(Path(os.path.realpath(path.parent)))
        inside = (status for _, status in parent.walk(path.name, skip=None))
        return sum(map(_bytes_freed, filter(None, [parent.stat(path.name), *inside])))
    try:
        here = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return 0

    def enter(name: str) -> os.stat_result:
        """Move our one descriptor there: a tree can be deeper than the limit on open files."""
        nonlocal here
        left, here = here, os.open(name, FOLDER, dir_fd=here)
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
                    size += _bytes_freed(status)
    finally:
        os.close(here)
    return size


def _bytes_freed(status: os.stat_result) -> int:
    """Count a file's size, unless another hard link keeps it on the disk."""
    return status.st_size if status.st_nlink == 1 and not stat.S_ISDIR(status.st_mode) else 0
