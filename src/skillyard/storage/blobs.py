"""Contents by their SHA-256, in a folder. A blob is whole or absent, and is checked when read."""

import hashlib
import io
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from skillyard.core.errors import SkillyardError
from skillyard.storage.faults import writing_to

_CHUNK = 1 << 20


class Blob(NamedTuple):
    sha256: str
    size: int


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, data: bytes) -> Blob:
        blob = Blob(hashlib.sha256(data).hexdigest(), len(data))
        return blob if self._holds(blob.sha256) else self.put_stream(io.BytesIO(data))

    def put_stream(self, source: IO[bytes]) -> Blob:
        digest = hashlib.sha256()
        partial = self._folder / f"partial-{secrets.token_hex(8)}"
        with writing_to(self._folder):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            try:
                with open(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o400), "wb") as file:
                    while chunk := source.read(_CHUNK):
                        digest.update(chunk)
                        file.write(chunk)
                    file.flush()
                    os.fsync(file.fileno())  # before any event can refer to it
                    blob = Blob(digest.hexdigest(), file.tell())
                path = self._path(blob.sha256)
                path.parent.mkdir(0o700, exist_ok=True)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        return blob

    def get(self, sha256: str) -> bytes:
        return b"".join(self.chunks(sha256))

    def chunks(self, sha256: str) -> Iterator[bytes]:
        """The contents, then `blob_damaged` if they were not the right ones."""
        digest = hashlib.sha256()
        try:
            with self._path(sha256).open("rb") as file:
                while chunk := file.read(_CHUNK):
                    digest.update(chunk)
                    yield chunk
        except FileNotFoundError:
            raise self._damaged(sha256) from None
        if digest.hexdigest() != sha256:
            raise self._damaged(sha256)

    def _holds(self, sha256: str) -> bool:
        try:
            self.get(sha256)
        except (SkillyardError, OSError):
            return False
        return True

    def _path(self, sha256: str) -> Path:
        return self._folder / sha256[:2] / sha256[2:]

    def _damaged(self, sha256: str) -> SkillyardError:
        return SkillyardError(
            "blob_damaged",
            f"The stored file {self._path(sha256)} is missing or was altered.",
            "Restore it from a backup, or start a new run.",
        )
