"""Copies artifacts to an output folder, without harming what is there."""

import asyncio
import os
import stat
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import msgspec

from skillyard.core.aio import interruptible
from skillyard.core.errors import SkillyardError
from skillyard.core.events import RunStarted
from skillyard.core.fs.faults import needing_room
from skillyard.core.fs.safe_dir import SafeDir, free_name
from skillyard.core.results import Artifact
from skillyard.storage.ledger import Ledger
from skillyard.workspace.folders import output_folder


async def copy_out(
    artifacts: list[Artifact],
    out: SafeDir,
    run: RunStarted,
    ledger: Ledger,
    warnings: list[str],
    session_id: str | None = None,
) -> AsyncIterator[Artifact]:
    """Write each artifact to `out`, and yield it under the name it got. A retry gives the same.

    A file is replaced only if it is another run's artifact, untouched, and not an input. With a
    `session_id`, that run must be of this session.
    """
    inputs = {given.sha256 for given in run.inputs}
    if artifacts:
        output_folder(out.root)  # a link may have appeared since the run began
    artifacts = await asyncio.to_thread(_unblocked, out, artifacts, warnings)
    names = {artifact.path for artifact in artifacts}
    await asyncio.to_thread(_discard_partials, out, names)
    for artifact in artifacts:
        there = await asyncio.to_thread(_as_artifact, out, artifact.path)
        # In the user's own workspace, the file that a redacted artifact was made from is in place.
        is_original = artifact.redacted and str(out.root) == run.workspace
        if there and (there.sha256 == artifact.sha256 or is_original):
            yield artifact
            continue
        if there and (there.sha256 in inputs or not await ledger.has_artifact(there, session_id)):
            name = await asyncio.to_thread(_name_beside, out, artifact, names)
            warnings.append(f"{artifact.path} was there already, so the new one is {name}.")
            names.add(name)
            artifact = msgspec.structs.replace(artifact, path=name)
        await interruptible(_write, out, artifact, ledger)
        yield artifact


def _unblocked(out: SafeDir, artifacts: list[Artifact], warnings: list[str]) -> list[Artifact]:
    """Rename each folder whose name is that of a file, in `out` or among the artifacts."""
    files = {artifact.path for artifact in artifacts}
    folders = {str(folder) for path in files for folder in Path(path).parents}
    places = {"": ""}

    def blocked(name: str) -> bool:
        return name in files or bool((there := out.stat(name)) and not stat.S_ISDIR(there.st_mode))

    def placed(path: str) -> str:
        above, name = os.path.split(path)
        return os.path.join(places[above], name)

    for folder in sorted(folders - {"."}):  # A folder sorts before all that is in it.
        wanted = places[folder] = placed(folder)
        if blocked(wanted):
            places[folder] = free_name(wanted, lambda name: blocked(name) or name in folders)
            folders.add(places[folder])
            warnings.append(f"{wanted} is a file, so the folder of that name is {places[folder]}.")
    return [msgspec.structs.replace(each, path=placed(each.path)) for each in artifacts]


def _discard_partials(out: SafeDir, names: set[str]) -> None:
    for folder in set(map(os.path.dirname, names)):
        with suppress(OSError):
            out.discard_partials(os.path.join(folder, name) for name in out.listing(folder))


def _name_beside(out: SafeDir, artifact: Artifact, names: set[str]) -> str:
    def taken(name: str) -> bool:
        there = None if name in names else _as_artifact(out, name)
        return name in names or (there is not None and there.sha256 != artifact.sha256)

    return free_name(artifact.path, taken)


def _as_artifact(out: SafeDir, path: str) -> Artifact | None:
    """Describe what is at `path` now. If that is no readable file, it equals no artifact."""
    if not (status := out.stat(path)):
        return None
    try:
        return Artifact(path, status.st_size, out.sha256(path))
    except OSError:
        return Artifact(path, 0, "")


def _write(out: SafeDir, artifact: Artifact, ledger: Ledger) -> None:
    try:
        with needing_room(out.root):
            out.root.mkdir(parents=True, exist_ok=True)
            old = out.stat(artifact.path)  # its owner may have closed it to others
            mode = (artifact.mode or 0o666) & (old.st_mode | 0o700 if old else 0o777) & 0o777
            out.write(artifact.path, ledger.blobs.chunks(artifact.sha256), mode, durable=True)
    except OSError as error:
        message = f"Cannot write {out.root / artifact.path}: {error.strerror}."
        raise SkillyardError("folder_unwritable", message, "Make it writable.") from None
