"""The scan before a run writes. It also reads each repository's index, and what that ignores."""

import math
import os
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from skillyard.core.fs.safe_dir import SafeDir, is_generated, is_partial
from skillyard.core.fs.tree import is_virtual_environment
from skillyard.workspace.git.config import user_config
from skillyard.workspace.git.index import ENTRY, Index, parse_index
from skillyard.workspace.git.repository import Repository, find_repository, read_small
from skillyard.workspace.guard import Guard
from skillyard.workspace.undo.patterns import Pattern, depth_of, matches, parse
from skillyard.workspace.undo.scan import Place, Rules, Scan
from skillyard.workspace.undo.snapshot import Folder, object_name

# A filter's output can have the size of its input. Any other conversion shows in the size.
_FILTERED = re.compile(rb"(?m)^[ \t]*(\S+).*[ \t]filter=(?!lfs\b)")
_RULE_FILES = frozenset({b".git", b".gitignore", b".gitattributes"})
_SUBMODULE = 0o160000


class FirstScan(Scan):
    """Reads the ignore rules, unless a run that is resumed brings those that it has `settled`."""

    def __init__(self, guard: Guard, settled: Rules | None) -> None:
        super().__init__([str(guard.root)], settled or Rules(), {})
        self._listings = guard.listings
        self.held: list[bytes] = []
        """The entries of the files that are as git last saw them, joined by folder."""
        self.others: dict[str, bytes] = {}
        """The index entries of the other tracked files that exist."""
        self.may_differ = False
        """Whether git may hold a file in another form than it has here, or in another place."""
        self._read = Rules() if settled else self.rules
        self._unseen: Index = {}
        self._indexed_at = time.time_ns()
        self._filtered: list[Pattern] = []

    def walk(self, most_folders: float = math.inf) -> None:
        root = Path(self.roots[0])
        if (found := find_repository(root)) and self._read_repository(found, root):
            outside = (each for each in (found.common, found.own) if not each.is_relative_to(root))
            self.roots += dict.fromkeys(map(str, outside))
        super().walk(most_folders)
        self._read.missing = [path + name for path, names in self._unseen.items() for name in names]

    def _folder(self, here: int, key: bytes, place: Place) -> Folder:
        status = os.fstat(here)
        listing = self._listings.get((key, status.st_ctime_ns))
        names = set((listing or os.fsencode("/".join(os.listdir(here)))).split(b"/"))
        names.discard(b"")
        if not _RULE_FILES.isdisjoint(names):
            self._read_rules(Path(place.path), names)
        self._add_rules(key, place)
        folder = Folder(status.st_mode, status.st_ctime_ns)
        if entries := self._unseen.pop(path := key + b"/", None):
            if not names.issuperset(entries):
                self._unseen[path] = {n: entries[n] for n in entries.keys() - names}
                entries = {n: entry for n, entry in entries.items() if n in names}
            names.difference_update(self._add_held(folder, here, path, entries))
        if names:
            self._add(folder, here, list(map(os.fsdecode, names)), place, Folder(0, 0))
        return folder

    def _add_held(
        self, folder: Folder, here: int, path: bytes, entries: dict[bytes, bytes]
    ) -> Iterable[bytes]:
        """Add the files that are as git last saw them, and return their names."""
        lstat, indexed_at, filtered, others = os.lstat, self._indexed_at, self._filtered, []
        modes, stamps, ids = folder.modes, folder.stamps, folder.ids
        seen = ENTRY.iter_unpack(held := b"".join(entries.values()))
        for name, (s, ns, mode, size, id, _) in zip(entries, seen, strict=True):
            try:
                status = lstat(name, dir_fd=here)
            except FileNotFoundError:  # It went just now.
                others.append(name)
                continue
            # A file that is no older than the index may have changed again, unseen.
            if (
                s * 1_000_000_000 + ns == (stamp := status.st_ctime_ns) < indexed_at
                and size == status.st_size
                and mode != _SUBMODULE
                and not (filtered and self._is_filtered(path + name))
            ):
                modes.append(status.st_mode)
                stamps.append(stamp)
                ids.append(id)
            else:
                others.append(name)
        if others:
            entries = entries.copy()
            for name in others:
                self.others[inner := os.fsdecode(path + name)] = entries.pop(name)
                self._tracked.add(inner)
            held = b"".join(entries.values())
        folder.names = b"/".join([*entries, b""])
        self.held.append(held)
        return entries

    def _is_filtered(self, path: bytes) -> bool:
        return matches(self._filtered, os.fsdecode(path), is_folder=False)

    def _counts(self, path: str, status: os.stat_result, place: Place) -> bool:
        counts = super()._counts(path, status, place)
        if counts and place.is_plain and stat.S_ISDIR(status.st_mode):
            with suppress(OSError):
                if is_virtual_environment(os.listdir(path)):
                    self.rules.environments.add(os.fsencode(path))
                    counts = False
        if not counts:
            self.rules.left_out.add((status.st_ino, status.st_mtime_ns))
            if not (is_generated(os.path.basename(path)) or is_partial(path)):
                self._read.ignored.add(os.fsencode(path))
        return counts

    def _read_rules(self, folder: Path, names: set[bytes]) -> None:
        is_nested = b".git" in names and str(folder) != self.roots[0]
        if is_nested and (found := find_repository(folder)):
            self._read_repository(found, folder)
        self._add_ignored(folder, read_small(folder / ".gitignore"), folder)
        self._add_attributes(read_small(folder / ".gitattributes"), folder)

    def _read_repository(self, found: Repository, folder: Path) -> bool:
        """Read its index and rules, unless `folder` is a part of it that it does not track."""
        top, index = found.top, Index()
        with suppress(OSError), SafeDir(found.own).open("index") as file:
            self._indexed_at = min(self._indexed_at, os.fstat(file.fileno()).st_mtime_ns)
            above_all = os.fsencode(f"{top}/")
            index = {above_all + path: each for path, each in parse_index(file.read()).items()}
        if folder != top:
            inside = os.fsencode(f"{folder}/")
            index = {path: each for path, each in index.items() if path.startswith(inside)}
            if not index:
                return False
        self._unseen |= index
        self._track(os.fsdecode(path[:-1]) for path in index)
        self._read.tops.add(os.fsencode(folder))
        config = user_config(folder)
        self.may_differ |= (
            dict(config.settings).get("core.autocrlf", "false") != "false"
            or not object_name(f"{found.common}/objects/00/{'0' * 38}")
            or os.path.lexists(found.common / "objects/info/alternates")
            or any(
                each.is_symlink()
                for each in (found.common / "objects", found.common / "objects/pack")
            )
        )
        self._add_ignored(folder, config.excludes, top)
        self._add_ignored(folder, read_small(found.common / "info/exclude"), top)
        self._add_attributes(config.attributes, top)
        self._add_attributes(read_small(found.common / "info/attributes"), top)
        for above in reversed([each for each in folder.parents if each.is_relative_to(top)]):
            self._add_ignored(folder, read_small(above / ".gitignore"), above)
            self._add_attributes(read_small(above / ".gitattributes"), above)
        return True

    def _add_ignored(self, folder: Path, text: bytes, base: Path) -> None:
        self._read.texts.setdefault(os.fsencode(folder), []).append((text, depth_of(str(base))))

    def _add_attributes(self, text: bytes, base: Path) -> None:
        self.may_differ |= bool(text)
        self._filtered += parse(b"\n".join(_FILTERED.findall(text)), depth_of(str(base)))


class Glance(FirstScan):
    """Finds only what git does not track, and so looks at no tracked file."""

    def _add_held(
        self, folder: Folder, here: int, path: bytes, entries: dict[bytes, bytes]
    ) -> Iterable[bytes]:
        return entries
