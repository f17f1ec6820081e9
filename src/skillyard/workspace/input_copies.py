"""Drops an idle session's copies of its inputs, and restores them for its next run.

Each input is a blob already, so many sessions on one file would otherwise each keep a copy. A hard
link would not do: a command that wrote to it would change the blob.
"""

import os
import stat
from contextlib import suppress

from skillyard.core.events import Input
from skillyard.core.fs.faults import StorageFault, writing_to
from skillyard.core.limits import KIB
from skillyard.workspace import artifacts, snapshot
from skillyard.workspace.inputs import given_so_far
from skillyard.workspace.snapshot import Item
from skillyard.workspace.workspace import Workspace

_DROPPED = "dropped"  # the record's name in the session's folder
# Each file costs a sync to write again. So of many inputs, only the large ones are dropped.
MANY_FILES, _LARGE = 100, 256 * KIB


def drop(workspace: Workspace) -> None:
    """Remove the inputs that are still as they were given. No command may be running."""
    with suppress(OSError, StorageFault):  # it only saves space
        given = given_so_far(workspace).values() if _is_the_sessions_own(workspace) else ()
        worth_it = (each for each in given if len(given) <= MANY_FILES or each.size >= _LARGE)
        if items := [item for each in worth_it if (item := _if_unchanged(workspace, each))]:
            workspace.records.write_value(_DROPPED, [*dropped(workspace), *items], durable=True)
            for item in items:
                workspace.files.unlink(os.fsdecode(item.path))


def restore(workspace: Workspace) -> None:
    """Write the dropped inputs again, with their modes and times. Safe to repeat after a crash."""
    if not (items := dropped(workspace)):
        return
    files, paths = workspace.files, [os.fsdecode(item.path) for item in items]
    with writing_to(files.root):
        for path, item in zip(paths, items, strict=True):
            if not files.in_the_way(path):
                chunks = workspace.blobs.chunks(item.sha256)
                files.write(path, chunks, 0o600, durable=True, mtime_ns=item.mtime_ns)
            with suppress(OSError):  # also for a file that a killed restore wrote
                files.chmod(path, item.mode)
        artifacts.add_to_baseline(workspace, paths)
        snapshot.note_rewritten(files, items)
        workspace.records.unlink(_DROPPED)


def dropped(workspace: Workspace) -> list[Item]:
    items = workspace.records.read_value(_DROPPED, list[Item])
    return items if items and _is_the_sessions_own(workspace) else []


def _is_the_sessions_own(workspace: Workspace) -> bool:
    """Whether only this session's runs read the workspace, which is not so of a user's or bot's."""
    return workspace.is_private and not workspace.shared


def _if_unchanged(workspace: Workspace, given: Input) -> Item | None:
    """Describe an input's copy, if its blob is intact and can replace it."""
    status = workspace.files.stat(given.path)
    if not (status and stat.S_ISREG(status.st_mode) and status.st_nlink == 1):
        return None
    with suppress(PermissionError):
        is_same = (
            status.st_size == given.size and workspace.files.sha256(given.path) == given.sha256
        )
        if is_same and given.sha256 and workspace.blobs.holds(given.sha256):
            return Item(os.fsencode(given.path), status.st_mode, status.st_mtime_ns, given.sha256)
    return None
