"""Copies a run's artifacts to its output folder, without harming what is there."""

import asyncio
import os
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from skillyard.core.aio import interruptible
from skillyard.core.errors import SkillyardError
from skillyard.core.events import RunStarted
from skillyard.core.fs.faults import needing_room
from skillyard.core.fs.safe_dir import SafeDir, free_name
from skillyard.core.redaction import Redactor
from skillyard.core.results import Artifact, RunResult
from skillyard.core.settings import Settings
from skillyard.runtime.preflight import redactor_for
from skillyard.storage.blobs import Blobs
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.workspace.artifacts import HoldsSecret, without_secrets
from skillyard.workspace.folders import output_folder


async def deliver(
    artifacts: list[Artifact], journal: Journal, ledger: Ledger, warnings: list[str]
) -> AsyncIterator[Artifact]:
    """Each artifact as it arrives, under the name that it got. Done again, it gets the same one."""
    artifacts, started = _redacted(artifacts, journal.redactor), journal.started
    if started.out_dir is None:
        for artifact in artifacts:
            yield artifact
        return
    out = SafeDir(Path(started.out_dir), journal.session_id)
    async for artifact in _placed(artifacts, out, started, ledger, warnings):
        yield artifact


async def download(
    result: RunResult, folder: Path, ledger: Ledger, settings: Settings
) -> RunResult:
    """As if `folder` had been its output folder."""
    started, redactor = await _start_of(result.run_id, ledger, settings)
    out, warnings = SafeDir(folder, result.session_id), list(result.warnings)
    artifacts, refusals = [], []
    async with ledger.blobs.in_use():
        for each in result.artifacts:
            try:
                artifacts.append(await interruptible(_cleared, each, ledger.blobs, redactor))
            except SkillyardError as error:
                refusals.append(error)
            else:
                if artifacts[-1] != each:
                    warnings.append(f"A secret's value is redacted in {each.path}.")
        placed = [each async for each in _placed(artifacts, out, started, ledger, warnings)]
    if refusals:
        raise refusals[0]
    out_dir = str(folder) if placed else None
    return msgspec.structs.replace(result, out_dir=out_dir, artifacts=placed, warnings=warnings)


async def contents(
    run_id: str, artifact: Artifact, ledger: Ledger, settings: Settings
) -> Iterator[bytes]:
    _, redactor = await _start_of(run_id, ledger, settings)
    artifact = await interruptible(_cleared, artifact, ledger.blobs, redactor)
    return ledger.blobs.chunks(artifact.sha256)


def with_secrets_of(settings: Settings, other: Settings) -> Settings:
    names = (name for each in (settings, other, *other.grants.values()) for name in each.secrets)
    return msgspec.structs.replace(settings, secrets=tuple(dict.fromkeys(names)))


async def _start_of(run_id: str, ledger: Ledger, host: Settings) -> tuple[RunStarted, Redactor]:
    [first] = await ledger.trace(run_id, 0, 1)
    return first.data, redactor_for(with_secrets_of(host, first.data.settings))


def _cleared(artifact: Artifact, blobs: Blobs, redactor: Redactor) -> Artifact:
    """It may have been stored before a value in it was known as a secret."""
    try:
        read = partial(blobs.chunks, artifact.sha256)
        chunks, secret = without_secrets(read, redactor)
    except HoldsSecret as error:
        message = f"{artifact.path} holds the value of {error}, which cannot be redacted in it."
        fix = "Make the file again without the value."
        raise SkillyardError("delivery_incomplete", message, fix) from None
    if not secret:
        return artifact
    blob = blobs.put_chunks(chunks)
    return Artifact(artifact.path, blob.size, blob.sha256, artifact.mode, redacted=True)


async def _placed(
    artifacts: list[Artifact], out: SafeDir, run: RunStarted, ledger: Ledger, warnings: list[str]
) -> AsyncIterator[Artifact]:
    """A file is replaced only if it is another run's artifact, untouched, and not an input."""
    inputs = {given.sha256 for given in run.inputs}
    if artifacts:
        output_folder(out.root)  # a link may have appeared since the run began
    artifacts = await asyncio.to_thread(_unblocked, out, artifacts, warnings)
    names = {artifact.path for artifact in artifacts}
    await asyncio.to_thread(_recover, out, names)
    for artifact in artifacts:
        there = await asyncio.to_thread(_as_artifact, out, artifact.path)
        # In the user's own workspace, the file that a redacted artifact was made from is in place.
        is_original = artifact.redacted and str(out.root) == run.workspace
        if there and (there.sha256 == artifact.sha256 or is_original):
            yield artifact
            continue
        if there and (there.sha256 in inputs or not await ledger.has_artifact(there)):
            name = await asyncio.to_thread(_name_beside, out, artifact, names)
            warnings.append(f"{artifact.path} was there already, so the new one is {name}.")
            names.add(name)
            artifact = msgspec.structs.replace(artifact, path=name)
        await interruptible(_write, out, artifact, ledger)
        yield artifact


def _redacted(artifacts: list[Artifact], redactor: Redactor) -> list[Artifact]:
    named: dict[str, Artifact] = {}
    for artifact in artifacts:
        name = free_name(redactor.text(artifact.path), named.get)
        named[name] = msgspec.structs.replace(artifact, path=name)
    return list(named.values())


def _unblocked(out: SafeDir, artifacts: list[Artifact], warnings: list[str]) -> list[Artifact]:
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


def _recover(out: SafeDir, names: set[str]) -> None:
    for folder in set(map(os.path.dirname, names)):
        with suppress(OSError):
            out.discard_partials(os.path.join(folder, name) for name in out.listing(folder))


def _name_beside(out: SafeDir, artifact: Artifact, names: set[str]) -> str:
    def taken(name: str) -> bool:
        there = None if name in names else _as_artifact(out, name)
        return name in names or (there is not None and there.sha256 != artifact.sha256)

    return free_name(artifact.path, taken)


def _as_artifact(out: SafeDir, path: str) -> Artifact | None:
    """What has this name now. If that is no readable file, it equals no artifact."""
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
