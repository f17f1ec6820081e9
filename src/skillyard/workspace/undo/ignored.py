"""Rescues the files that git ignores and a run deletes. No record holds those.

Each is hard-linked before the run writes, which costs no space. If the original is gone when
the record closes, the file is set aside, and an undo puts it back.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path

from skillyard.core.fs.safe_dir import SafeDir, remove_tree
from skillyard.core.limits import MIB
from skillyard.workspace.guard import Guard, is_under
from skillyard.workspace.set_aside import aside_folder, make_room

MOST_FILES = 2_000
_MOST_COPIED = 64 * MIB  # where no hard link can be made
_REBUILDABLE = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")  # a folder that has one of these


class _UsersFolder(SafeDir):
    def hard_link(self, path: str, place: Path) -> None:
        with self._parent(path) as (folder, name):
            os.link(name, place, src_dir_fd=folder, follow_symlinks=False)


def rescued_folder(run_id: str) -> Path:
    return aside_folder(f"{run_id}-ignored")


def keep(guard: Guard, ignored: Iterable[bytes], kept: Path) -> None:
    """Link or copy into `kept` the files at or under these absolute paths."""
    remove_tree(kept)
    files, room = _UsersFolder(guard.root), _MOST_COPIED
    paths = (Path(os.fsdecode(each)) for each in sorted(ignored))
    tops = (str(path.relative_to(guard.root)) for path in paths if guard.root in path.parents)
    # They take turns, so that one large folder does not crowd the others out.
    turns = chain.from_iterable(zip_longest(*(_files_at(files, top, guard) for top in tops)))
    for path, status in islice(filter(None, turns), MOST_FILES):
        with suppress(OSError):
            (place := kept / path).parent.mkdir(parents=True, exist_ok=True)
            try:
                files.hard_link(path, place)
            except OSError:
                if status.st_size <= room:
                    room -= status.st_size
                    _copy(files, SafeDir(kept), path, status)


def rescue(root: Path, kept: Path, run_id: str) -> None:
    """Set aside those of the `kept` files that are gone from `root`, and drop the others."""
    for path, _ in _files_in(kept):
        if not os.path.lexists(root / path):
            shutil.move(kept / path, make_room(rescued_folder(run_id), path))
    remove_tree(kept)


def rescued(run_id: str) -> list[str]:
    return [path for path, _ in _files_in(rescued_folder(run_id))]


def put_back(root: Path, run_id: str) -> list[str]:
    """Return a run's rescued files to the places that are still free, and name them."""
    aside, files, done = SafeDir(rescued_folder(run_id)), SafeDir(root, "undo"), []
    for path, status in _files_in(aside.root):
        if not files.in_the_way(path):
            _copy(aside, files, path, status, durable=True)
            aside.unlink(path)
            done.append(path)
    return done


def _files_at(files: SafeDir, top: str, guard: Guard) -> Iterator[tuple[str, os.stat_result]]:
    """Yield a file, or a folder's files with the shallowest first, but none that is guarded."""
    status, guarded = files.stat(top), (*guard.hidden, *guard.read_only)
    if status and not any(files.stat(f"{top}/{name}") for name in _REBUILDABLE):
        for path, each in chain([(top, status)], files.walk(top)):
            if stat.S_ISREG(each.st_mode) and not is_under(path, guarded):
                yield path, each


def _files_in(folder: Path) -> list[tuple[str, os.stat_result]]:
    return [each for each in SafeDir(folder).walk(skip=None) if stat.S_ISREG(each[1].st_mode)]


def _copy(
    source: SafeDir, target: SafeDir, path: str, status: os.stat_result, *, durable: bool = False
) -> None:
    chunks = source.chunks(path)
    target.write(path, chunks, 0o600, durable=durable, mtime_ns=status.st_mtime_ns)
    target.chmod(path, status.st_mode)
