"""Locks between processes on one machine. Each is held until the `with` block on it ends.

The kernel drops a `flock` when its holder dies, even one that is not yet reaped, which a check of
the pid would call alive. A lock's file is never removed: two processes could then each hold one.
"""

import asyncio
import fcntl
import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

_POLL_SECONDS = 0.01


def locked(path: Path) -> ExitStack:
    """Lock a file or a folder, blocking until it is free. A missing file is created."""
    return _flock(path, fcntl.LOCK_EX)


def try_lock(path: Path, *, shared: bool = False) -> ExitStack | None:
    """Take the lock, or return None if another holds it."""
    with suppress(BlockingIOError):
        return _flock(path, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    return None


async def wait_for_lock(path: Path, *, shared: bool = False, tries: int = sys.maxsize) -> ExitStack:
    """Wait for the lock, and raise `BlockingIOError` after that many tries.

    It polls, since a thread that blocks in `flock` cannot be cancelled.
    """
    for _ in range(tries):
        if lock := try_lock(path, shared=shared):
            return lock
        await asyncio.sleep(_POLL_SECONDS)
    raise BlockingIOError(f"{path} is locked")


def _flock(path: Path, operation: int) -> ExitStack:
    with ExitStack() as lock:
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o600)
        lock.callback(os.close, descriptor)
        fcntl.flock(descriptor, operation)
        return lock.pop_all()
