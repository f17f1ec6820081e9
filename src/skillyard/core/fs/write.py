"""Writes files atomically, and keeps Skillyard's folders private to their user."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

PARTIAL = ".skillyard-partial-"
"""The prefix of a file's name until it is completely written."""


@contextmanager
def replacing(path: Path, mode: int = 0o666, *, durable: bool = False) -> Iterator[IO[bytes]]:
    """Open a new file that replaces `path` when the block ends without an error.

    With `durable`, the file and its name also survive a power cut.
    """
    partial = path.with_name(PARTIAL + os.urandom(8).hex())
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
        move_into_place(partial, path, durable=durable)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, data: bytes, mode: int = 0o666, *, durable: bool = False) -> None:
    with replacing(path, mode, durable=durable) as file:
        file.write(data)


def move_into_place(finished: Path, path: Path, *, durable: bool = False) -> None:
    """Rename a finished file to `path`. With `durable`, sync the file and then its folder."""
    if durable:
        sync_path(finished)
    finished.replace(path)
    if durable:
        with suppress(OSError):  # some file systems cannot sync a folder
            sync_path(path.parent)


def private_folder(path: Path) -> None:
    path.mkdir(0o700, parents=True, exist_ok=True)
    close_to_others(path)


def close_to_others(path: Path) -> None:
    """Remove other users' rights, which a copy from a backup may have gained."""
    with suppress(OSError):  # some file systems have no modes
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def sync(descriptor: int) -> None:
    """Make a file survive a power cut. On macOS, `fsync` leaves it in the drive's own cache."""
    if sys.platform == "darwin":
        with suppress(OSError):  # some file systems have only `fsync`
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)
