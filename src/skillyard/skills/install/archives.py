"""Reads a zip or a tar into memory. No name in an archive reaches the disk from here."""

import gzip
import io
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from skillyard.core.errors import bad_input
from skillyard.core.limits import KIB, Limits
from skillyard.skills.install.tree import Member, Tree, check_paths, in_memory, unsafe
from skillyard.skills.snapshot import check_size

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


# A folder comes with None.
_Entries = Iterator[tuple[str, Member | None]]


def is_archive(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"\x1f\x8b")) or data[257:263] in (b"ustar\0", b"ustar ")


def unpack(data: bytes, limits: Limits) -> Tree:
    """Read a zip or a tar, told apart by its bytes. Sizes are checked before any file is read."""
    try:
        entries = _zip_entries(data) if data.startswith(b"PK") else _tar_entries(data, limits)
        files = _within_limits(entries, limits)
        check_paths(path for path, _ in files)
        return {path: _loaded(member) for path, member in files if not _is_finder_litter(path)}
    except _DAMAGED:
        raise bad_input(
            "archive_invalid",
            "The source is not a zip or tar.gz archive, or it is damaged or encrypted.",
            "Download or pack it again.",
        ) from None


def _loaded(member: Member) -> Member:
    """Read a file now, so that damage to it shows while the archive is unpacked."""
    data = member.read()
    return replace(member, read=lambda: data)


def _within_limits(entries: _Entries, limits: Limits) -> list[tuple[str, Member]]:
    files: list[tuple[str, Member]] = []
    size = 0
    for count, (path, member) in enumerate(entries, 1):
        if member:
            files.append((path.removeprefix("./"), member))
            size += member.size
        check_size(max(len(files), count - len(files)), size, limits, _WHAT)
    return files


def _zip_entries(data: bytes) -> _Entries:
    archive = zipfile.ZipFile(io.BytesIO(data))

    def read(info: zipfile.ZipInfo) -> bytes:
        with archive.open(info) as file:
            return file.read(info.file_size + 1)  # Unbounded, it would inflate past a false size.

    for info in archive.infolist():
        path = info.filename.replace("\\", "/")  # as some Windows tools write it
        mode = info.external_attr >> 16
        if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            raise unsafe(path, "is a special file")
        # zipfile puts no bound on what one read of the other methods expands to.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise unsafe(path, "is compressed with something other than deflate")
        executable = bool(mode & stat.S_IXUSR)
        member = Member(info.file_size, partial(read, info), executable, stat.S_ISLNK(mode))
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
            if info.isdir():
                yield info.name, None
            elif info.issym() or info.islnk():
                yield info.name, _tar_link(info)
            elif info.isfile() and info.size >= 0 and not info.issparse():
                executable = bool(info.mode & stat.S_IXUSR)
                yield info.name, Member(info.size, partial(read, info), executable)
            else:
                raise unsafe(info.name, "is a special file")


def _tar_link(info: tarfile.TarInfo) -> Member:
    """Read a link of either kind as a symbolic one. A hard link's path starts at the top."""
    to_top = "../" * info.name.removeprefix("./").count("/") if info.islnk() else ""
    return replace(in_memory(os.fsencode(to_top + info.linkname)), is_link=True)


def _is_finder_litter(path: str) -> bool:
    *folders, name = path.split("/")
    return "__MACOSX" in folders or name == ".DS_Store" or name.startswith("._")
