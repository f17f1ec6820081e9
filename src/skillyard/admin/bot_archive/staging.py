"""Holds what an import has read, until all of it is checked. Bad records raise `ValueError`."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote_to_bytes

import msgspec

from skillyard.core import export_format as f
from skillyard.core.fs.safe_dir import SafeDir, chunks_of
from skillyard.core.limits import MIB
from skillyard.core.text import shorten
from skillyard.skills.snapshot import Snapshot
from skillyard.storage.blobs import Blobs

_PARSED_BYTES = 256 * MIB


class Staging:
    """Rows, blobs and a workspace, in a new folder that nothing else writes to."""

    def __init__(self, folder: Path) -> None:
        self._blobs, self.workspace = folder / "blobs", folder / "workspace"
        self._blobs.mkdir()
        self.workspace.mkdir(0o700)
        self._files = SafeDir(self.workspace)
        self._late_modes: list[tuple[Path, int]] = []
        """The modes to set at the end, of folders that could not be filled with them."""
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

    def _take_chunks(self, sha256: str) -> Iterator[bytes]:
        if self._digest.hexdigest() != sha256:
            raise ValueError("the chunks before it do not have its sha256")
        self._chunks.seek(0)
        yield from chunks_of(self._chunks)
        self._chunks.seek(0)
        self._chunks.truncate()
        self._digest = hashlib.sha256()

    def add_blob(self, sha256: str) -> None:
        with (self._blobs / sha256).open("wb") as file:
            file.writelines(self._take_chunks(sha256))

    def require_blob(self, sha256: str) -> Path:
        """Find a blob of the export itself. One that is stored here may be another scope's."""
        if not (re.fullmatch("[0-9a-f]{64}", sha256) and (self._blobs / sha256).exists()):
            raise ValueError(f"it needs the blob {shorten(sha256, 80)!r}, which did not come first")
        return self._blobs / sha256

    def read_blob(self, sha256: str) -> bytes:
        if (path := self.require_blob(sha256)).stat().st_size > _PARSED_BYTES:
            raise ValueError(f"its blob is over {_PARSED_BYTES // MIB} MiB")
        return path.read_bytes()

    def snapshot(self, digest: str) -> Snapshot:
        snapshot = Snapshot.parse(self.read_blob(digest.removeprefix("sha256:")))
        if snapshot.digest != digest:
            raise ValueError("its digest is not that of a skill's listing")
        for path in snapshot.files:
            check_path(path)
        return snapshot

    def store_blobs(self, blobs: Blobs) -> Iterator[None]:
        """Put the staged blobs into the store, yielding after each."""
        with os.scandir(self._blobs) as entries:
            for entry in entries:
                with open(entry, "rb") as file:
                    blobs.put_stream(file)
                yield

    def add_folder(self, record: f.Folder) -> None:
        path = self.workspace / self._new_path(record.path)
        path.mkdir()
        path.chmod(record.mode | 0o700)
        if record.mode & 0o700 != 0o700:
            self._late_modes.append((path, record.mode))

    def add_file(self, record: f.File) -> None:
        path, chunks = self._new_path(record.path), self._take_chunks(record.sha256)
        self._files.write(path, chunks, mtime_ns=record.modified_at * 10**6)
        (self.workspace / path).chmod(record.mode)

    def add_link(self, record: f.Link) -> None:
        self._files.link(self._new_path(record.path), os.fsdecode(unquote_to_bytes(record.target)))

    def finish(self) -> None:
        for path, mode in reversed(self._late_modes):
            path.chmod(mode)

    def _new_path(self, encoded: str) -> str:
        """Decode a path, and check that it is a free name in a real folder."""
        check_path(path := os.fsdecode(raw := unquote_to_bytes(encoded)))
        if len(raw) > f.PATH_BYTES:
            raise ValueError(f"the path is over {f.PATH_BYTES:,} bytes")
        above = self._files.stat(os.path.dirname(path))
        if not (above and stat.S_ISDIR(above.st_mode)):
            raise ValueError(f"{shorten(encoded, 80)!r} is in no folder that came before")
        if self._files.stat(path):
            raise ValueError(f"{shorten(encoded, 80)!r} came before")
        return path


def check_path(path: str) -> None:
    if "\0" in path or {"", ".", ".."} & set(path.split("/")):
        raise ValueError(f"{shorten(path, 80)!r} is not a plain path beneath its folder")
