"""Finds the files that a run made or changed, and stores them."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.results import Artifact
from skillyard.core.text import counted, some_of, well_formed
from skillyard.sandbox.beneath import Beneath, free_name, is_partial
from skillyard.sandbox.workspace import Workspace
from skillyard.storage.blobs import Blobs
from skillyard.storage.faults import writing_to

_BASELINE, _PAUSED = "baseline", "paused"


def mark(workspace: Workspace, but: Collection[bytes] = ()) -> None:
    """Note how every file stands, reading none. On disk, so that the note outlives a crash.

    Those named in `but`, as `made` names them, count as the run's work already.
    """
    unmark(workspace)
    files = (each for each in _files(workspace, []) if name_in(*each[:2]) not in but)
    _note(workspace, _BASELINE, {_stamp(path, status) for _, path, status in files})


def marked_at(workspace: Workspace) -> int:
    """In nanoseconds, by the clock that stamps files."""
    status = Beneath(workspace.folder).stat(_BASELINE)
    return status.st_mtime_ns if status else 0


def made(workspace: Workspace) -> list[bytes]:
    """The files that differ from the mark so far."""
    if (before := _noted(workspace, _BASELINE)) is None:
        return []
    files = _files(workspace, [])
    return [name_in(area, path) for area, path, now in files if _stamp(path, now) not in before]


def name_in(area: Beneath, path: str) -> bytes:
    return os.fsencode(f"{area.root.name}/{path}")


def unmark(workspace: Workspace) -> None:
    for name in (_BASELINE, _PAUSED):
        with suppress(OSError):
            (workspace.folder / name).unlink()


def pause(workspace: Workspace) -> None:
    """Others are about to work here. What they make is not to count as this run's."""
    if (before := _noted(workspace, _BASELINE)) is None or _noted(workspace, _PAUSED) is not None:
        return
    changed = {
        os.fsencode(path)
        for area, path, status in _files(workspace, [])
        if area is workspace.files and _stamp(path, status) not in before
    }
    _note(workspace, _PAUSED, changed)


def own_while_paused(workspace: Workspace) -> set[str] | None:
    """The files that the run had changed when it was paused, or None if it is not paused."""
    own = _noted(workspace, _PAUSED)
    return None if own is None else set(map(os.fsdecode, own))


def unpause(workspace: Workspace) -> None:
    if (own := _noted(workspace, _PAUSED)) is None:
        return
    others = {
        _stamp(path, status)
        for area, path, status in _files(workspace, [])
        if area is workspace.files and os.fsencode(path) not in own
    }
    _note(workspace, _BASELINE, others.union(_noted(workspace, _BASELINE) or ()))
    (workspace.folder / _PAUSED).unlink()


def collect(workspace: Workspace, blobs: Blobs, limits: Limits) -> tuple[list[Artifact], list[str]]:
    """The files that differ from the mark, and a warning for any that could not be taken."""
    unpause(workspace)
    if (before := _noted(workspace, _BASELINE)) is None:
        return [], [f"No files were delivered: {workspace.folder} was removed or damaged."]
    artifacts: dict[str, Artifact] = {}
    unreadable: list[str] = []
    astray: list[str] = []
    beyond: dict[str, list[str]] = {"artifact_files": [], "artifact_bytes": []}
    room = limits.artifact_bytes
    for found, path, status in _files(workspace, unreadable):
        if _stamp(path, status) in before or _stays(workspace, found, path):
            continue
        name = free_name(well_formed(path), artifacts.get)
        if not (source := _source(workspace, found, path, status)):
            astray.append(name)
            continue
        area, inner, size = source
        if len(artifacts) == limits.artifact_files:
            beyond["artifact_files"].append(name)
        elif size > room:
            beyond["artifact_bytes"].append(name)
        else:
            try:
                with area.open(inner) as file:
                    blob = blobs.put_stream(file)
                if area is not found and not workspace.is_private:
                    # The user keeps this folder, and the link is about to lose its file.
                    found.write(path, blobs.chunks(blob.sha256))
            except OSError:
                unreadable.append(name)
                continue
            namesake = artifacts.get(well_formed(path))
            if namesake and namesake.sha256 == blob.sha256:
                continue  # a skill's file that was delivered into the workspace before a crash
            artifacts[name] = Artifact(name, blob.size, blob.sha256)
            room -= blob.size
    warnings = [
        f"{limits.exceeded(limit, 'The artifacts')} {counted(len(names), 'file')} stayed in"
        f" {workspace.files.root}: {some_of(names)}."
        for limit, names in beyond.items()
        if names
    ]
    if astray:
        warnings.append(
            f"Not delivered, as a link that leads to no file of the run's: {some_of(astray)}."
            " Copy what it leads to instead (cp -rL)."
        )
    if unreadable:
        warnings.append(f"Could not be read, so not delivered: {well_formed(some_of(unreadable))}.")
    return sorted(artifacts.values(), key=lambda artifact: artifact.path), warnings


def _note(workspace: Workspace, name: str, values: set[bytes]) -> None:
    with writing_to(workspace.folder):
        Beneath(workspace.folder).write(name, [msgspec.msgpack.encode(values)], durable=True)


def _noted(workspace: Workspace, name: str) -> set[bytes] | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.msgpack.decode((workspace.folder / name).read_bytes(), type=set[bytes])
    return None


def _files(
    workspace: Workspace, unreadable: list[str]
) -> Iterator[tuple[Beneath, str, os.stat_result]]:
    """The files and links, less those that we put there."""
    lent = workspace.skills.loans(workspace.files).untouched()
    for area, ours in ((workspace.files, lent), (workspace.skills, workspace.skills.pinned)):
        for path, status in area.walk(unreadable):
            is_alias = area is workspace.skills and "/" not in path
            is_link = stat.S_ISLNK(status.st_mode) and not is_alias
            if (is_link or stat.S_ISREG(status.st_mode)) and not (path in ours or is_partial(path)):
                yield area, path, status


def _stays(workspace: Workspace, area: Beneath, path: str) -> bool:
    """A link within the user's own folder works where it is."""
    if workspace.is_private or area is not workspace.files or not area.link_target(path):
        return False
    return os.path.realpath(area.root / path).startswith(f"{area.root}/")


def _source(
    workspace: Workspace, area: Beneath, path: str, status: os.stat_result
) -> tuple[Beneath, str, int] | None:
    """Where the contents are, and their size. A link counts as the file that it leads to."""
    if stat.S_ISREG(status.st_mode):
        return area, path, status.st_size
    with suppress(SkillyardError):
        area, path = workspace.locate(str(area.root / path), None)
        if area is not workspace.tmp and (end := area.stat(path)) and stat.S_ISREG(end.st_mode):
            return area, path, end.st_size
    return None


def _stamp(path: str, status: os.stat_result) -> bytes:
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return os.fsencode(f"{status.st_ino} {status.st_size} {times} {path}")
