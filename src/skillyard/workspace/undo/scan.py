"""Notes the mode and change time of each file that counts, and reads none of them."""

import os
import stat
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec

from skillyard.core.aio import stop_if_cancelled
from skillyard.core.fs.safe_dir import DEEPEST, FOLDER, is_generated, is_partial
from skillyard.workspace.undo.git_index import Entries, Entry
from skillyard.workspace.undo.patterns import Pattern, depth_of, matches, parse
from skillyard.workspace.undo.snapshot import Folder, Snapshot, names_in

# Of a git folder outside the workspace, only what a commit, a merge or a stash needs.
_OUTSIDE = b"/*\n!/*HEAD\n!/MERGE_*\n!/index\n!/packed-refs\n!/refs\n!/logs\n!/objects"


class Rules(msgspec.Struct):
    """What is ignored. It is settled before the run writes, so the run cannot change it."""

    texts: dict[bytes, list[tuple[bytes, int]]] = {}
    """By folder, the patterns that start to apply there, and the depth of their file."""
    tops: set[bytes] = set()
    """The folders where a repository begins, and the patterns of those above end."""
    missing: list[bytes] = []
    """The tracked files that were not there. They count even if a pattern fits."""
    left_out: set[tuple[int, int]] = set()
    """The inode and time of each thing that was ignored, to know it under another name."""


class Found(NamedTuple):
    """A file whose id is still to be put at `folder.ids[at]`."""

    path: str
    status: os.stat_result
    folder: Folder
    at: int
    entry: Entry | None = None


@dataclass
class Place:
    """A folder, with the rules that hold in it."""

    path: str
    patterns: tuple[Pattern, ...] = ()
    above: "Place | None" = None
    is_plain: bool = True
    """It is in no repository."""

    def ignores(self, path: str, *, is_folder: bool) -> bool:
        return matches(self.patterns, path, is_folder=is_folder) or self._is_ignored

    @cached_property
    def _is_ignored(self) -> bool:
        """Such a folder is entered only for its tracked files."""
        return bool(self.above and self.above.ignores(self.path, is_folder=True))


class Scan:
    """Walks the folder again, and lists only the parts that have changed since `before`."""

    def __init__(self, roots: Sequence[str], rules: Rules, before: Snapshot) -> None:
        self.roots, self.rules, self.before = list(roots), rules, before
        """The first root is the workspace. Any others are git's folders outside it."""
        self.snapshot: Snapshot = {}
        self.found: list[Found] = []
        self.held: list[Entry] = []
        """The entries of the files that are as git last saw them."""
        self.partials: list[str] = []
        self._unseen: Entries = {}
        self._tracked = [os.fsdecode(path) for path in rules.missing]
        self._filtered: list[Pattern] = []

    def walk(self) -> Iterator[None]:
        """Yield after each folder, so that the caller can stop."""
        yield from self._enter(None, Place(self.roots[0]))
        for root in self.roots[1:]:
            yield from self._enter(None, Place(root, parse(_OUTSIDE, depth_of(root)), None, False))

    def _enter(self, parent: int | None, place: Place) -> Iterator[None]:
        stop_if_cancelled()
        key, here = os.fsencode(place.path), None
        try:
            try:
                name = place.path if parent is None else os.path.basename(place.path)
                here = os.open(name, FOLDER, dir_fd=parent)
                listed = self._learn(here, place)
                self._add_rules(key, place)
                folder = self._unchanged(here, key) or self._list(here, place, listed)
            except OSError:
                self._keep_unreadable(key)
                return
            self.snapshot[key] = folder
            yield
            for name in names_in(folder.folders) if depth_of(place.path) < DEEPEST else ():
                path = f"{place.path}/{name}"
                inner = Place(path, place.patterns, place, place.is_plain)
                in_git = Place(path, is_plain=False) if name == ".git" else None
                yield from self._enter(here, in_git or inner)
        finally:
            if here is not None:
                os.close(here)

    def _learn(self, here: int, place: Place) -> list[str] | None:
        """Read what a folder says of the files in it. Return its names if that took them."""
        return None

    def _add_rules(self, key: bytes, place: Place) -> None:
        if key in self.rules.tops:
            place.patterns, place.above, place.is_plain = (), None, False
        for text, depth in self.rules.texts.get(key, ()):
            place.patterns += parse(text, depth)

    def _keep_unreadable(self, key: bytes) -> None:
        """Take a folder that cannot be read to hold what it held."""
        self.snapshot |= {k: v for k, v in self.before.items() if k.startswith(key + b"/")}
        with suppress(OSError):
            old = self.before.get(key, Folder(0, 0))
            self.snapshot[key] = msgspec.structs.replace(old, mode=os.lstat(key).st_mode, stamp=0)

    def _unchanged(self, here: int, key: bytes) -> Folder | None:
        if not (old := self.before.get(key)) or old.stamp != os.fstat(here).st_ctime_ns:
            return None
        stamps = [os.lstat(name, dir_fd=here).st_ctime_ns for name in old.names.split(b"/")[:-1]]
        return old if stamps == old.stamps else None

    def _list(self, here: int, place: Place, listed: list[str] | None) -> Folder:
        status, prefix = os.fstat(here), f"{place.path}/"
        folder, files, folders = Folder(status.st_mode, status.st_ctime_ns), list[str](), []
        old = self.before.get(os.fsencode(place.path))
        known = set(names_in(old.names + old.folders)) if old else ()
        states = old.files() if old else {}
        for name in os.listdir(here) if listed is None else listed:
            try:
                status = os.lstat(name, dir_fd=here)
            except FileNotFoundError:
                continue
            path, mode, stamp = prefix + name, status.st_mode, status.st_ctime_ns
            entry = self._unseen.pop(path, None)
            if entry and entry[0] == stamp and entry[1] == status.st_size and mode >> 15:
                is_held = not (self._filtered and matches(self._filtered, path, is_folder=False))
            elif not (entry or self._counts(path, status, place, name in known)):
                continue
            elif stat.S_ISDIR(mode):
                folders.append(name)
                continue
            elif not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                continue
            else:
                is_held = False
            if entry and is_held:
                self.held.append(entry)
                folder.ids.append(entry[2])
            elif (state := states.get(os.fsencode(name))) and state.stamp == stamp:
                folder.ids.append(state.id)
            else:
                self.found.append(Found(path, status, folder, len(files), entry))
                folder.ids.append(b"")
            files.append(name)
            folder.modes.append(mode)
            folder.stamps.append(stamp)
        folder.names, folder.folders = (os.fsencode("/".join([*n, ""])) for n in (files, folders))
        return folder

    def _counts(self, path: str, status: os.stat_result, place: Place, is_known: bool) -> bool:
        """Whether to note something that the index does not name."""
        if is_known or path.endswith("/.git") or self._is_or_holds_tracked(path):
            return True
        if is_partial(path):
            self.partials.append(path)
        elif not self._is_ignored(path, status, place):
            return True
        return False

    def _is_ignored(self, path: str, status: os.stat_result, place: Place) -> bool:
        if self.before and (status.st_ino, status.st_mtime_ns) in self.rules.left_out:
            return True
        is_litter = place.is_plain and is_generated(os.path.basename(path))
        return is_litter or place.ignores(path, is_folder=stat.S_ISDIR(status.st_mode))

    def _is_or_holds_tracked(self, path: str) -> bool:
        def first_from(start: str) -> str:
            at = bisect_left(self._tracked, start)
            return "".join(self._tracked[at : at + 1])

        return first_from(f"{path}/").startswith(f"{path}/") or first_from(path) == path
