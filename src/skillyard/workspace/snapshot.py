"""A folder that commands work in, as a list of blobs, and back. It blocks.

A note beside the folder has the list that it last matched, and each file's hash by its stamp. So
an unchanged file is not read again, and a folder that is up to date is not written again.
"""

import os
import stat
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec

from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.safe_dir import CACHES, SafeDir, is_partial, remove_tree
from skillyard.core.fs.tree import is_virtual_environment
from skillyard.core.limits import Limits
from skillyard.storage.blobs import Blobs

_MADE_AGAIN = CACHES | {"__pycache__", "node_modules"}
_HOME = b"\0"  # at the start of a link, it stands for the folder that holds all sessions and bots
_UPLOADS = 8


class Item(msgspec.Struct, frozen=True, array_like=True):
    path: bytes
    mode: int
    """With the bits that tell a file from a folder or a link. A folder may have no others."""
    mtime_ns: int = 0
    sha256: str = ""
    target: bytes = b""


class _Note(msgspec.Struct, frozen=True):
    items: list[Item] = []
    hashes: dict[bytes, str] = {}


def save(
    area: SafeDir, blobs: Blobs, limits: Limits, ours: Collection[str], left_out: list[str]
) -> list[Item]:
    """All but `ours`, which we can put there again. What cannot be saved is named in `left_out`."""
    before = _note_of(area)
    if (note := _stored(area, blobs, limits, ours, left_out, before.hashes)) != before:
        _write_note(area, note)
    return note.items


def copy(
    area: SafeDir, blobs: Blobs, limits: Limits, ours: Collection[str], left_out: list[str]
) -> list[Item]:
    """The same, with no note read or written."""
    return _stored(area, blobs, limits, ours, left_out, {}).items


def restore(area: SafeDir, blobs: Blobs, items: list[Item]) -> None:
    """Make it hold just these. No command may be at work in it."""
    note = _note_of(area)
    if note.items == items and note.hashes.keys() == {
        _stamp(*each) for each in _walk(area, (), [])
    }:
        return
    blobs.fetch(item.sha256 for item in items if item.sha256)
    with writing_to(area.root):
        remove_tree(area.root)
        area.root.mkdir(0o700)
        for item in items:
            path = os.fsdecode(item.path)
            if stat.S_ISDIR(item.mode):
                area.make_folder(path, item.mode & 0o777 | 0o700 if item.mode & 0o777 else 0o777)
            elif stat.S_ISLNK(item.mode):
                area.link(path, os.fsdecode(item.target.replace(_HOME, _home(blobs))))
            else:
                chunks = blobs.chunks(item.sha256)
                area.write(path, chunks, item.mode & 0o777, mtime_ns=item.mtime_ns)
    hashes = {os.fsdecode(item.path): item.sha256 for item in items}
    stamped = {_stamp(path, status): hashes.get(path, "") for path, status in _walk(area, (), [])}
    _write_note(area, _Note(items, stamped))


def _stored(
    area: SafeDir,
    blobs: Blobs,
    limits: Limits,
    ours: Collection[str],
    left_out: list[str],
    known: dict[bytes, str],
) -> _Note:
    found = dict(_walk(area, ours, left_out))
    fitting = _within(limits, found)

    def hash_of(path: str) -> str:
        with suppress(OSError), area.open(path) as file:
            return blobs.put_stream(file).sha256
        return ""

    stamps = {path: _stamp(path, status) for path, status in found.items()}
    hashes = {path: known.get(stamps[path], "") for path in fitting}
    if new := [path for path in fitting if stat.S_ISREG(found[path].st_mode) and not hashes[path]]:
        with ThreadPoolExecutor(_UPLOADS) as threads:
            hashes.update(zip(new, threads.map(hash_of, new), strict=True))
    listed = {path: _item(area, blobs, path, found[path], hashes[path]) for path in fitting}
    left_out += [path for path in found if not listed.get(path)]
    return _Note([*filter(None, listed.values())], {stamps[p]: hashes.get(p, "") for p in found})


def _walk(
    area: SafeDir, ours: Collection[str], unreadable: list[str]
) -> Iterator[tuple[str, os.stat_result]]:
    """Folders too, and .git, which artifacts leave out. The shallowest first."""
    pending = [""]
    for folder in pending:
        try:
            listing = area.listing(folder)
        except OSError:
            unreadable.append(folder or ".")
            continue
        for name, status in () if folder and is_virtual_environment(listing) else listing.items():
            path, kind = os.path.join(folder, name), stat.S_IFMT(status.st_mode)
            if kind == stat.S_IFDIR and name not in _MADE_AGAIN:
                pending.append(path)
                yield path, status
            elif kind in (stat.S_IFREG, stat.S_IFLNK) and not (path in ours or is_partial(path)):
                yield path, status


def _within(limits: Limits, found: dict[str, os.stat_result]) -> list[str]:
    fitting, room = list[str](), limits.saved_bytes
    for path, status in found.items():
        size = status.st_size if stat.S_ISREG(status.st_mode) else 0
        if size <= room and len(fitting) < limits.saved_files:
            fitting.append(path)
            room -= size
    return fitting


def _item(
    area: SafeDir, blobs: Blobs, path: str, status: os.stat_result, sha256: str
) -> Item | None:
    name = os.fsencode(path)
    if stat.S_ISDIR(status.st_mode):
        return Item(name, status.st_mode)
    if stat.S_ISREG(status.st_mode):
        return Item(name, status.st_mode, status.st_mtime_ns, sha256) if sha256 else None
    target, home = os.fsencode(area.link_target(path) or ""), _home(blobs)
    target = _HOME + target.removeprefix(home) if target.startswith(home) else target
    return Item(name, stat.S_IFLNK, target=target) if target else None


def _home(blobs: Blobs) -> bytes:
    return os.fsencode(f"{os.path.realpath(blobs.home)}/")


def _stamp(path: str, status: os.stat_result) -> bytes:
    """No command can set the change time. A folder's changes with what we lend, so it has none."""
    state = (status.st_ino, status.st_size, status.st_ctime_ns)
    return os.fsencode(f"{() if stat.S_ISDIR(status.st_mode) else state} {path}")


def _note_of(area: SafeDir) -> _Note:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.msgpack.decode(area.root.with_suffix(".saved").read_bytes(), type=_Note)
    return _Note()


def _write_note(area: SafeDir, note: _Note) -> None:
    with writing_to(area.root.parent):
        SafeDir(area.root.parent).write(f"{area.root.name}.saved", [msgspec.msgpack.encode(note)])
