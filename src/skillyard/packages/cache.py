"""The package cache. Each of its folders is built by one process, and appears only when whole."""

import errno
import hashlib
import os
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import msgspec

from skillyard.core.fs.faults import disk_full, writing_to
from skillyard.core.fs.locks import try_lock, wait_for_lock
from skillyard.core.fs.safe_dir import remove_tree
from skillyard.core.fs.write import private_folder
from skillyard.core.paths import cache_dir

_LOCKS = ".locks"


def folder_for(kind: str, *identity: object) -> Path:
    key = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:20]
    return root() / f"{kind}-{key}"


def use(folder: Path) -> bool:
    """Mark a folder as recently used, and return whether it exists."""
    with suppress(OSError):
        os.utime(folder)
    return folder.is_dir()


async def ensure(folder: Path, build: Callable[[Path], Awaitable[None]]) -> bool:
    """Have `build` fill a draft that then becomes `folder`. False if it was built already."""
    if use(folder):
        return False
    with await wait_for_lock(_lock_of(folder), temporary=True):
        if use(folder):
            return False
        with writing_to(folder.parent), _draft(folder) as draft:
            try:
                await build(draft)
            except shutil.Error as error:  # `copytree` keeps only the text of each cause
                check_room(str(error))
                raise OSError(errno.EIO, str(error)) from error
            draft.rename(folder)
    return True


def destination(draft: Path) -> Path:
    """Return the folder that a draft becomes."""
    return draft.with_suffix("")


def check_room(failure: str) -> None:
    """Raise `disk_full` if that is what the text of a failure in the cache says."""
    if any(os.strerror(code).lower() in failure.lower() for code in (errno.ENOSPC, errno.EDQUOT)):
        raise disk_full(root())


@asynccontextmanager
async def downloads(installer: str) -> AsyncIterator[tuple[Path, Path]]:
    """Yield an installer's download cache, and an empty folder for it to work in.

    Not the user's own cache, where uv would reuse a wheel that it once built from source.
    """
    folder = root() / f"{installer}-downloads"
    lock = await wait_for_lock(_lock_of(folder), shared=True, temporary=True)
    with lock, writing_to(folder.parent), _draft(folder) as scratch:
        folder.mkdir(exist_ok=True)
        use(folder)
        yield folder, scratch


def sweep(older_than_seconds: float, *, dry_run: bool = False) -> int:
    """Remove what was unused for that long, or left half built. Return the bytes freed."""
    freed = 0
    for entry in sorted(root().glob("[!.]*")):
        lock = try_lock(_lock_of(entry), temporary=True)
        if lock is None:
            continue
        with lock, suppress(OSError):  # another sweep was first, or it is left for the next
            if entry.suffix or time.time() - entry.stat().st_mtime >= older_than_seconds:
                # Renamed first, so that a kill cannot leave part of it under its name.
                doomed = entry if dry_run else entry.rename(_draft_name(entry))
                freed += remove_tree(doomed, dry_run=dry_run)
    return freed


def lock_files() -> list[Path]:
    return list((root() / _LOCKS).glob("*"))


def root() -> Path:
    return Path(os.path.realpath(cache_dir() / "packages"))


def _lock_of(folder: Path) -> Path:
    """Return the path of a folder's lock, which the folder's drafts share."""
    locks = folder.with_name(_LOCKS)
    with writing_to(folder.parent):
        private_folder(folder.parent)  # it holds code that commands run
        locks.mkdir(exist_ok=True)
    return locks / folder.stem


def _draft_name(folder: Path) -> Path:
    return folder.with_suffix(f".{secrets.token_hex(6)}")


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    draft = _draft_name(folder)
    draft.mkdir()
    try:
        yield draft
    finally:
        with suppress(OSError):  # left for `sweep`
            remove_tree(draft)
