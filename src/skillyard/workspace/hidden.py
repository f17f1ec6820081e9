"""Finds the files of the user's own folder that are to be hidden, in one walk and with no git."""

import hashlib
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.fs.write import private_folder
from skillyard.core.paths import data_dir
from skillyard.workspace.guarded import MAY_BE_SECRET, PACKAGES, is_secret
from skillyard.workspace.repository import Repository, find_repository, read_small


def records_of(root: Path) -> SafeDir:
    """Return the folder for what Skillyard notes of a user's folder, across sessions."""
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    private_folder(folder := data_dir() / "guarded" / name)
    return SafeDir(folder)


def search(root: Path) -> tuple[list[str], list[str]]:
    """Return the paths to hide, and each `.git` in the folder, relative to it."""
    secrets, closed, gits, pending = set[str](), list[str](), list[str](), [""]
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(os.path.join(root, folder)) as entries:
                for entry in entries:
                    if (name := entry.name) == ".git":
                        gits.append(folder + name)
                    elif entry.is_dir(follow_symlinks=False):
                        pending += [] if name in PACKAGES else [f"{folder}{name}/"]
                    elif MAY_BE_SECRET(name):
                        secrets.update(_secret_at(root, folder + name))
        except OSError:  # a command may have closed it, to open it again in a later run
            with suppress(OSError):
                if folder and os.lstat(root / folder).st_uid == os.geteuid():
                    closed.append(folder.rstrip("/"))
    return sorted([*_untracked(root, secrets), *closed]), gits


def _secret_at(root: Path, path: str) -> Iterator[str]:
    """Yield the file that has the secret: itself, or the one in the folder that it links to."""
    name, real = os.path.basename(path), Path(os.path.realpath(root / path))
    is_here = is_secret(name) and real.is_relative_to(root) and os.path.isfile(real)
    if is_here and (is_secret(name, read_small(real)) or not os.access(real, os.R_OK)):
        yield str(real.relative_to(root))


def _untracked(root: Path, paths: set[str]) -> list[str]:
    """Leave out what git tracks.

    A command can write any name into git's index. So a file that was hidden in the last run stays
    hidden until git has its very text.
    """
    if not paths:
        return []
    records, index_of = records_of(root), cache(_index)
    endings = frozenset(os.fsencode(os.path.basename(path)) + b"\0" for path in paths)
    before, hidden = records.read_value("hidden", list[bytes]) or [], []
    for path in sorted(paths):
        file, blob = root / path, None
        if repository := find_repository(file.parent):
            name = os.fsencode(file.relative_to(repository.top))
            blob = index_of(repository, endings).get(name)
        if not blob or (os.fsencode(path) in before and blob != _blob_id(file, len(blob))):
            hidden.append(path)
    if (now := list(map(os.fsencode, hidden))) != before:
        records.write_value("hidden", now)
    return hidden


def _blob_id(file: Path, size: int) -> bytes:
    data = read_small(file)
    return hashlib.new("sha1" if size == 20 else "sha256", b"blob %d\0" % len(data) + data).digest()


def _index(repository: Repository, endings: frozenset[bytes]) -> dict[bytes, bytes]:
    """Return the object id of each path in git's index, unless it plainly has none that ends so."""
    is_long = re.search(rb"(?i)objectformat *= *sha256", read_small(repository.common / "config"))
    found: dict[bytes, bytes] = {}
    for file in (*repository.own.glob("sharedindex.*"), repository.own / "index"):
        with suppress(OSError, LookupError, ValueError, struct.error):  # then it is untracked
            index = b"".join(SafeDir(file.parent).chunks(file.name))
            if index[7] >= 4 or any(ending in index for ending in endings):
                found.update(_entries(index, 32 if is_long else 20))
    return found


def _entries(index: bytes, id_bytes: int) -> Iterator[tuple[bytes, bytes]]:
    """Read the entries, as gitformat-index(5) lays them out."""
    (version, count), start, name = struct.unpack_from(">II", index, 4), 12, b""
    for _ in range(count):
        flags = start + 40 + id_bytes
        at = flags + (4 if index[flags] & 0x40 else 2)
        blob = index[start + 40 : flags]
        if version < 4:
            name = index[at : (end := index.index(0, at))]
            start += (end - start + 8) & ~7
        else:  # a name is the last one, less a number of bytes, and a new ending
            dropped = index[at] & 0x7F
            while index[at] & 0x80:
                at += 1
                dropped = (dropped + 1) << 7 | index[at] & 0x7F
            start = index.index(0, at + 1) + 1
            name = name[: len(name) - dropped] + index[at + 1 : start - 1]
        yield name, blob
