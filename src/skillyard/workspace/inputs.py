"""Puts a run's inputs in its workspace, and loses nothing that is there.

Passes a shared workspace from one session to the next.

The last one may have left in the middle of a run, to wait for a person or by dying.
"""

import os
import stat
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from skillyard.core.events import Input
from skillyard.core.fs.faults import StorageFault, writing_to
from skillyard.core.fs.safe_dir import SafeDir, free_name
from skillyard.core.text import some_of
from skillyard.workspace import artifacts
from skillyard.workspace.workspace import Workspace

_GIVEN = "given"
_LAST = "last"


def stage(
    workspace: Workspace, inputs: Sequence[Input], but: Collection[str] = ()
) -> dict[str, str]:
    """Write all `but` some. Gives the new name of each file that was in the way.

    Only an untouched copy of the same source is replaced, or removed if that no longer has it.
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
            if (old := _in_the_way(files, path)) and not _holds(files, each, outdated.get(path)):
                moved[old] = free_name(_earlier(old), lambda name: name in new or files.stat(name))
                files.rename(old, os.path.basename(moved[old]))
            mode = runnable(each.mode) if each.executable else each.mode
            files.write(path, workspace.blobs.chunks(each.sha256), mode & 0o777)
    note_given(workspace, before | new)
    return moved


def warning_about(moved: dict[str, str]) -> str:
    names = some_of([f"{old} is now {new}" for old, new in moved.items()])
    return f"Renamed in the workspace, to make way for this run's files: {names}."


def given_so_far(workspace: Workspace) -> dict[str, Input]:
    """The last input of each name, from any turn."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        data = (workspace.ours[-1] / _GIVEN).read_bytes()
        return msgspec.msgpack.decode(data, type=dict[str, Input])
    return {}


def note_given(workspace: Workspace, given: dict[str, Input]) -> None:
    with writing_to(workspace.ours[-1]):
        SafeDir(workspace.ours[-1]).write(_GIVEN, [msgspec.msgpack.encode(given)])


def copy_mode(file: int, folders: Sequence[int]) -> int:
    """The mode for a copy that only those can read who could read the file in these folders."""
    for folder in folders:
        file &= folder << 2  # from the right to enter, to the right to read
    return 0o666 if file & stat.S_IROTH else 0o640 if file & stat.S_IRGRP else 0o600


def runnable(mode: int) -> int:
    return mode | (mode & 0o444) >> 2


def _source(given: Input) -> tuple[str, str]:
    return given.origin, given.path.partition("/")[0]


def _in_the_way(files: SafeDir, path: str) -> str | None:
    """Whatever has the name, or is no folder and has the name of one above it."""
    if files.stat(path):
        return path
    above = map(str, Path(path).parents)
    return next((p for p in above if (s := files.stat(p)) and not stat.S_ISDIR(s.st_mode)), None)


def _holds(files: SafeDir, given: Input, other: Input | None = None) -> bool:
    """Whether the file at its path has its contents, or those of `other`."""
    with suppress(OSError):
        return files.sha256(given.path) in (given.sha256, other and other.sha256)
    return False


def _earlier(path: str) -> str:
    folder, name = os.path.split(path)
    stem, extension = os.path.splitext(name)
    stem = stem.encode()[:200].decode(errors="ignore")  # a name has at most 255 bytes
    return os.path.join(folder, f"{stem}.earlier{extension}")


def take_over(workspace: Workspace, inputs: Sequence[Input]) -> dict[str, str]:
    """The caller sees to it that no other session is at work. Safe to do again after a crash.

    Gives the files that were renamed, as `stage` does.
    """
    if not workspace.shared:
        return {}
    last = own = workspace.folder.name
    with suppress(FileNotFoundError):
        last = (workspace.shared / _LAST).read_text()
    if last != own and (other := _sibling(workspace, last)):
        other.recover()
        artifacts.pause(other)
        other.skills.loans(other.files).take_back()
    with writing_to(workspace.shared):
        SafeDir(workspace.shared).write(_LAST, [own.encode()], durable=True)
    changed = artifacts.own_while_paused(workspace)
    # Another turn may have brought a file of the same name.
    moved = {} if changed is None else stage(workspace, inputs, but=changed)
    artifacts.unpause(workspace)
    return moved


def _sibling(workspace: Workspace, session_id: str) -> Workspace | None:
    """None if that session's folder is gone or damaged, which must not hold up the others."""
    with suppress(StorageFault):
        if (folder := workspace.folder.with_name(session_id)).is_dir():
            return Workspace(folder, None, workspace.blobs, workspace.shared)
    return None
