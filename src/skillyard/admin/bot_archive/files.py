"""A bot's workspace as records, and back. No link is followed either way."""

import errno
import hashlib
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from skillyard.core import export_format as f
from skillyard.core.fs.safe_dir import SafeDir, is_partial
from skillyard.core.redaction import Redactor
from skillyard.core.text import shorten
from skillyard.workspace.secret_files import HoldsSecret, without_secrets

CHUNK_BYTES = 1 << 20
_PATH_BYTES = 2048  # with the home's own path before it, still one that the system takes


class Notes(NamedTuple):
    left_out: list[str]
    redacted: list[str]


def records_of(
    files: SafeDir,
    lent: Collection[str],
    redactor: Redactor,
    had_secret: Collection[str],
    notes: Notes,
) -> Iterator[f.Record]:
    """Each folder before what is in it. Unlike among artifacts, `.git` and packages count.

    A file that `had_secret` is left out if the value cannot be found: it may be unset or renewed.
    """
    pending = [("", status)] if (status := files.stat("")) else []
    while pending:
        path, status = pending.pop()
        if path in lent or is_partial(path):
            continue
        name, shown = _encoded(path), shorten(_encoded(redactor.text(path)) or ".", 80)
        records: Iterable[f.Record]
        try:
            if len(os.fsencode(path)) > _PATH_BYTES:
                raise OSError(errno.ENAMETOOLONG, "Its path is too long")
            target = files.link_target(path)
            if secret := redactor.found_in([os.fsencode(f"{path}\0{target or ''}")]):
                raise HoldsSecret(secret)
            if stat.S_ISDIR(status.st_mode):
                inside = reversed(files.listing(path).items())
                pending += [(os.path.join(path, each), found) for each, found in inside]
                records = [f.Folder(name, status.st_mode & 0o777)] if path else []
            elif target:
                records = [f.Link(name, _encoded(target))]
            else:
                files.open(path).close()  # to fail now, and not halfway through its records
                read = partial(files.chunks, path)
                chunks, secret = without_secrets(read, redactor)
                if path in had_secret and not secret:
                    raise HoldsSecret("a secret")
                notes.redacted.extend([shown] if secret else [])
                records = _contents(chunks, name, status)
        except HoldsSecret as error:
            notes.left_out.append(f"{shown} (it holds the value of {error})")
        except OSError as error:
            notes.left_out.append(f"{shown} ({error.strerror})")
        else:
            yield from records


class Unpacked:
    """A new folder that nothing else writes to. A record that does not fit raises `ValueError`."""

    def __init__(self, root: Path) -> None:
        root.mkdir(0o700)
        self._files = SafeDir(root)
        self._closed: list[tuple[Path, int]] = []
        """Folders whose own mode would keep us from filling them."""

    def folder(self, record: f.Folder) -> None:
        path = self._files.root / self._new(record.path)
        path.mkdir()
        path.chmod(record.mode | 0o700)
        if record.mode & 0o700 != 0o700:
            self._closed.append((path, record.mode))

    def file(self, record: f.File, chunks: Iterable[bytes]) -> None:
        self._files.write(name := self._new(record.path), chunks)
        os.utime(path := self._files.root / name, ns=(record.modified_at * 10**6,) * 2)
        path.chmod(record.mode)

    def link(self, record: f.Link) -> None:
        self._files.link(self._new(record.path), _decoded(record.target))

    def finish(self) -> None:
        for path, mode in reversed(self._closed):
            path.chmod(mode)

    def _new(self, encoded: str) -> str:
        """A free name in a real folder."""
        check_path(path := _decoded(encoded))
        if len(os.fsencode(path)) > _PATH_BYTES:
            raise ValueError(f"the path is over {_PATH_BYTES:,} bytes")
        above = self._files.stat(os.path.dirname(path))
        if not (above and stat.S_ISDIR(above.st_mode)):
            raise ValueError(f"{shorten(encoded, 80)!r} is in no folder that came before")
        if self._files.stat(path):
            raise ValueError(f"{shorten(encoded, 80)!r} came before")
        return path


def check_path(path: str) -> None:
    if "\0" in path or {"", ".", ".."} & set(path.split("/")):
        raise ValueError(f"{shorten(path, 80)!r} is not a plain path beneath its folder")


def _contents(chunks: Iterable[bytes], name: str, status: os.stat_result) -> Iterator[f.Record]:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
        yield f.Chunk(chunk)
    modified_at = min(max(status.st_mtime_ns // 10**6, 0), f.LAST_TIME)
    yield f.File(name, status.st_mode & 0o777, modified_at, digest.hexdigest())


def _encoded(path: str) -> str:
    return quote(os.fsencode(path))


def _decoded(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))
