"""Locks between processes on one machine. Each is held until the `with` block on it ends.

The kernel drops a `flock` when its holder dies, even one that is not yet reaped, which a check of
the pid would call alive.

The file of a `temporary` lock is removed by its last holder, before that lets go. Another process
may have opened the file by then, and would lock one that nobody else can find. So whoever gets a
lock checks that the path still leads to the locked file, and starts again if it does not.
"""

import asyncio
import fcntl
import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

_POLL_SECONDS = 0.01


def locked(path: Path, *, temporary: bool = False) -> ExitStack:
    """Lock a file or a folder, blocking until it is free. A missing file is created."""
    return _flock(path, fcntl.LOCK_EX, temporary)


def try_lock(path: Path, *, shared: bool = False, temporary: bool = False) -> ExitStack | None:
    """Take the lock, or return None if another holds it."""
    with suppress(BlockingIOError):
        return _flock(path, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB, temporary)
    return None


async def wait_for_lock(
    path: Path, *, shared: bool = False, temporary: bool = False, tries: int = sys.maxsize
) -> ExitStack:
    """Wait for the lock, and raise `BlockingIOError` after that many tries.

    It polls, since a thread that blocks in `flock` cannot be cancelled.
    """
    for _ in range(tries):
        if lock := try_lock(path, shared=shared, temporary=temporary):
            return lock
        await asyncio.sleep(_POLL_SECONDS)
    raise BlockingIOError(f"{path} is locked")


def is_locked(path: Path) -> bool:
    """Whether somebody has an exclusive lock. To find out, it takes a shared one for an instant."""
    with suppress(FileNotFoundError), ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _flock(path: Path, operation: int, temporary: bool) -> ExitStack:
    while True:
        with ExitStack() as lock:
            flags = os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT
            lock.callback(os.close, descriptor := os.open(path, flags, 0o600))
            fcntl.flock(descriptor, operation)
            if not temporary:
                return lock.pop_all()
            if _leads_to(path, descriptor):
                lock.callback(_remove_if_last, path, descriptor)
                return lock.pop_all()


def _remove_if_last(path: Path, descriptor: int) -> None:
    with suppress(OSError):  # others share the lock, and the last of them will remove it
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if _leads_to(path, descriptor):
            path.unlink()


def _leads_to(path: Path, descriptor: int) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    return False
