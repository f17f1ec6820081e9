"""Reads git's index: which files are tracked, and what git last saw of each."""

import struct
from contextlib import suppress
from functools import lru_cache

Index = dict[bytes, dict[bytes, bytes]]
"""Each entry by its folder, which is empty or ends in a slash, and by its name."""
ENTRY = struct.Struct(">II16xI8xI20sH")
"""The seconds and nanoseconds of a file's change time, its mode, size and id, and git's flags."""
ID = slice(40, -2)
"""Where an entry has its id, of whatever length."""

_HAS_MORE_FLAGS, _STAGE = 0x40, 0x3000
_KINDS = (0x40, 0x81, 0xA0, 0xE0)  # the first byte of a mode


def parse_index(data: bytes, id_bytes: int = 20) -> Index:
    """Parse an index of version 2 to 4. Any other, or one with other ids, reads as empty.

    The result may be shared, so do not change it.
    """
    with suppress(struct.error, ValueError, IndexError):
        magic, version, count = struct.unpack_from(">4sII", data)
        if magic == b"DIRC" and version in (2, 3, 4):
            return _entries(data, version, count, 42 + id_bytes)
    return {}


def is_staged_alike(one: bytes, other: bytes) -> bool:
    """Whether two indexes differ only in what they cache. Even `git status` rewrites one."""
    first, second = (
        {
            (folder, name, mode, id, flags & _STAGE)
            for folder, entries in parse_index(data).items()
            for name, entry in entries.items()
            for _, _, mode, _, id, flags in [ENTRY.unpack(entry)]
        }
        for data in (one, other)
    )
    has_names = all(name for _, name, *_ in first)  # which a split index leaves out
    return first == second and has_names and (bool(first) or one[8:12] == other[8:12] == bytes(4))


@lru_cache(1)  # The search for hidden files, the glance and the first scan share it.
def _entries(data: bytes, version: int, count: int, size: int) -> Index:
    """Read the entries, as gitformat-index(5) lays them out."""
    index, last, entries = Index(), None, dict[bytes, bytes]()
    at, path, find = 12, b"", data.index
    for _entry in range(count):
        entry = data[at : (start := at + size)]
        if version > 2 and entry[-2] & _HAS_MORE_FLAGS:
            start += 2
        if version == 4:  # A path says how much of the last one to drop, and what to add.
            dropped = data[start] & 0x7F
            while data[start] & 0x80:
                start += 1
                dropped = (dropped + 1) << 7 | data[start] & 0x7F
            at = find(0, start + 1) + 1
            path = path[: len(path) - dropped] + data[start + 1 : at - 1]
        else:
            path = data[start : (end := find(0, start))]
            at += end - at + 8 & ~7
        folder, _, name = path.rpartition(b"/")
        if folder != last:
            if entry[26] not in _KINDS:  # so the ids have another length
                raise ValueError
            last, entries = folder, index.setdefault(folder and folder + b"/", {})
        entries[name] = entry
    return index
