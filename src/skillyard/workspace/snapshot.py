"""Saves a folder as a list of items whose contents are blobs, and restores it. All calls block.

A cache beside each folder holds the list that it last matched, and each file's hash by its stamp.
So an unchanged file is not read again, and a folder that is up to date is not written again.
"""

import os
import stat
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from skillyard.core.events import Input
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.safe_dir import CACHES, NotEntered, SafeDir, is_partial, remove_tree
from skillyard.core.limits import Limits, format_size
from skillyard.core.text import some_of, well_formed
from skillyard.storage.blobs import Blobs

_REBUILDABLE = CACHES | {"__pycache__", "node_modules"}  # .git is saved, unlike in artifacts
_HOME = b"\0"  # at the start of a link, it stands for the folder that holds all sessions and bots
_UPLOADS = 8


class Item(msgspec.Struct, frozen=True, array_like=True):
    """A file, a folder or a link."""

    path: bytes
    mode: int
    """As `st_mode`, so it tells a file from a folder or a link. Only a file needs its rights."""
    mtime_ns: int = 0
    sha256: str = ""
    target: bytes = b""


class WorkspaceManifest(msgspec.Struct, frozen=True):
    """The folders of a session, or the one of a bot. It is stored as a blob."""

    version: int = 1
    folders: dict[str, list[Item]] = {}
    made: list[bytes] = []
    """The files that the session's last run made or changed."""
    bot: str | None = None
    """The hash of the bot's manifest as the session last saw it."""
    given: dict[str, Input] = {}
    """The inputs that its workspace has had."""
    unsaved: str = ""
    """Some names, if files of the workspace were left out and so are on one machine only."""

    @staticmethod
    def read(sha256: str | None, blobs: Blobs) -> "WorkspaceManifest":
        if not sha256:
            return WorkspaceManifest()
        return msgspec.msgpack.decode(blobs.get(sha256), type=WorkspaceManifest)

    def put(self, blobs: Blobs) -> str:
        return blobs.put(msgspec.msgpack.encode(self)).sha256


class _Cache(msgspec.Struct, frozen=True):
    items: list[Item] = []
    hashes: dict[bytes, str] = {}


def blobs_in(manifest: str, blobs: Blobs) -> Iterator[str]:
    yield manifest
    for items in WorkspaceManifest.read(manifest, blobs).folders.values():
        yield from (item.sha256 for item in items if item.sha256)


def list_items(area: SafeDir, ours: Collection[str], not_entered: NotEntered) -> list[Item]:
    """List all but `ours`, each folder just before its contents. No file is read or hashed."""
    found = area.walk(skip=None, not_entered=not_entered)
    items = (_item(area, path, status) for path, status in found if not _is_ours(path, ours))
    return sorted(items, key=lambda item: item.path.split(b"/"))


def save(
    area: SafeDir,
    ours: Collection[str],
    blobs: Blobs,
    limits: Limits,
    left_out: list[str],
    *,
    use_cache: bool = True,
) -> list[Item]:
    """Store a folder's files, except `ours`. What cannot be saved is added to `left_out`."""
    before = _read_cache(area) if use_cache else _Cache()
    found = _scan(area, ours, left_out)
    stamps = {path: _stamp(path, status) for path, status in found.items()}
    hashes = {path: before.hashes.get(stamps[path], "") for path in _within(limits, found)}

    def put(path: str) -> str:
        with suppress(OSError), area.open(path) as file:
            return blobs.put_stream(file).sha256
        return ""

    if new := [path for path in hashes if stat.S_ISREG(found[path].st_mode) and not hashes[path]]:
        with ThreadPoolExecutor(_UPLOADS) as threads:
            hashes.update(zip(new, threads.map(put, new), strict=True))
    items, home = [], _home(blobs)
    for path, status in found.items():
        item = replace(_item(area, path, status), sha256=hashes.get(path, ""))
        if item.target.startswith(home):
            item = replace(item, target=_HOME + item.target.removeprefix(home))
        if path in hashes and (item.sha256 or item.target or stat.S_ISDIR(item.mode)):
            items.append(item)
        else:
            left_out.append(path)
    after = _Cache(items, {stamps[path]: hashes.get(path, "") for path in found})
    if use_cache and after != before:
        _write_cache(area, after)
    return items


def not_saved(opening: str, left_out: list[str], limits: Limits) -> str:
    """Word the warning about the files that `save` left out."""
    return (
        f"{opening} without {well_formed(some_of(left_out))}. A workspace is saved up to"
        f" {limits.saved_files:,} readable files (limits.saved_files) and"
        f" {format_size(limits.saved_bytes)} (limits.saved_bytes)."
    )


def restore(area: SafeDir, blobs: Blobs, items: list[Item]) -> None:
    """Make a folder hold exactly these items. No command may be running in it.

    One that is still as it was saved is left alone, and so keeps the files that were left out.
    """
    cache = _read_cache(area)
    if cache.items == items and cache.hashes.keys() == {
        _stamp(*each) for each in _scan(area, (), []).items()
    }:
        return
    blobs.fetch(item.sha256 for item in items if item.sha256)
    with writing_to(area.root):
        remove_tree(area.root)
        area.root.mkdir(0o700)
        for item in items:
            path, rights = os.fsdecode(item.path), item.mode & 0o777
            if stat.S_ISDIR(item.mode):
                area.make_folder(path, rights | 0o700 if rights else 0o777)
            elif stat.S_ISLNK(item.mode):
                area.link(path, os.fsdecode(item.target.replace(_HOME, _home(blobs))))
            else:
                area.write(path, blobs.chunks(item.sha256), rights, mtime_ns=item.mtime_ns)
    hashes = {os.fsdecode(item.path): item.sha256 for item in items}
    stamped = {_stamp(path, now): hashes.get(path, "") for path, now in _scan(area, (), []).items()}
    _write_cache(area, _Cache(items, stamped))


def has_unsaved(area: SafeDir) -> bool:
    """Whether a folder has files that its last `save` left out."""
    cache = _read_cache(area)
    return len(cache.hashes) > len(cache.items)


def note_rewritten(area: SafeDir, items: list[Item]) -> None:
    """Update the cache for files that were written again as they were, to spare a full restore."""
    if not (cache := _read_cache(area)).hashes:
        return
    stamps = {stamp.split(b") ", 1)[1]: stamp for stamp in cache.hashes}
    for item in items:
        path, old = os.fsdecode(item.path), stamps.get(item.path, b"")
        if cache.hashes.get(old) == item.sha256 and (status := area.stat(path)):
            cache.hashes[_stamp(path, status)] = cache.hashes.pop(old)
    _write_cache(area, cache)


def _scan(area: SafeDir, ours: Collection[str], unreadable: list[str]) -> dict[str, os.stat_result]:
    """Find the files, links and folders that are worth saving, shallowest first."""
    found, not_entered = {}, NotEntered()
    for path, status in area.walk(skip=_REBUILDABLE.__contains__, not_entered=not_entered):
        if stat.S_ISDIR(mode := status.st_mode):
            if os.path.basename(path) not in _REBUILDABLE:
                found[path] = status
        elif (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and not _is_ours(path, ours):
            found[path] = status
    unreadable += [path or "." for path, error in not_entered.items() if error]
    return found


def _is_ours(path: str, ours: Collection[str]) -> bool:
    return path in ours or is_partial(path)


def _within(limits: Limits, found: dict[str, os.stat_result]) -> Iterator[str]:
    files, room = limits.saved_files, limits.saved_bytes
    for path, status in found.items():
        size = status.st_size if stat.S_ISREG(status.st_mode) else 0
        if files and size <= room:
            files, room = files - 1, room - size
            yield path


def _item(area: SafeDir, path: str, status: os.stat_result) -> Item:
    name, mode = os.fsencode(path), status.st_mode
    if stat.S_ISLNK(mode):
        return Item(name, stat.S_IFLNK, target=os.fsencode(area.link_target(path) or ""))
    return Item(name, mode, 0 if stat.S_ISDIR(mode) else status.st_mtime_ns)


def _home(blobs: Blobs) -> bytes:
    return os.fsencode(f"{os.path.realpath(blobs.home)}/")


def _stamp(path: str, status: os.stat_result) -> bytes:
    """Return a value that changes whenever the file does: no command can set the change time.

    A folder's is constant, since linking a skill's files into it would change it.
    """
    state = (status.st_ino, status.st_size, status.st_ctime_ns)
    return os.fsencode(f"{() if stat.S_ISDIR(status.st_mode) else state} {path}")


def _read_cache(area: SafeDir) -> _Cache:
    return SafeDir(area.root.parent).read_value(f"{area.root.name}.saved", _Cache) or _Cache()


def _write_cache(area: SafeDir, cache: _Cache) -> None:
    SafeDir(area.root.parent).write_value(f"{area.root.name}.saved", cache)
