"""Finds the files that a run made or changed, and stores them.

Finds the files that a run left in its private HOME and TMPDIR, where nothing is delivered.
"""

import errno
import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import Input
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.safe_dir import CACHES, SafeDir, free_name, is_partial
from skillyard.core.limits import Limits
from skillyard.core.redaction import Redactor
from skillyard.core.results import Artifact
from skillyard.core.text import some_of, well_formed
from skillyard.workspace.inputs import copy_mode, given_so_far, runnable
from skillyard.workspace.secret_files import HoldsSecret, without_secrets
from skillyard.workspace.workspace import Workspace

_BASELINE, _PAUSED = "baseline", "paused"
_MADE_BY_TOOLS = CACHES - {".cache"} | {"__pycache__"}
_UNREADABLE = "Could not be read, so not delivered"
_ASTRAY = "Not delivered, as a link that leads to no file of the run's (copy it with cp -rL)"
_SKIPPED = "Left in {}, as version control, packages, a cache or a special file"
_REDACTED = "The value of {} is redacted in the artifact, and stays in the workspace's file"
_NAMED = 5
# Hidden files, the caches that programs keep in plain sight, and the long output that we save.
_NOT_WORK = re.compile(
    r"(^|/)\.|^[^/]*[Cc]ache[^/]*/|^(hsperfdata_|pytest-of-|matplotlib-)[^/]*/|^Library/"
    r"|^output-[0-9a-f]{8}\.txt$"
)


class _Source(NamedTuple):
    area: SafeDir
    path: str
    status: os.stat_result


def mark(workspace: Workspace, but: Collection[bytes] = ()) -> None:
    """Note how every file stands, reading none. On disk, so that the note outlives a crash.

    Those named in `but`, as `made` names them, count as the run's work already.
    """
    unmark(workspace)
    files = (each for each in _files(workspace, []) if name_in(*each[:2]) not in but)
    _note(workspace, _BASELINE, {_stamp(path, status) for _, path, status in files})


def marked_at(workspace: Workspace) -> int:
    """In nanoseconds, by the clock that stamps files."""
    status = SafeDir(workspace.folder).stat(_BASELINE)
    return status.st_mtime_ns if status else 0


def made(workspace: Workspace) -> list[bytes]:
    """The files that differ from the mark so far."""
    if (before := _noted(workspace, _BASELINE)) is None:
        return []
    files = _files(workspace, [])
    return [name_in(area, path) for area, path, now in files if _stamp(path, now) not in before]


def name_in(area: SafeDir, path: str) -> bytes:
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


class Collected(NamedTuple):
    artifacts: list[Artifact]
    warnings: list[str]
    lost: list[str]
    """The files that should have been among the artifacts. The warnings say why they are not."""


def collect(
    workspace: Workspace, limits: Limits, redactor: Redactor, *, is_in_place: bool
) -> Collected:
    """The files that differ from the mark. `is_in_place` if the workspace is where they belong."""
    unpause(workspace)
    if (before := _noted(workspace, _BASELINE)) is None:
        raise FileNotFoundError(errno.ENOENT, f"{workspace.folder} was removed or damaged")
    artifacts: dict[str, Artifact] = {}
    given, room = given_so_far(workspace), limits.artifact_bytes
    unreadable: list[str] = []
    notes, lost = defaultdict[str, list[str]](list), list[str]()

    def lose(area: SafeDir, name: str, reason: str) -> None:
        notes[reason].append(name)
        if not (is_in_place and area is workspace.files):
            lost.append(name)

    def beyond(limit: str) -> str:
        return f"{limits.exceeded(limit, 'The artifacts')} These stayed in {workspace.files.root}"

    for found, path, status in _files(workspace, unreadable):
        if _stamp(path, status) in before or _stays(workspace, found, path):
            continue
        name = free_name(well_formed(path), artifacts.get)
        if stat.S_ISDIR(status.st_mode) and path in unreadable:
            lose(found, name, _UNREADABLE)
        elif not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            if not (is_in_place or os.path.basename(path) in _MADE_BY_TOOLS):
                notes[_SKIPPED.format(workspace.files.root)].append(name)
        elif not (source := _source(workspace, found, path, status)):
            notes[_ASTRAY].append(name)
        elif len(artifacts) == limits.artifact_files:
            lose(found, name, beyond("artifact_files"))
        elif source.status.st_size > room:
            lose(found, name, beyond("artifact_bytes"))
        else:
            try:
                read = partial(source.area.chunks, source.path)
                chunks, secret = without_secrets(read, redactor)
                blob = workspace.blobs.put_chunks(chunks)
                mode = _mode(source, given.get(path))
                if source.area is not found and not workspace.is_private:
                    # The user keeps this folder, and the link is about to lose its file.
                    found.write(path, workspace.blobs.chunks(blob.sha256), mode or 0o666)
            except HoldsSecret as error:
                lose(found, name, f"Not delivered, as the value of {error} cannot be redacted in")
                continue
            except OSError:
                lose(found, name, _UNREADABLE)
                continue
            namesake = artifacts.get(well_formed(path))
            if namesake and namesake.sha256 == blob.sha256:
                continue  # a skill's file that was delivered into the workspace before a crash
            if secret:
                notes[_REDACTED.format(secret)].append(name)
            artifacts[name] = Artifact(name, blob.size, blob.sha256, mode, bool(secret))
            room -= blob.size
    if "." in unreadable:
        lose(workspace.files, "the workspace", _UNREADABLE)
    warnings = [f"{reason}: {some_of(names)}." for reason, names in notes.items()]
    return Collected(sorted(artifacts.values(), key=lambda each: each.path), warnings, lost)


def _mode(source: _Source, given: Input | None) -> int | None:
    """No more open than the file, or than the input that it was. Only an input stays runnable."""
    above = (source.area.stat(str(each)) for each in Path(source.path).parents[:-1])
    mode = source.status.st_mode & (given.mode if given else 0o666)
    mode = copy_mode(mode, [folder.st_mode for folder in above if folder])
    if given and given.executable:
        return runnable(mode)
    return None if mode == 0o666 else mode


def _note(workspace: Workspace, name: str, values: set[bytes]) -> None:
    with writing_to(workspace.folder):
        SafeDir(workspace.folder).write(name, [msgspec.msgpack.encode(values)], durable=True)


def _noted(workspace: Workspace, name: str) -> set[bytes] | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.msgpack.decode((workspace.folder / name).read_bytes(), type=set[bytes])
    return None


def _files(
    workspace: Workspace, unreadable: list[str]
) -> Iterator[tuple[SafeDir, str, os.stat_result]]:
    """The files, links and skipped folders, less those that we put there."""
    lent = workspace.skills.loans(workspace.files).untouched()
    for area, ours in ((workspace.files, lent), (workspace.skills, workspace.skills.pinned)):
        not_entered: dict[str, OSError | None] = {}
        found = list(area.walk_files(not_entered=not_entered))
        found += [(path, each) for path in not_entered if path and (each := area.stat(path))]
        unreadable += [path or "." for path, error in not_entered.items() if error]
        for path, status in found:
            is_alias = area is workspace.skills and stat.S_ISLNK(status.st_mode) and "/" not in path
            if not (is_alias or path in ours or is_partial(path)):
                yield area, path, status


def _stays(workspace: Workspace, area: SafeDir, path: str) -> bool:
    """A link within the user's own folder works where it is."""
    if workspace.is_private or area is not workspace.files or not area.link_target(path):
        return False
    return os.path.realpath(area.root / path).startswith(f"{area.root}/")


def _source(
    workspace: Workspace, area: SafeDir, path: str, status: os.stat_result
) -> _Source | None:
    """Where the contents are. A link counts as the file that it leads to."""
    if stat.S_ISREG(status.st_mode):
        return _Source(area, path, status)
    with suppress(SkillyardError):
        area, path = workspace.locate(str(area.root / path), None)
        if area is not workspace.tmp and (end := area.stat(path)) and stat.S_ISREG(end.st_mode):
            return _Source(area, path, end)
    return None


def _stamp(path: str, status: os.stat_result) -> bytes:
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return os.fsencode(f"{status.st_ino} {status.st_size} {times} {path}")


def warnings_about(workspace: Workspace) -> list[str]:
    """For a run with no artifacts, whose work they may well be."""
    since = marked_at(workspace)
    found = (
        f"{name}/{well_formed(path)}"
        for name, area in (("$HOME", SafeDir(workspace.home)), ("$TMPDIR", workspace.tmp))
        for path, status in _files_left(area)
        if stat.S_ISREG(status.st_mode) and status.st_size and status.st_ctime_ns >= since
    )
    if not (names := list(islice(found, _NAMED + 1))):
        return []
    shown = some_of(names[:_NAMED]) + (" and more" if len(names) > _NAMED else "")
    return [
        f"Not delivered, as they are in the sandbox's private home or temporary folder: {shown}."
        " Files to keep belong in the workspace, where commands start."
    ]


def _files_left(area: SafeDir) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(OSError):
        for name, status in area.listing("").items():
            if not stat.S_ISDIR(status.st_mode):
                yield from () if _NOT_WORK.search(name) else [(name, status)]
            elif not _NOT_WORK.search(f"{name}/"):
                yield from (each for each in area.walk_files(name) if not _NOT_WORK.search(each[0]))
