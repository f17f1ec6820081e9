"""Notes the mode and change time of each file that is not ignored, and reads none of them."""

import math
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from skillyard.core.aio import stop_if_cancelled
from skillyard.core.fs.safe_dir import DEEPEST, FOLDER, is_generated, is_partial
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
    environments: set[bytes] = set()
    """The virtual environments that are in no repository."""
    left_out: set[tuple[int, int]] = set()
    """The inode and time of each thing that was ignored, to know it under another name."""
    ignored: set[bytes] = set()
    """The paths of what was ignored, except packages and caches."""


class Found(NamedTuple):
    """A file whose id is still to be put at `folder.ids[at]`."""

    path: str
    status: os.stat_result
    folder: Folder
    at: int


@dataclass
class Place:
    """A folder, with the rules that hold in it."""

    path: str
    patterns: tuple[Pattern, ...] = ()
    above: "Place | None" = None
    is_plain: bool = True
    """Whether it is outside any repository."""

    def below(self, name: str) -> "Place":
        path = f"{self.path}/{name}"
        if name == ".git":
            return Place(path, is_plain=False)
        return Place(path, self.patterns, self, self.is_plain)

    def ignores(self, path: str, *, is_folder: bool) -> bool:
        return matches(self.patterns, path, is_folder=is_folder) or self._is_ignored

    @cached_property
    def _is_ignored(self) -> bool:
        """Whether the folder itself is ignored. Then it is entered only for its tracked files."""
        return bool(self.above and self.above.ignores(self.path, is_folder=True))


class Scan:
    """Walks the folder again, and lists only the parts that have changed since `before`."""

    def __init__(self, roots: Sequence[str], rules: Rules, before: Snapshot) -> None:
        self.roots, self.rules, self.before = list(roots), rules, before
        """The first root is the workspace. Any others are git's folders outside it."""
        self.snapshot: Snapshot = {}
        self.found: list[Found] = []
        self.partials: list[str] = []
        self._tracked: set[str] = set()
        """The paths that git tracks, which are recorded even if a pattern ignores them."""
        self._track(map(os.fsdecode, rules.missing))

    def walk(self, most_folders: float = math.inf) -> None:
        self._most_folders = most_folders
        self._enter(None, root := os.fsencode(self.roots[0]), root, Place(self.roots[0]))
        for path in self.roots[1:]:
            place = Place(path, parse(_OUTSIDE, depth_of(path)), is_plain=False)
            self._enter(None, root := os.fsencode(path), root, place)

    def _enter(self, parent: int | None, name: bytes, key: bytes, place: Place) -> None:
        here = None
        try:
            here = os.open(name, FOLDER, dir_fd=parent)
            self.snapshot[key] = folder = self._folder(here, key, place)
            if folder.folders and depth_of(place.path) < DEEPEST:
                stop_if_cancelled()
                names = zip(folder.folders.split(b"/"), names_in(folder.folders), strict=False)
                for inner, text in names:
                    if len(self.snapshot) < self._most_folders:
                        self._enter(here, inner, key + b"/" + inner, place.below(text))
        except OSError:  # A folder that cannot be read is taken to hold what it held.
            self.snapshot |= {k: v for k, v in self.before.items() if k.startswith(key + b"/")}
            with suppress(OSError):
                old = self.before.get(key, Folder(0, 0))
                self.snapshot[key] = replace(old, mode=os.lstat(key).st_mode, stamp=0)
        finally:
            if here is not None:
                os.close(here)

    def _folder(self, here: int, key: bytes, place: Place) -> Folder:
        self._add_rules(key, place)
        status, old, lstat = os.fstat(here), self.before.get(key), os.lstat
        if old and not old.stamp:  # It could not be read, so nothing in it may be taken for new.
            return replace(old, mode=status.st_mode)
        if old and old.stamp == status.st_ctime_ns:
            names = old.names.split(b"/")[:-1]
            with suppress(FileNotFoundError):
                if old.stamps == [lstat(name, dir_fd=here).st_ctime_ns for name in names]:
                    return old
        folder = Folder(status.st_mode, status.st_ctime_ns)
        self._add(folder, here, os.listdir(here), place, old or Folder(0, 0))
        return folder

    def _add_rules(self, key: bytes, place: Place) -> None:
        if key in self.rules.tops:
            place.patterns, place.above, place.is_plain = (), None, False
        for text, depth in self.rules.texts.get(key, ()):
            place.patterns += parse(text, depth)

    def _add(self, folder: Folder, here: int, names: list[str], place: Place, old: Folder) -> None:
        """Add to `folder` those of `names` that count."""
        states, files, folders = old.files(), list[bytes](), list[bytes]()
        known = {*states, *old.folders.split(b"/"), b".git"}
        for name in names:
            try:
                status = os.lstat(name, dir_fd=here)
            except FileNotFoundError:
                continue
            path, mode, key = f"{place.path}/{name}", status.st_mode, os.fsencode(name)
            if not (key in known or path in self._tracked or self._counts(path, status, place)):
                continue
            if stat.S_ISDIR(mode):
                folders.append(key + b"/")
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                if not ((state := states.get(key)) and state.stamp == status.st_ctime_ns):
                    self.found.append(Found(path, status, folder, len(folder.ids)))
                files.append(key + b"/")
                folder.modes.append(mode)
                folder.stamps.append(status.st_ctime_ns)
                folder.ids.append(state.id if state else b"")
        folder.names += b"".join(files)
        folder.folders = b"".join(folders)

    def _counts(self, path: str, status: os.stat_result, place: Place) -> bool:
        """Whether to note something that git does not track."""
        if is_partial(path):
            self.partials.append(path)
            return False
        was_ignored = self.before and (status.st_ino, status.st_mtime_ns) in self.rules.left_out
        is_litter = place.is_plain and (
            is_generated(os.path.basename(path)) or os.fsencode(path) in self.rules.environments
        )
        is_folder = stat.S_ISDIR(status.st_mode)
        return not (was_ignored or is_litter or place.ignores(path, is_folder=is_folder))

    def _track(self, paths: Iterable[str]) -> None:
        for path in paths:
            while path and path not in self._tracked:
                self._tracked.add(path)
                path = path.rpartition("/")[0]
