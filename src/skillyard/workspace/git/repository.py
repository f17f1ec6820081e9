"""Finds the git repository that a workspace belongs to, without running git."""

import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec

from skillyard.core.fs.safe_dir import SafeDir

_MOST_BYTES = 1 << 20


class Repository(msgspec.Struct, frozen=True):
    top: Path
    """The root of the work tree: the workspace, or a folder above it."""
    own: Path
    """The git folder with this work tree's HEAD and index."""
    common: Path
    """The one with the objects, refs and config. It is `own`, except in a linked work tree."""


def find_repository(root: Path) -> Repository | None:
    """Find the repository as git would, but verify `.git`, which a command may have planted.

    A repository of the whole home folder is not the workspace's, nor is another user's.
    """
    top = next((each for each in (root, *root.parents) if os.path.lexists(each / ".git")), None)
    if not top or Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(top):
        return None
    entry = top / ".git"
    if entry.is_symlink():
        return None
    found = Repository(top, entry, entry) if entry.is_dir() else _named_in(entry)
    if not found or not os.path.lexists(found.own / "HEAD"):
        return None
    is_inside = found.common.is_relative_to(root)
    return found if is_inside or found.common.stat().st_uid == root.stat().st_uid else None


def read_small(file: Path) -> bytes:
    """Read the start of a file. A link, a pipe or a missing file reads as empty."""
    with suppress(OSError), SafeDir(file.parent).open(file.name) as opened:
        return opened.read(_MOST_BYTES)
    return b""


def _named_in(file: Path) -> Repository | None:
    """Follow a `.git` file, but only to a git folder that names this work tree in return."""
    top = file.parent
    if not (own := _path_in(file, r"\Agitdir: (.+)")):
        return None
    if own.parent.name == "worktrees" and _path_in(own / "gitdir", r"\A(.+)") == file:
        return Repository(top, own, own.parent.parent)
    is_submodule = _path_in(own / "config", r"(?m)^\s*worktree = (.+)") == top
    return Repository(top, own, own) if is_submodule else None


def _path_in(file: Path, pattern: str) -> Path | None:
    found = re.search(pattern, os.fsdecode(read_small(file)))
    if not found or "\0" in found[1]:
        return None
    return Path(os.path.realpath(file.parent / found[1].strip()))
