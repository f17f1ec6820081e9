"""Reads a bot's lasting workspace without its lock, and follows no link. All calls block."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from skillyard.core.fs.safe_dir import SafeDir, is_partial
from skillyard.storage.blobs import Blobs
from skillyard.workspace.snapshot import Item


class LocalFiles:
    """The workspace as it is on this machine."""

    def __init__(self, root: Path) -> None:
        self.root, self._folder = str(root), SafeDir(root)

    def under(self, folder: str) -> dict[str, bool]:
        """List the files and links in a folder. Each is True if it is a regular file."""
        found = self._folder.walk_files(folder)
        return {path: stat.S_ISREG(it.st_mode) for path, it in found if not is_partial(path)}

    def chunks(self, path: str) -> Iterator[bytes]:
        return self._folder.chunks(path)


class SavedFiles:
    """The workspace as a cluster last saved it."""

    def __init__(self, root: Path, items: list[Item], blobs: Blobs) -> None:
        self.root, self._blobs = str(root), blobs
        self._hashes = {os.fsdecode(it.path): it.sha256 for it in items if it.sha256 or it.target}

    def under(self, folder: str) -> dict[str, bool]:
        return {p: bool(sha256) for p, sha256 in self._hashes.items() if p.startswith(f"{folder}/")}

    def chunks(self, path: str) -> Iterator[bytes]:
        return self._blobs.chunks(self._hashes[path])
