"""Where an import keeps what it has read until all is checked. A misfit raises `ValueError`."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from skillyard.admin.bot_archive.files import CHUNK_BYTES, Unpacked, check_path
from skillyard.core import export_format as f
from skillyard.core.limits import MIB
from skillyard.core.text import shorten
from skillyard.skills.snapshot import Snapshot
from skillyard.storage.blobs import Blobs

_PARSED_BYTES = 256 * MIB


class Staging:
    def __init__(self, folder: Path) -> None:
        self._blobs, self.workspace = folder / "blobs", folder / "workspace"
        self._blobs.mkdir()
        self.files = Unpacked(self.workspace)
        self._rows, self._chunks = (folder / "rows").open("w+b"), (folder / "chunks").open("w+b")
        self._digest = hashlib.sha256()

    def close(self) -> None:
        with self._chunks:
            self._rows.close()

    def add_row(self, record: f.Row) -> None:
        self._rows.write(msgspec.json.encode(record) + b"\n")

    def rows(self) -> Iterator[f.Row]:
        self._rows.seek(0)
        return map(msgspec.json.Decoder[f.Row](f.Row).decode, self._rows)

    def add_chunk(self, data: bytes) -> None:
        self._chunks.write(data)
        self._digest.update(data)

    @property
    def has_chunks(self) -> bool:
        return bool(self._chunks.tell())

    def take_chunks(self, sha256: str) -> Iterator[bytes]:
        if self._digest.hexdigest() != sha256:
            raise ValueError("the chunks before it do not have its sha256")
        self._chunks.seek(0)
        while chunk := self._chunks.read(CHUNK_BYTES):
            yield chunk
        self._chunks.seek(0)
        self._chunks.truncate()
        self._digest = hashlib.sha256()

    def add_blob(self, sha256: str) -> None:
        with (self._blobs / sha256).open("wb") as file:
            file.writelines(self.take_chunks(sha256))

    def require_blob(self, sha256: str) -> Path:
        """Even if the store has it: knowing a hash gives no right to another scope's file."""
        if not (re.fullmatch("[0-9a-f]{64}", sha256) and (self._blobs / sha256).exists()):
            raise ValueError(f"it needs the blob {shorten(sha256, 80)!r}, which did not come first")
        return self._blobs / sha256

    def read_blob(self, sha256: str) -> bytes:
        if (path := self.require_blob(sha256)).stat().st_size > _PARSED_BYTES:
            raise ValueError(f"its blob is over {_PARSED_BYTES // MIB} MiB")
        return path.read_bytes()

    def snapshot(self, digest: str) -> Snapshot:
        lines = self.read_blob(digest.removeprefix("sha256:")).decode().split("\n")[:-1]
        snapshot = Snapshot({line[66:]: line[:64] for line in lines})
        if snapshot.digest != digest:
            raise ValueError("its digest is not that of a skill's listing")
        for path in snapshot.files:
            check_path(path)
        return snapshot

    def store_blobs(self, blobs: Blobs) -> Iterator[None]:
        """A step for each."""
        with os.scandir(self._blobs) as entries:
            for entry in entries:
                with open(entry, "rb") as file:
                    blobs.put_stream(file)
                yield
