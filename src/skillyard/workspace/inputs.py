"""Puts a run's inputs in its workspace, without losing any file that is already there."""

import os
import stat
from collections.abc import Collection, Sequence
from contextlib import suppress

from skillyard.core.events import Input
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.safe_dir import SafeDir, free_name
from skillyard.workspace.workspace import Workspace

_GIVEN = "given"


def stage(
    workspace: Workspace, inputs: Sequence[Input], but: Collection[str] = ()
) -> dict[str, str]:
    """Write the inputs, except those in `but`. Returns the new name of each file in the way.

    An untouched copy from the same source is replaced, or removed if the source no longer has it.
    """
    if not (new := {each.path: each for each in inputs if each.sha256}):
        return {}
    files, before, moved = workspace.files, given_so_far(workspace), {}
    sources = {_source(each) for each in new.values() if each.origin}
    outdated = {path: each for path, each in before.items() if _source(each) in sources}
    with writing_to(files.root):
        for path in outdated.keys() - new.keys():
            if _holds(files, before.pop(path)):
                files.unlink(path)
        for path, each in new.items():
            if path in but or not each.sha256:
                continue
            if (old := files.in_the_way(path)) and not _holds(files, each, outdated.get(path)):
                moved[old] = free_name(_earlier(old), lambda name: name in new or files.stat(name))
                files.rename(old, os.path.basename(moved[old]))
            mode = runnable(each.mode) if each.executable else each.mode
            files.write(path, workspace.blobs.chunks(each.sha256), mode & 0o777)
    record_given(workspace, before | new)
    return moved


def given_so_far(workspace: Workspace) -> dict[str, Input]:
    """Return the last input of each name, from any turn."""
    return SafeDir(workspace.ours[-1]).read_value(_GIVEN, dict[str, Input]) or {}


def record_given(workspace: Workspace, given: dict[str, Input]) -> None:
    SafeDir(workspace.ours[-1]).write_value(_GIVEN, given)


def copy_mode(file: int, folders: Sequence[int]) -> int:
    """Choose a copy's mode, so that it has no more readers than the file had in these folders."""
    for folder in folders:
        file &= folder << 2  # from the right to enter, to the right to read
    return 0o666 if file & stat.S_IROTH else 0o640 if file & stat.S_IRGRP else 0o600


def runnable(mode: int) -> int:
    """Let whoever may read a file also execute it."""
    return mode | (mode & 0o444) >> 2


def _source(given: Input) -> tuple[str, str]:
    return given.origin, given.path.partition("/")[0]


def _holds(files: SafeDir, given: Input, other: Input | None = None) -> bool:
    """Whether the file at `given.path` has the contents of `given`, or of `other`."""
    with suppress(OSError):
        return files.sha256(given.path) in (given.sha256, other and other.sha256)
    return False


def _earlier(path: str) -> str:
    folder, name = os.path.split(path)
    stem, extension = os.path.splitext(name)
    stem = stem.encode()[:200].decode(errors="ignore")  # a name has at most 255 bytes
    return os.path.join(folder, f"{stem}.earlier{extension}")
