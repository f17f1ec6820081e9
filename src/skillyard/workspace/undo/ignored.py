"""Rescues the files that git ignores and a run deletes. No record holds those.

Each is hard-linked before the run writes, which costs no space. If the original is gone when
the record closes, the file is set aside, and an undo puts it back.
"""

import errno
import os
import shutil
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from skillyard.core.fs.safe_dir import SafeDir, remove_tree
from skillyard.core.fs.tree import with_parents
from skillyard.core.fs.write import private_folder
from skillyard.core.limits import MIB
from skillyard.workspace.guard import Guard, is_under
from skillyard.workspace.set_aside import aside_folder, make_room

MOST_FILES = 2_000
_MOST_COPIED = 64 * MIB
# gzip, bzip2 and xz refuse a file that has a second name, so their usual input is copied.
_COPIED = (".gz", ".tgz", ".bz2", ".xz", ".tar", ".log")
_REBUILDABLE = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")  # a folder that has one of these


class _UsersFolder(SafeDir):
    room = _MOST_COPIED

    def keep(self, path: str, status: os.stat_result, kept: SafeDir) -> None:
        """Link or copy a file into `kept`. Raises `OSError` if it can be neither."""
        _make_parents(self, kept, path)
        fits = status.st_size <= self.room
        if not (fits and path.endswith(_COPIED)):
            with suppress(OSError), self._parent(path) as (folder, name):
                return os.link(name, kept.root / path, src_dir_fd=folder, follow_symlinks=False)
        if not fits:
            raise OSError(errno.EFBIG, "Too large to copy")
        self.room -= status.st_size
        return _copy(self, kept, path, status)


def rescued_folder(run_id: str) -> Path:
    return aside_folder(f"{run_id}-ignored")


def keep(guard: Guard, ignored: Iterable[bytes], kept: Path) -> set[bytes]:
    """Keep the files at or under these absolute paths. Returns the paths not kept in full."""
    remove_tree(kept)
    kept.mkdir(0o700)
    files, inside = _UsersFolder(guard.root), os.fsencode(f"{guard.root}/")
    tops = sorted((top.count(b"/"), top) for top in ignored if top.startswith(inside))
    # They take turns, so that one large folder does not crowd the others out.
    turns = deque((top, _files_at(files, top.removeprefix(inside), guard)) for _, top in tops)
    left, incomplete = MOST_FILES, set[bytes]()
    while turns and left:
        top, walk = turns.popleft()
        if found := next(walk, None):
            turns.append((top, walk))
            left -= 1
            try:
                files.keep(*found, SafeDir(kept))
            except OSError:
                incomplete.add(top)
    return incomplete | {top for top, _ in turns}


def rescue(root: Path, kept: Path, run_id: str) -> None:
    """Set aside those of the `kept` files that are gone from `root`, and drop the others.

    Of a file that a resumed run deletes for the second time, the first version stays.
    """
    aside = SafeDir(rescued_folder(run_id))
    for path, _ in _files_in(kept):
        if not (os.path.lexists(root / path) or aside.in_the_way(path)):
            private_folder(aside.root.parent)
            aside.root.mkdir(exist_ok=True)
            _make_parents(SafeDir(kept), aside, path)
            shutil.move(kept / path, make_room(aside.root, path))
    remove_tree(kept)


def rescued(run_id: str) -> list[str]:
    return [path for path, _ in _files_in(rescued_folder(run_id))]


def put_back(root: Path, run_id: str) -> list[str]:
    """Return a run's rescued files to the places that are still free, and name them."""
    aside, files, done = SafeDir(rescued_folder(run_id)), SafeDir(root, "undo"), []
    for path, status in _files_in(aside.root):
        if not files.in_the_way(path):
            _make_parents(aside, files, path)
            _copy(aside, files, path, status, durable=True)
            aside.unlink(path)
            done.append(path)
    return done


def _files_at(files: SafeDir, top: bytes, guard: Guard) -> Iterator[tuple[str, os.stat_result]]:
    """Yield a file, or a folder's files with the shallowest first, but none that is guarded."""
    if not (status := files.stat(start := os.fsdecode(top))):
        return
    is_folder, guarded = stat.S_ISDIR(status.st_mode), (*guard.hidden, *guard.read_only)
    if is_folder and any(files.stat(f"{start}/{name}") for name in _REBUILDABLE):
        return
    for path, each in files.walk(start) if is_folder else [(start, status)]:
        if stat.S_ISREG(each.st_mode) and not is_under(path, guarded):
            yield path, each


def _files_in(folder: Path) -> list[tuple[str, os.stat_result]]:
    return [each for each in SafeDir(folder).walk(skip=None) if stat.S_ISREG(each[1].st_mode)]


def _make_parents(source: SafeDir, target: SafeDir, path: str) -> None:
    """Make a file's missing folders, with no more readers than they have in `source`."""
    if (parent := os.path.dirname(path)) and not target.stat(parent):
        for folder in with_parents(parent):
            if status := source.stat(folder):
                target.make_folder(folder, stat.S_IMODE(status.st_mode) | 0o700)


def _copy(
    source: SafeDir, target: SafeDir, path: str, status: os.stat_result, *, durable: bool = False
) -> None:
    chunks = source.chunks(path)
    target.write(path, chunks, 0o600, durable=durable, mtime_ns=status.st_mtime_ns)
    target.chmod(path, status.st_mode)
