"""Reads a zip or a tar into memory. No name in an archive reaches the disk from here.

A source's files, whatever the source, and which paths are safe to write.
"""

import gzip
import io
import stat
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.fs.tree import is_ignored, is_virtual_environment
from skillyard.core.limits import KIB, Limits
from skillyard.core.text import shorten

_WHAT = "The unpacked archive"
_DAMAGED = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class Member(msgspec.Struct, frozen=True):
    size: int
    read: Callable[[], bytes]
    """Called once `size` has passed the limits."""
    executable: bool = False
    is_link: bool = False
    """Then its bytes are the path that it points to."""


# A folder has no member.
_Entries = Iterator[tuple[str, Member | None]]


def is_archive(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"\x1f\x8b")) or data[257:263] in (b"ustar\0", b"ustar ")


Tree = Mapping[str, Member]


def unpack(data: bytes, limits: Limits) -> Tree:
    """The format is told from the bytes. Every size is checked before any file is read."""
    try:
        entries = _zip_entries(data) if data.startswith(b"PK") else _tar_entries(data, limits)
        files = _within_limits(entries, limits)
        check_paths(path for path, _ in files)
        return {
            path: in_memory(member.read(), executable=member.executable)
            for path, member in files
            if not _is_finder_litter(path)
        }
    except _DAMAGED:
        raise bad_input(
            "archive_invalid",
            "The source is not a zip or tar.gz archive, or it is damaged or encrypted.",
            "Download or pack it again.",
        ) from None


def _within_limits(entries: _Entries, limits: Limits) -> list[tuple[str, Member]]:
    files: list[tuple[str, Member]] = []
    size = 0
    for count, (path, member) in enumerate(entries, 1):
        if member:
            files.append((path.removeprefix("./"), member))
            size += member.size
        if max(len(files), count - len(files)) > limits.skill_files:
            raise limits.exceeded("skill_files", _WHAT)
        if size > limits.skill_bytes:
            raise limits.exceeded("skill_bytes", _WHAT)
    return files


def _zip_entries(data: bytes) -> _Entries:
    archive = zipfile.ZipFile(io.BytesIO(data))

    def read(info: zipfile.ZipInfo) -> bytes:
        with archive.open(info) as file:
            return file.read(info.file_size + 1)  # Unbounded, it would inflate past a false size.

    for info in archive.infolist():
        path = info.filename.replace("\\", "/")  # as some Windows tools write it
        mode = info.external_attr >> 16
        if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise unsafe(path, "is a link or a special file")
        # zipfile puts no bound on what one read of the other methods expands to.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise unsafe(path, "is compressed with something other than deflate")
        member = Member(info.file_size, partial(read, info), bool(mode & stat.S_IXUSR))
        yield path, None if path.endswith("/") else member


def _tar_entries(data: bytes, limits: Limits) -> _Entries:
    if data.startswith(b"\x1f\x8b"):
        # Inflated here, under a bound: tarfile reads an extended header whole, however large.
        most = limits.skill_bytes + (limits.skill_files + 3) * 4 * KIB
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(most + 1)
        if len(data) > most:
            raise limits.exceeded("skill_bytes", _WHAT)

    def read(info: tarfile.TarInfo) -> bytes:
        return data[info.offset_data : info.offset_data + info.size]

    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for info in archive:
            if info.issparse() or info.size < 0 or not (info.isfile() or info.isdir()):
                raise unsafe(info.name, "is a link or a special file")
            member = Member(info.size, partial(read, info), bool(info.mode & stat.S_IXUSR))
            yield info.name, member if info.isfile() else None


def _is_finder_litter(path: str) -> bool:
    *folders, name = path.split("/")
    return "__MACOSX" in folders or name == ".DS_Store" or name.startswith("._")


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
