"""Faults of the disk and the database, as errors that a person can act on."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skillyard.core.errors import RunStopped, SkillyardError

PASSING = (
    *("disk_full", "storage_unwritable", "database_busy"),
    *("database_unreachable", "blobs_unreachable"),
)
"""The codes of the faults after which a run can be resumed as it is."""


class StorageFault(RunStopped):
    """Our own storage failed. That is never a run's outcome: the run stays as it was, to resume."""


def disk_full(path: Path | str) -> StorageFault:
    return StorageFault(
        "disk_full", f"The disk that holds {path} is full.", "Free some space, then try again."
    )


def unwritable(path: Path | str, reason: object) -> StorageFault:
    return StorageFault(
        "storage_unwritable",
        f"Cannot write to {path}: {reason}.",
        "Make it writable, or set SKILLYARD_HOME to a folder that is.",
    )


def damaged(what: Path | str, reason: object) -> StorageFault:
    return StorageFault(
        "database_damaged",
        f"{what} is damaged: {reason}.",
        "Restore the ledger from a backup, or move it aside to start afresh. It was left as it is.",
    )


def closed() -> StorageFault:
    return StorageFault("closed", "This Skillyard is closed.", "Make a new one.")


def too_new(what: Path | str, version: int, or_else: str) -> StorageFault:
    return StorageFault(
        "database_too_new",
        f"{what} was written by a newer Skillyard (format {version}).",
        f"Upgrade Skillyard, or {or_else}.",
    )


def lease_lost(run_id: str) -> StorageFault:
    return StorageFault(
        "lease_lost",
        f"Another process has taken over {run_id}.",
        f"`skillyard runs show {run_id}` shows how it is doing.",
    )


@contextmanager
def unless_damaged() -> Iterator[None]:
    """Skip the rest of the block if a blob is lost. One that is only out of reach still raises."""
    try:
        yield
    except SkillyardError as error:
        if error.code != "blob_damaged":
            raise


@contextmanager
def needing_room(path: Path) -> Iterator[None]:
    """Report a full disk as a `StorageFault`. Other errors pass: a command may have caused them."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(path) from error
        raise


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Report any `OSError` as a `StorageFault`, for work on Skillyard's own files."""
    try:
        with needing_room(path):
            yield
    except OSError as error:
        raise unwritable(path, error.strerror) from error
