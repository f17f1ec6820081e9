"""Finds the files that a run made or changed, and stores them."""

import os
import stat
from collections.abc import Iterator

import msgspec

from skillyard.core.limits import Limits
from skillyard.core.results import Artifact
from skillyard.core.text import counted, some_of, well_formed
from skillyard.sandbox.beneath import Beneath, free_name, is_partial
from skillyard.sandbox.workspace import Workspace
from skillyard.storage.blobs import Blobs
from skillyard.storage.faults import writing_to


def mark(workspace: Workspace) -> None:
    """Note how every file stands, reading none. On disk, so that the note outlives a crash."""
    stamps = [_stamp(path, status) for _, path, status in _files(workspace, [])]
    with writing_to(workspace.folder):
        own = Beneath(workspace.folder)
        own.discard_partials(own.listing(""))
        own.write("baseline", [msgspec.msgpack.encode(stamps)], durable=True)


def collect(workspace: Workspace, blobs: Blobs, limits: Limits) -> tuple[list[Artifact], list[str]]:
    """The files that differ from the mark, and a warning for any that could not be taken."""
    try:
        note = (workspace.folder / "baseline").read_bytes()
        before = msgspec.msgpack.decode(note, type=set[bytes])
    except (FileNotFoundError, msgspec.DecodeError):
        return [], [f"No files were delivered: {workspace.folder} was removed or damaged."]
    artifacts: dict[str, Artifact] = {}
    unreadable: list[str] = []
    beyond: dict[str, list[str]] = {"artifact_files": [], "artifact_bytes": []}
    room = limits.artifact_bytes
    for area, path, status in _files(workspace, unreadable):
        if _stamp(path, status) in before:
            continue
        name = free_name(well_formed(path), artifacts.get)
        if len(artifacts) == limits.artifact_files:
            beyond["artifact_files"].append(name)
        elif status.st_size > room:
            beyond["artifact_bytes"].append(name)
        else:
            try:
                with area.open(path) as file:
                    blob = blobs.put_stream(file)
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
    if unreadable:
        warnings.append(f"Could not be read, so not delivered: {well_formed(some_of(unreadable))}.")
    return sorted(artifacts.values(), key=lambda artifact: artifact.path), warnings


def _files(
    workspace: Workspace, unreadable: list[str]
) -> Iterator[tuple[Beneath, str, os.stat_result]]:
    for area in (workspace.files, workspace.skills):
        for path, status in area.walk(unreadable):
            is_pinned = area is workspace.skills and path in workspace.skills.pinned
            if stat.S_ISREG(status.st_mode) and not is_pinned and not is_partial(path):
                yield area, path, status


def _stamp(path: str, status: os.stat_result) -> bytes:
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return os.fsencode(f"{status.st_ino} {status.st_size} {times} {path}")
