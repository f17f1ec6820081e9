"""Reads git's index: which files are tracked, and what git last saw of each."""

import os
import struct
from contextlib import suppress
from typing import Final

Entry = tuple[int, int, int, int, bytes, int]
"""The seconds and nanoseconds of a file's change time, its mode, size and id, and git's flags."""
Index = dict[str, dict[str, Entry]]
"""By folder, which is "" or ends in a slash, and by name."""
SIZE: Final = 3
ID: Final = 4

_ENTRY = struct.Struct(">II16xI8xI20sH")
_HAS_MORE_FLAGS, _STAGE = 0x4000, 0x3000


def parse_index(data: bytes) -> Index:
    """Parse an index of version 2 to 4, with SHA-1 ids. Any other reads as empty."""
    with suppress(struct.error, ValueError, IndexError):
        magic, version, count = struct.unpack_from(">4sII", data)
        if magic == b"DIRC" and version in (2, 3, 4):
            return _parse(data, version, count)
    return {}


def is_staged_alike(one: bytes, other: bytes) -> bool:
    """Whether two indexes differ only in what they cache. Even `git status` rewrites one."""
    first, second = (
        {
            (folder, name, mode, id, flags & _STAGE)
            for folder, entries in parse_index(data).items()
            for name, (_, _, mode, _, id, flags) in entries.items()
        }
        for data in (one, other)
    )
    return first == second and (bool(first) or one[8:12] == other[8:12] == bytes(4))


def _parse(data: bytes, version: int, count: int) -> Index:
    index, text, at, path = Index(), data.decode("latin-1"), 12, ""
    unpack, find, last, entries = _ENTRY.unpack_from, text.index, None, dict[str, Entry]()
    for _ in range(count):
        entry = unpack(data, at)
        start = at + (64 if entry[-1] & _HAS_MORE_FLAGS else 62)
        if version == 4:  # A path says how much of the last one to drop, and what to add.
            dropped = data[start] & 0x7F
            while data[start] & 0x80:
                start += 1
                dropped = (dropped + 1) << 7 | data[start] & 0x7F
            at = find("\0", start + 1) + 1
            path = path[: len(path) - dropped] + text[start + 1 : at - 1]
        else:
            path = text[start : (end := find("\0", start))]
            at += end - at + 8 & ~7
        whole = path if path.isascii() else os.fsdecode(path.encode("latin-1"))
        folder, _, name = whole.rpartition("/")
        if folder != last:
            if entry[2] >> 12 not in (0o04, 0o10, 0o12, 0o16):  # so the ids have another length
                raise ValueError
            last, entries = folder, index.setdefault(folder and f"{folder}/", {})
        entries[name] = entry
    return index
