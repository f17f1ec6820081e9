"""Contents by their SHA-256, in a folder. A blob is whole or absent, and is checked when read."""

import hashlib
import io
import os
import secrets
import time
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, NamedTuple

from skillyard.core.errors import SkillyardError
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.locks import try_lock, wait_for_lock
from skillyard.core.fs.safe_dir import chunks_of
from skillyard.core.fs.write import private_folder

GRACE_S = 24 * 3600


class Blob(NamedTuple):
    sha256: str
    size: int


class Blobs:
    is_shared = False
    """Whether other machines have them too. A run then keeps its skills and its files here."""

    def __init__(self, folder: Path) -> None:
        self.home = folder.parent
        """Sessions and bots have their folders in it."""
        self._folder = folder
        self._lock = folder.with_suffix(".lock")

    def put(self, data: bytes) -> Blob:
        blob = Blob(hashlib.sha256(data).hexdigest(), len(data))
        return blob if self._renew(blob.sha256) else self.put_stream(io.BytesIO(data))

    def put_stream(self, source: IO[bytes]) -> Blob:
        return self.put_chunks(chunks_of(source))

    def put_chunks(self, chunks: Iterable[bytes]) -> Blob:
        with self._arriving(chunks) as (blob, _):
            return blob

    def fetch(self, hashes: Iterable[str]) -> None:
        """Have these at hand, so that reading one waits for nothing but the disk."""

    def get(self, sha256: str) -> bytes:
        return b"".join(self.chunks(sha256))

    def chunks(self, sha256: str) -> Iterator[bytes]:
        """The contents, then `blob_damaged` if they were not the right ones."""
        digest = hashlib.sha256()
        try:
            with self._path(sha256).open("rb") as file:
                for chunk in chunks_of(file):
                    digest.update(chunk)
                    yield chunk
        except FileNotFoundError:
            raise self._damaged(sha256) from None
        if digest.hexdigest() != sha256:
            raise self._damaged(sha256)

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """Held while blobs may be put that no event refers to yet."""
        with writing_to(self._lock):
            lock = await wait_for_lock(self._lock, shared=True)
        with lock:
            yield

    @contextmanager
    def sweeping(self) -> Iterator[float]:
        """Yield the time before which a blob that nothing refers to is certainly unused."""
        with (lock := try_lock(self._lock)) or nullcontext():
            yield time.time() + (1 if lock else -GRACE_S)

    def sweep(self, used: Collection[str], older_than: float) -> int:
        """Remove the others, and what a crash left half written. Gives the bytes freed."""
        freed = 0
        for path in (*self._folder.glob("??/*"), *self._folder.glob("partial-*")):
            with suppress(FileNotFoundError):
                status = path.stat()
                if path.parent.name + path.name not in used and status.st_mtime < older_than:
                    path.unlink()
                    freed += status.st_size
        return freed

    def holds(self, sha256: str) -> bool:
        try:
            self.get(sha256)
        except (SkillyardError, OSError):
            return False
        return True

    @contextmanager
    def _arriving(self, chunks: Iterable[bytes]) -> Iterator[tuple[Blob, Path]]:
        """Gives the file that they were written to. It gets its name unless the block raises."""
        digest = hashlib.sha256()
        partial = self._folder / f"partial-{secrets.token_hex(8)}"
        with writing_to(self._folder):
            private_folder(self._folder)
            try:
                with open(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o400), "wb") as file:
                    for chunk in chunks:
                        digest.update(chunk)
                        file.write(chunk)
                    file.flush()
                    os.fsync(file.fileno())  # before any event can refer to it
                    blob = Blob(digest.hexdigest(), file.tell())
                yield blob, partial
                path = self._path(blob.sha256)
                path.parent.mkdir(0o700, exist_ok=True)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    def _renew(self, sha256: str) -> bool:
        """If it is here, see to it that a sweep takes it for new."""
        if is_here := self.holds(sha256):
            os.utime(self._path(sha256))
        return is_here

    def _path(self, sha256: str) -> Path:
        return self._folder / sha256[:2] / sha256[2:]

    def _place(self, sha256: str) -> str:
        return str(self._path(sha256))

    def _damaged(self, sha256: str) -> SkillyardError:
        return SkillyardError(
            "blob_damaged",
            f"The stored file {self._place(sha256)} is missing or was altered.",
            "Restore it from a backup, or start a new run.",
        )
