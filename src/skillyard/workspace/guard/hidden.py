"""Finds the files of the user's own folder that are to be hidden, in one walk and with no git."""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.fs.tree import is_dotenv
from skillyard.core.fs.write import private_folder
from skillyard.core.paths import data_dir
from skillyard.workspace.git.index import ID, Index, parse_index
from skillyard.workspace.git.repository import Repository, find_repository, read_small
from skillyard.workspace.set_aside import is_old

# These are hidden at any depth, as `.env` files are, unless git tracks them.
_BY_NAME = re.compile(
    r"id_(rsa|dsa|ecdsa|ed25519)[\w-]*|.+\.(p12|pfx|ppk|jks)"
    r"|\.(netrc|pypirc|pgpass|git-credentials|dev\.vars)",
    re.I | re.S,
)
# These may also be certificates, slides or plain settings, so the text decides.
_BY_TEXT = {
    **dict.fromkeys((".pem", ".key", ".p8"), re.compile(rb"PRIVATE KEY")),
    ".npmrc": re.compile(rb"""(_auth|_authToken|_password) *= *["']?[^\s$"']"""),
}
_EDITORS_COPY = re.compile(r"#(.+)#|\.(.+)\.sw[a-p]", re.S)
_NOT_SEARCHED = (b".git", b"node_modules", b"site-packages")  # a package's keys are public
_ENDINGS = re.compile(rb"\.(?:env|p[ef8p1g]|pypirc|key|jks|git|netrc|npmrc|dev)")
SETTLED_NS = 2 * 10**9  # what is younger could change again and keep its times

Listings = dict[tuple[bytes, int], bytes]
"""The names in each folder, joined by slashes, by its path and change time."""


def is_secret(name: str, start: bytes | None = None) -> bool:
    """Whether a file of this name is hidden. Without the `start` of its text, whether it may be."""
    if copy := _EDITORS_COPY.fullmatch(name):  # Vim adds a dot only to a name that has none
        return any(is_secret(dot + (copy[1] or copy[2]), start) for dot in ("", "."))
    if sign := _BY_TEXT.get(name[name.rfind(".") :].lower()):
        return start is None or bool(sign.search(start))
    return is_dotenv(name) or bool(_BY_NAME.fullmatch(name))


def notes_on(root: Path) -> SafeDir:
    """Return the folder for what Skillyard notes of a user's folder, across sessions."""
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    private_folder(folder := data_dir() / "guarded" / name)
    if not (notes := SafeDir(folder)).stat("root"):
        notes.write_value("root", os.fsencode(root))
    return notes


def outdated_notes() -> list[Path]:
    """List the old notes on folders that are gone."""
    old = filter(is_old, (data_dir() / "guarded").glob("*"))
    return [f for f in old if not os.path.lexists(SafeDir(f).read_value("root", bytes) or b"")]


def search(root: Path) -> tuple[list[str], list[str], Listings]:
    """Return the paths to hide and each `.git`, relative to the folder, and what the walk saw."""
    secrets, closed, gits, listings = set[str](), list[str](), list[str](), Listings()
    pending, settled = [os.fsencode(root)], time.time_ns() - SETTLED_NS

    def inner(path: bytes) -> str:
        return os.path.relpath(os.fsdecode(path), root)

    for folder in pending:
        try:
            status, entries = os.lstat(folder), list(os.scandir(folder))
        except OSError:  # a command may have closed it, to open it again in a later run
            with suppress(OSError):
                if folder != pending[0] and os.lstat(folder).st_uid == os.geteuid():
                    closed.append(inner(folder))
            continue
        names = b"/".join([each.name for each in entries])
        if status.st_ctime_ns < settled:
            listings[folder, status.st_ctime_ns] = names
        for each in entries:
            if each.is_dir(follow_symlinks=False) and each.name not in _NOT_SEARCHED:
                pending.append(each.path)
        if _is_of_note(names):
            for each in entries:
                if each.name == b".git":
                    gits.append(inner(each.path))
                elif _is_of_note(each.name):
                    secrets.update(_secret_at(root, inner(each.path)))
    return sorted([*_untracked(root, secrets), *closed]), gits, listings


def _is_of_note(names: bytes) -> bool:
    """A quick test, which `.git` and every name that `is_secret` accepts pass."""
    return b"id_" in (lower := names.lower()) or bool(_ENDINGS.search(lower))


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
    notes, index_of = notes_on(root), cache(_index)
    before, hidden = notes.read_value("hidden", list[bytes]) or [], []
    for path in sorted(paths):
        file, blob = root / path, None
        if repository := find_repository(file.parent):
            folder, slash, name = os.fsencode(file.relative_to(repository.top)).rpartition(b"/")
            blob = index_of(repository).get(folder + slash, {}).get(name, b"")[ID]
        if not blob or (os.fsencode(path) in before and blob != _blob_id(file, len(blob))):
            hidden.append(path)
    if (now := list(map(os.fsencode, hidden))) != before:
        notes.write_value("hidden", now)
    return hidden


def _blob_id(file: Path, size: int) -> bytes:
    data = read_small(file)
    return hashlib.new("sha1" if size == 20 else "sha256", b"blob %d\0" % len(data) + data).digest()


def _index(repository: Repository) -> Index:
    is_long = re.search(rb"(?i)objectformat *= *sha256", read_small(repository.common / "config"))
    found = Index()
    for file in (*repository.own.glob("sharedindex.*"), repository.own / "index"):
        with suppress(OSError):  # then it is untracked
            data = b"".join(SafeDir(file.parent).chunks(file.name))
            for folder, entries in parse_index(data, 32 if is_long else 20).items():
                found.setdefault(folder, {}).update(entries)
    return found
