"""Copies a run's artifacts to its output folder, without harming what is there."""

import asyncio
import hashlib
import os
import stat
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import RunStarted
from skillyard.core.redaction import Redactor
from skillyard.core.results import Artifact, RunResult
from skillyard.sandbox.beneath import Beneath, free_name
from skillyard.storage.faults import needing_room
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger


async def deliver(
    artifacts: list[Artifact], journal: Journal, ledger: Ledger, warnings: list[str]
) -> AsyncIterator[Artifact]:
    """Each artifact as it arrives, under the name that it got. Done again, it gets the same one."""
    artifacts, started = _redacted(artifacts, journal.redactor), journal.started
    if started.out_dir is None:
        for artifact in artifacts:
            yield artifact
        return
    out = Beneath(Path(started.out_dir), journal.session_id)
    async for artifact in _placed(artifacts, out, started, ledger, warnings):
        yield artifact


async def download(result: RunResult, folder: Path, ledger: Ledger) -> RunResult:
    """As if `folder` had been its output folder."""
    [first] = await ledger.trace(result.run_id, 0, 1)
    out, warnings = Beneath(folder, result.session_id), list(result.warnings)
    placed = [each async for each in _placed(result.artifacts, out, first.data, ledger, warnings)]
    out_dir = str(folder) if placed else None
    return msgspec.structs.replace(result, out_dir=out_dir, artifacts=placed, warnings=warnings)


async def _placed(
    artifacts: list[Artifact], out: Beneath, run: RunStarted, ledger: Ledger, warnings: list[str]
) -> AsyncIterator[Artifact]:
    """A file is replaced only if it is another run's artifact, untouched, and not an input."""
    inputs = {given.sha256 for given in run.inputs}
    artifacts = await asyncio.to_thread(_unblocked, out, artifacts, warnings)
    names = {artifact.path for artifact in artifacts}
    await asyncio.to_thread(_recover, out, names)
    for artifact in artifacts:
        there = await asyncio.to_thread(_as_artifact, out, artifact.path)
        if (
            there
            and there != artifact
            and (there.sha256 in inputs or not await ledger.has_artifact(there))
        ):
            name = await asyncio.to_thread(_name_beside, out, artifact, names)
            warnings.append(f"{artifact.path} was there already, so the new one is {name}.")
            names.add(name)
            artifact = msgspec.structs.replace(artifact, path=name)
        if there != artifact:
            await asyncio.to_thread(_write, out, artifact, ledger)
        yield artifact


def _redacted(artifacts: list[Artifact], redactor: Redactor) -> list[Artifact]:
    named: dict[str, Artifact] = {}
    for artifact in artifacts:
        name = free_name(redactor.text(artifact.path), named.get)
        named[name] = msgspec.structs.replace(artifact, path=name)
    return list(named.values())


def _unblocked(out: Beneath, artifacts: list[Artifact], warnings: list[str]) -> list[Artifact]:
    """With another name for each folder whose own is a file's, in `out` or among the artifacts."""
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


def _recover(out: Beneath, names: set[str]) -> None:
    for folder in set(map(os.path.dirname, names)):
        with suppress(OSError):
            out.discard_partials(os.path.join(folder, name) for name in out.listing(folder))


def _name_beside(out: Beneath, artifact: Artifact, names: set[str]) -> str:
    def taken(name: str) -> bool:
        there = None if name in names else _as_artifact(out, name)
        return name in names or (there is not None and there.sha256 != artifact.sha256)

    return free_name(artifact.path, taken)


def _as_artifact(out: Beneath, path: str) -> Artifact | None:
    """What has this name now. If that is no readable file, it equals no artifact."""
    if not out.stat(path):
        return None
    digest = hashlib.sha256()
    try:
        with out.open(path) as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
            return Artifact(path, file.tell(), digest.hexdigest())
    except OSError:
        return Artifact(path, 0, "")


def _write(out: Beneath, artifact: Artifact, ledger: Ledger) -> None:
    try:
        with needing_room(out.root):
            out.root.mkdir(parents=True, exist_ok=True)
            out.write(artifact.path, ledger.blobs.chunks(artifact.sha256), durable=True)
    except OSError as error:
        message = f"Cannot write {out.root / artifact.path}: {error.strerror}."
        raise SkillyardError("folder_unwritable", message, "Make it writable.") from None
