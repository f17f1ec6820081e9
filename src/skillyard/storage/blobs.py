"""Stores contents in a folder by their SHA-256. Writes are atomic, and reads are verified."""

import hashlib
import io
import os
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, NamedTuple

from skillyard.core.errors import SkillyardError
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.locks import try_lock, wait_for_lock
from skillyard.core.fs.safe_dir import chunks_of
from skillyard.core.fs.write import private_folder, sync, sync_path
from skillyard.core.limits import KIB

GRACE_S = 24 * 3600
"""How long a sweep spares an unreferenced blob, when others may be storing some."""


class Blob(NamedTuple):
    sha256: str
    size: int


def _create(partial: Path) -> IO[bytes]:
    return open(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o400), "wb", io.DEFAULT_BUFFER_SIZE)


class Blobs:
    is_shared = False
    """Whether they are a cluster's. That selects the `WorkspaceStore` and the `SkillSource`."""

    def __init__(self, folder: Path) -> None:
        self.home = folder.parent
        """The folder that also holds those of sessions and bots."""
        self._folder = folder

    def put(self, data: bytes) -> Blob:
        blob = Blob(hashlib.sha256(data).hexdigest(), len(data))
        return blob if self._renew(blob.sha256) else self.put_stream(io.BytesIO(data))

    def put_stream(self, source: IO[bytes]) -> Blob:
        return self.put_chunks(chunks_of(source))

    def put_chunks(self, chunks: Iterable[bytes]) -> Blob:
        with self._writing(chunks) as (blob, _):
            return blob

    @contextmanager
    def batch(self) -> Iterator[Callable[[bytes], str]]:
        """Yield a function that stores bytes and returns their hash. They appear as the block ends.

        To write many files and then sync them costs a fraction of syncing each as it is written.
        """
        written: dict[str, Path] = {}

        def put(data: bytes) -> str:
            sha256 = hashlib.sha256(data).hexdigest()
            if sha256 not in written and not self._renew(sha256):
                written[sha256] = partial = self._partial()
                with writing_to(self._folder), _create(partial) as file:
                    file.write(data)
            return sha256

        with writing_to(self._folder):
            private_folder(self._folder)
        try:
            yield put
            with writing_to(self._folder):
                for partial in written.values():
                    sync_path(partial)
                while written:
                    self._move_into_place(*written.popitem())
        finally:
            for partial in written.values():
                partial.unlink(missing_ok=True)

    def check(self) -> None:
        """Raise a `StorageFault` unless blobs can be stored now. It does not wait out an outage."""
        with writing_to(self.home), tempfile.TemporaryFile(dir=self.home) as file:
            file.write(bytes(64 * KIB))

    def fetch(self, hashes: Iterable[str]) -> None:
        """Download any of these that are not on this machine's disk yet."""

    def get(self, sha256: str) -> bytes:
        return b"".join(self.chunks(sha256))

    def chunks(self, sha256: str) -> Iterator[bytes]:
        """Yield the contents, and raise `blob_damaged` at the end if their hash is wrong."""
        digest = hashlib.sha256()
        try:
            with open(self._file(sha256), "rb", buffering=0) as file:
                for chunk in chunks_of(file):
                    digest.update(chunk)
                    yield chunk
        except FileNotFoundError:
            raise self._damaged(sha256) from None
        if digest.hexdigest() != sha256:
            raise self._damaged(sha256)

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """Keep `gc` from removing new blobs that no event refers to yet."""
        with writing_to(self._folder):
            private_folder(self._folder)
            lock = await wait_for_lock(self._folder, shared=True)
        with lock:
            yield

    @contextmanager
    def sweeping(self) -> Iterator[float]:
        """Yield the time before which a blob that nothing refers to is certainly unused."""
        with writing_to(self._folder):
            private_folder(self._folder)
        with (lock := try_lock(self._folder)) or nullcontext():
            yield time.time() + (1 if lock else -GRACE_S)

    def sweep(self, used: Collection[str], older_than: float, *, dry_run: bool) -> int:
        """Remove old blobs that are not `used`, and half-written ones. Returns the bytes freed."""
        freed = 0
        for path in (*self._folder.glob("??/*"), *self._folder.glob("partial-*")):
            with suppress(FileNotFoundError):
                status = path.stat()
                if path.parent.name + path.name not in used and status.st_mtime < older_than:
                    if not dry_run:
                        path.unlink()
                    freed += status.st_size
        return freed

    def holds(self, sha256: str) -> bool:
        return self._is_intact(sha256)

    def _is_intact(self, sha256: str) -> bool:
        """Whether its file on this machine has the right contents."""
        try:
            for _ in Blobs.chunks(self, sha256):
                pass
        except (SkillyardError, OSError):
            return False
        return True

    @contextmanager
    def _writing(self, chunks: Iterable[bytes]) -> Iterator[tuple[Blob, Path]]:
        """Write a temporary file and yield it. It becomes the blob unless the block raises."""
        digest = hashlib.sha256()
        partial = self._partial()
        with writing_to(self._folder):
            private_folder(self._folder)
            try:
                with _create(partial) as file:
                    for chunk in chunks:
                        digest.update(chunk)
                        file.write(chunk)
                    file.flush()
                    sync(file.fileno())  # before any event can refer to it
                    blob = Blob(digest.hexdigest(), file.tell())
                yield blob, partial
                self._move_into_place(blob.sha256, partial)
            finally:
                partial.unlink(missing_ok=True)

    def _partial(self) -> Path:
        return self._folder / f"partial-{secrets.token_hex(8)}"

    def _move_into_place(self, sha256: str, partial: Path) -> None:
        file = self._file(sha256)
        try:
            os.replace(partial, file)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(file), 0o700, exist_ok=True)
            os.replace(partial, file)

    def _renew(self, sha256: str) -> bool:
        """Return whether the blob is here. If so, touch it, so that a sweep takes it for new."""
        if is_here := self.holds(sha256):
            os.utime(self._file(sha256))
        return is_here

    def _file(self, sha256: str) -> str:
        """Return a blob's path as text: to make a `Path` costs as much as to read a small file."""
        return f"{self._folder}/{sha256[:2]}/{sha256[2:]}"

    def _path(self, sha256: str) -> Path:
        return Path(self._file(sha256))

    def _location(self, sha256: str) -> str:
        return self._file(sha256)

    def _damaged(self, sha256: str) -> SkillyardError:
        return SkillyardError(
            "blob_damaged",
            f"The stored file {self._location(sha256)} is missing or was altered.",
            "Restore it from a backup, or start a new run.",
        )
