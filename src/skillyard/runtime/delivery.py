"""Copies a run's artifacts to its output folder, without harming what is there."""

import asyncio
import hashlib
from pathlib import Path

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import RunStarted
from skillyard.core.results import Artifact
from skillyard.sandbox.beneath import Beneath, free_name
from skillyard.storage.ledger import Ledger


async def deliver(
    artifacts: list[Artifact], run: RunStarted, ledger: Ledger, warnings: list[str]
) -> list[Artifact]:
    """The artifacts under the names that they got.

    A file is replaced only if it is an earlier run's artifact, untouched, and no input of this one.
    """
    out = Beneath(Path(run.out_dir))
    inputs = {given.sha256 for given in run.inputs}
    names = {artifact.path for artifact in artifacts}
    delivered = []
    for artifact in artifacts:
        there = await asyncio.to_thread(_as_artifact, out, artifact.path)
        if (
            there
            and there != artifact
            and (there.sha256 in inputs or not await ledger.has_artifact(there))
        ):
            name = free_name(artifact.path, lambda name: name in names or out.stat(name))
            warnings.append(f"{artifact.path} was there already, so the new one is {name}.")
            artifact = msgspec.structs.replace(artifact, path=name)
        if there != artifact:
            await asyncio.to_thread(_write, out, artifact, ledger)
        delivered.append(artifact)
    return delivered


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
        out.root.mkdir(parents=True, exist_ok=True)
        out.write(artifact.path, ledger.blobs.chunks(artifact.sha256))
    except OSError as error:
        message = f"Cannot write {out.root / artifact.path}: {error.strerror}."
        raise SkillyardError("folder_unwritable", message) from None
