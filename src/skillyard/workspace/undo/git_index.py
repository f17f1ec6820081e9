"""Reads git's index: which files are tracked, and what git last saw of each."""

import os
import struct
from contextlib import suppress

Entry = tuple[int, int, bytes, int, int]
"""A file's change time and size, and its object's id, mode and stage."""
Entries = dict[str, Entry]

# The change time's seconds and nanoseconds, the mode, the size, the id and the flags.
_ENTRY = struct.Struct(">II16xI8xI20sH")
_HAS_MORE_FLAGS, _STAGE = 0x4000, 0x3000


def entries_of(index: bytes, prefix: str = "") -> Entries:
    """Parse an index of version 2 to 4, with SHA-1 ids. Any other reads as empty."""
    with suppress(struct.error, ValueError, IndexError):
        magic, version, count = struct.unpack_from(">4sII", index)
        if magic == b"DIRC" and version in (2, 3, 4):
            return _parse(index, version, count, prefix)
    return {}


def is_staged_alike(one: bytes, other: bytes) -> bool:
    """Whether two indexes differ only in what they cache. Even `git status` rewrites one."""
    first, second = ({p: e[2:] for p, e in entries_of(each).items()} for each in (one, other))
    return first == second and (bool(first) or one[8:12] == other[8:12] == bytes(4))


def _parse(index: bytes, version: int, count: int, prefix: str) -> Entries:
    entries, at, name, unpack = {}, 12, b"", _ENTRY.unpack_from
    for _ in range(count):
        seconds, nanoseconds, mode, size, object_id, flags = unpack(index, at)
        start = at + (64 if flags & _HAS_MORE_FLAGS else 62)
        if version == 4:  # A name says how much of the last one to drop, and what to add.
            dropped = index[start] & 0x7F
            while index[start] & 0x80:
                start += 1
                dropped = (dropped + 1) << 7 | index[start] & 0x7F
            end = index.index(0, start + 1)
            name, at = name[: len(name) - dropped] + index[start + 1 : end], end + 1
        else:
            end = index.index(0, start)
            name, at = index[start:end], at + (end - at + 8 & ~7)
        if mode >> 16 or not mode >> 14:  # no mode, so the ids are of another length
            raise ValueError
        path = prefix + (name.decode() if name.isascii() else os.fsdecode(name))
        entries[path] = seconds * 1_000_000_000 + nanoseconds, size, object_id, mode, flags & _STAGE
    return entries
