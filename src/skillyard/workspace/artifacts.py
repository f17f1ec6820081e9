"""Finds the files that a run made or changed, and stores them as its artifacts.

Before a run, `mark` records every file's stamp as the baseline, on disk so that it outlives a
crash. A file whose stamp is not in the baseline is the run's work. The user's own folder is not
walked here: its record (see `undo`) names the files that changed, and only inputs get a stamp.
"""

import errno
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from skillyard.core.errors import SkillyardError
from skillyard.core.events import Input
from skillyard.core.fs.safe_dir import CACHES, NotEntered, SafeDir, free_name, is_partial
from skillyard.core.limits import Limits
from skillyard.core.redaction import Redactor
from skillyard.core.results import Artifact, Change
from skillyard.core.text import some_of, well_formed
from skillyard.workspace.inputs import copy_mode, given_so_far, runnable
from skillyard.workspace.workspace import Workspace

_BASELINE, _PAUSED = "baseline", "paused"
_MADE_BY_TOOLS = CACHES - {".cache"} | {"__pycache__"}
_UNREADABLE = "Could not be read, so not delivered"
_BROKEN_LINK = "Not delivered, as a link that leads to no file of the run's (copy it with cp -rL)"
_SKIPPED = "Left in {}, as version control, packages, a cache or a special file"
_REDACTED = "The value of {} is redacted in the artifact, and stays in the workspace's file"


class _Source(NamedTuple):
    area: SafeDir
    path: str
    status: os.stat_result


def mark(workspace: Workspace, but: Collection[bytes] = ()) -> None:
    """Record the baseline. The files in `but`, named as by `made`, still count as changed."""
    unmark(workspace)
    files = (each for each in _files(workspace, []) if name_in(*each[:2]) not in but)
    _write(workspace, _BASELINE, {_stamp(path, status) for _, path, status in files})


def marked_at(workspace: Workspace) -> int:
    """Return when the baseline was recorded, in nanoseconds by the same clock as the files."""
    baseline = workspace.records.stat(_BASELINE)
    return baseline.st_mtime_ns if baseline else 0


def stamps(workspace: Workspace) -> set[bytes]:
    """Return a baseline of the files as they are now, for `mark_as`."""
    return {_stamp(path, status) for _, path, status in _files(workspace, [])}


def mark_as(workspace: Workspace, baseline: set[bytes]) -> None:
    _write(workspace, _BASELINE, baseline)


def add_to_baseline(workspace: Workspace, paths: Iterable[str]) -> None:
    """Keep files that we have just written from counting as an unfinished run's work."""
    if (before := _read(workspace, _BASELINE)) is not None:
        ours = {_stamp(path, status) for path in paths if (status := workspace.files.stat(path))}
        _write(workspace, _BASELINE, before | ours)


def made(workspace: Workspace) -> list[bytes]:
    """Name the files that differ from the baseline so far."""
    if (before := _read(workspace, _BASELINE)) is None:
        return []
    files = _files(workspace, [])
    return [name_in(area, path) for area, path, now in files if _stamp(path, now) not in before]


def changed(workspace: Workspace) -> list[Change]:
    """List how the files differ from the baseline so far, by their stamps alone."""
    if (before := _read(workspace, _BASELINE)) is None:
        return []
    now = stamps(workspace)
    old, new, touched = (
        {os.fsdecode(stamp.split(b" ", 4)[-1]) for stamp in each}
        for each in (before, now, now - before)
    )
    return [
        Change(well_formed(p), "added" if p not in old else "changed" if p in new else "deleted")
        for p in sorted(touched | (old - new))
        if os.path.basename(p) not in _MADE_BY_TOOLS
    ]


def name_in(area: SafeDir, path: str) -> bytes:
    """Name a file together with its area, as in `workspace/report.md`."""
    return os.fsencode(f"{area.root.name}/{path}")


def unmark(workspace: Workspace) -> None:
    """Remove the baseline."""
    for name in (_BASELINE, _PAUSED):
        with suppress(OSError):
            (workspace.folder / name).unlink()


def pause(workspace: Workspace) -> None:
    """Record the run's own files before another session works in its bot's workspace."""
    if (before := _read(workspace, _BASELINE)) is None or _read(workspace, _PAUSED) is not None:
        return
    changed = {
        os.fsencode(path)
        for area, path, status in _files(workspace, [])
        if area is workspace.files and _stamp(path, status) not in before
    }
    _write(workspace, _PAUSED, changed)


def own_while_paused(workspace: Workspace) -> set[str] | None:
    """Return the files that the run had changed when it was paused, or None if it is not paused."""
    own = _read(workspace, _PAUSED)
    return None if own is None else set(map(os.fsdecode, own))


def unpause(workspace: Workspace) -> None:
    """Add what other sessions changed during the pause to the baseline."""
    if (own := _read(workspace, _PAUSED)) is None:
        return
    others = {
        _stamp(path, status)
        for area, path, status in _files(workspace, [])
        if area is workspace.files and os.fsencode(path) not in own
    }
    _write(workspace, _BASELINE, others.union(_read(workspace, _BASELINE) or ()))
    (workspace.folder / _PAUSED).unlink()


class Collected(NamedTuple):
    artifacts: list[Artifact]
    warnings: list[str]
    lost: list[str]
    """The files that should have been among the artifacts. The warnings say why they are not."""
    in_place: Collection[str] = ()
    """The artifacts whose files are in the output folder already, perhaps by another spelling."""


def collect(
    workspace: Workspace,
    limits: Limits,
    redactor: Redactor,
    own: Iterable[str],
    *,
    is_in_place: bool,
) -> Collected:
    """Store the files that the run made or changed. In the user's own folder, `own` names them.

    `is_in_place` says that the workspace is also the output folder.
    """
    unpause(workspace)
    if (before := _read(workspace, _BASELINE)) is None:
        raise FileNotFoundError(errno.ENOENT, f"{workspace.folder} was removed or damaged")
    artifacts: dict[str, Artifact] = {}
    given, room = given_so_far(workspace), limits.artifact_bytes
    unreadable: list[str] = []
    notes, lost = defaultdict[str, list[str]](list), list[str]()
    in_place = set[str]()

    def lose(area: SafeDir, name: str, reason: str) -> None:
        notes[reason].append(name)
        if not (is_in_place and area is workspace.files):
            lost.append(name)

    def beyond(limit: str) -> str:
        return f"{limits.exceeded(limit, 'The artifacts')} These stayed in {workspace.files.root}"

    for found, path, status in _files(workspace, unreadable, own):
        if _stamp(path, status) in before or _is_inner_link(workspace, found, path):
            continue
        name = free_name(well_formed(path), artifacts.get)
        if stat.S_ISDIR(status.st_mode) and path in unreadable:
            lose(found, name, _UNREADABLE)
        elif not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            if not (is_in_place or os.path.basename(path) in _MADE_BY_TOOLS):
                notes[_SKIPPED.format(workspace.files.root)].append(name)
        elif not (source := _source(workspace, found, path, status)):
            notes[_BROKEN_LINK].append(name)
        elif len(artifacts) == limits.artifact_files:
            lose(found, name, beyond("artifact_files"))
        elif source.status.st_size > room:
            lose(found, name, beyond("artifact_bytes"))
        else:
            try:
                source.area.open(source.path).close()  # or the store would be blamed for it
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
            same_name = artifacts.get(well_formed(path))
            if same_name and same_name.sha256 == blob.sha256:
                continue  # a skill's file that was delivered into the workspace before a crash
            if secret:
                notes[_REDACTED.format(secret)].append(name)
            artifacts[name] = Artifact(name, blob.size, blob.sha256, mode, bool(secret))
            room -= blob.size
            if is_in_place and found is workspace.files:
                in_place.add(name)
    if "." in unreadable:
        lose(workspace.files, "the workspace", _UNREADABLE)
    warnings = [f"{reason}: {some_of(names)}." for reason, names in notes.items()]
    return Collected(
        sorted(artifacts.values(), key=lambda each: each.path), warnings, lost, in_place
    )


class HoldsSecret(Exception):
    """A file holds a secret that cannot be redacted. The message is the secret's name."""


def without_secrets(
    read: Callable[[], Iterable[bytes]], redactor: Redactor
) -> tuple[Iterable[bytes], str | None]:
    """Return a file's redacted contents, and the name of a secret if it held one.

    Only text can be redacted without breaking it, so any other such file raises `HoldsSecret`.
    """
    if not (secret := redactor.found_in(read())):
        return read(), None
    if any(b"\0" in chunk for chunk in read()) or redactor.found_in(redactor.chunks(read())):
        raise HoldsSecret(secret)
    return redactor.chunks(read()), secret


def _mode(source: _Source, given: Input | None) -> int | None:
    """Choose a mode no more open than the file's or its input's. Only inputs stay executable."""
    above = (source.area.stat(str(each)) for each in Path(source.path).parents[:-1])
    mode = source.status.st_mode & (given.mode if given else 0o666)
    mode = copy_mode(mode, [folder.st_mode for folder in above if folder])
    if given and given.executable:
        return runnable(mode)
    return None if mode == 0o666 else mode


def _write(workspace: Workspace, name: str, values: set[bytes]) -> None:
    workspace.records.write_value(name, values, durable=True)


def _read(workspace: Workspace, name: str) -> set[bytes] | None:
    return workspace.records.read_value(name, set[bytes])


def _files(
    workspace: Workspace, unreadable: list[str], own: Iterable[str] | None = None
) -> Iterator[tuple[SafeDir, str, os.stat_result]]:
    """Find the files, links and skipped folders, except those that we put there."""
    for _, area, ours in workspace.areas()[:2]:  # the workspace and the skills
        not_entered = NotEntered()
        if workspace.is_private or area is workspace.skills:
            found = list(area.walk_files(not_entered=not_entered))
        else:
            paths = given_so_far(workspace) if own is None else own
            found = [(path, each) for path in paths if (each := area.stat(path))]
        found += [(path, each) for path in not_entered if path and (each := area.stat(path))]
        unreadable += [path or "." for path, error in not_entered.items() if error]
        for path, status in found:
            is_link = area is workspace.skills and stat.S_ISLNK(status.st_mode)
            is_alias = is_link and workspace.skills.holds_skills(os.path.dirname(path))
            if not (is_alias or path in ours or is_partial(path)):
                yield area, path, status


def _is_inner_link(workspace: Workspace, area: SafeDir, path: str) -> bool:
    """Whether it is a link within the user's own folder, which works where it is."""
    if workspace.is_private or area is not workspace.files or not area.link_target(path):
        return False
    return os.path.realpath(area.root / path).startswith(f"{area.root}/")


def _source(
    workspace: Workspace, area: SafeDir, path: str, status: os.stat_result
) -> _Source | None:
    """Find the file that has the contents: itself, or the one that a link leads to."""
    if stat.S_ISREG(status.st_mode):
        return _Source(area, path, status)
    with suppress(SkillyardError):
        area, path = workspace.locate(str(area.root / path), None)
        is_delivered = area in (workspace.files, workspace.skills)
        if is_delivered and (end := area.stat(path)) and stat.S_ISREG(end.st_mode):
            return _Source(area, path, end)
    return None


def _stamp(path: str, status: os.stat_result) -> bytes:
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return os.fsencode(f"{status.st_ino} {status.st_size} {times} {path}")
