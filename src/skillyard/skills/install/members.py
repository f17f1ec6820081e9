"""A source's files, whatever the source, and which paths are safe to write."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.text import shorten
from skillyard.core.tree import is_ignored, is_virtual_environment


class Member(msgspec.Struct, frozen=True):
    size: int
    read: Callable[[], bytes]
    """Called once `size` has passed the limits."""
    executable: bool = False
    is_link: bool = False
    """Then its bytes are the path that it points to."""


Tree = Mapping[str, Member]


def in_memory(data: bytes, *, executable: bool = False) -> Member:
    return Member(len(data), lambda: data, executable)


def is_within(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def counted_only(tree: Tree) -> Tree:
    """Without what a snapshot passes over, so that the lock covers every file that is installed."""
    environments = tuple(
        "/".join(parts[:depth]) + "/"
        for parts in (path.split("/") for path in tree)
        for depth in range(1, len(parts))
        if is_virtual_environment([parts[depth]])
    )
    return {
        path: member
        for path, member in tree.items()
        if not (path.startswith(environments) or any(map(is_ignored, path.lower().split("/"))))
    }


def check_paths(paths: Iterable[str]) -> None:
    """Refuse paths that leave their folder, or that some file system would take for one another."""
    files: set[str] = set()
    folders: set[str] = set()
    for path in paths:
        parts = unicodedata.normalize("NFC", path).casefold().split("/")
        if {"", ".", ".."}.intersection(parts) or parts[0][1:] == ":":
            raise unsafe(path, "leads out of its folder")
        if any(char < " " or char == "\\" or "\ud800" <= char <= "\udfff" for char in path):
            raise unsafe(path, "is not a plain name")
        if len(path) > 1024:
            raise unsafe(path, "is too long")
        folded = "/".join(parts)
        above = {"/".join(parts[:depth]) for depth in range(1, len(parts))}
        if folded in files or folded in folders or above & files:
            raise unsafe(path, "is there twice")
        files.add(folded)
        folders |= above


def unsafe(path: str, reason: str) -> SkillyardError:
    return bad_input(
        "source_unsafe",
        f"The source is refused: {shorten(path, 120)!r} {reason}.",
        "Ask its author for one with only plain files and folders.",
    )
