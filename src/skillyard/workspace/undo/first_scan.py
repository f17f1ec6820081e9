"""The scan before a run writes. It also reads each repository's index, and what that ignores."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.fs.tree import is_virtual_environment
from skillyard.workspace.git_config import UserConfig, user_config
from skillyard.workspace.repository import Repository, find_repository, read_small
from skillyard.workspace.undo.git_index import Entries, entries_of
from skillyard.workspace.undo.patterns import depth_of, parse
from skillyard.workspace.undo.scan import Place, Rules, Scan

# A filter's output can have the size of its input. Any other conversion shows in the size.
_FILTERED = re.compile(rb"(?m)^[ \t]*(\S+).*[ \t]filter=(?!lfs\b)")


class FirstScan(Scan):
    """A run that goes on after a wait or a kill keeps its `settled` rules."""

    def __init__(self, root: str, settled: Rules | None) -> None:
        super().__init__([root], settled or Rules(), {})
        self._read = Rules() if settled else self.rules
        """Where the rules that are read go."""

    def walk(self) -> Iterator[None]:
        root = Path(self.roots[0])
        if (found := find_repository(root)) and self._read_repository(found, root):
            outside = (each for each in (found.common, found.own) if not each.is_relative_to(root))
            self.roots += dict.fromkeys(map(str, outside))
        yield from super().walk()
        self._read.missing = [os.fsencode(path) for path in sorted(self._unseen)]

    def _learn(self, here: int, place: Place) -> list[str]:
        names, path = os.listdir(here), place.path
        is_nested = ".git" in names and path != self.roots[0]
        if is_nested and (found := find_repository(Path(path))):
            self._read_repository(found, Path(path))
        if ".gitignore" in names:
            self._add_ignored(path, read_small(Path(path, ".gitignore")), path)
        if ".gitattributes" in names:
            self._add_filtered(read_small(Path(path, ".gitattributes")), path)
        return names

    def _is_ignored(self, path: str, status: os.stat_result, place: Place) -> bool:
        is_ignored = super()._is_ignored(path, status, place)
        if place.is_plain and stat.S_ISDIR(status.st_mode) and not is_ignored:
            with suppress(OSError):
                is_ignored = is_virtual_environment(os.listdir(path))
        if is_ignored:
            self.rules.left_out.add((status.st_ino, status.st_mtime_ns))
        return is_ignored

    def _read_repository(self, found: Repository, folder: Path) -> bool:
        """Read its index and rules, unless `folder` is a part of it that it does not track."""
        entries, top, here = _entries(found), str(found.top), str(folder)
        if folder != found.top:
            entries = {path: each for path, each in entries.items() if path.startswith(f"{here}/")}
            if not entries:
                return False
        self._unseen |= entries
        self._tracked = sorted([*self._tracked, *entries])
        self._read.tops.add(os.fsencode(here))
        self._add_ignored(here, self._config.excludes, top)
        self._add_ignored(here, read_small(found.common / "info/exclude"), top)
        self._add_filtered(self._config.attributes, top)
        self._add_filtered(read_small(found.common / "info/attributes"), top)
        for above in reversed([each for each in folder.parents if each.is_relative_to(top)]):
            self._add_ignored(here, read_small(above / ".gitignore"), str(above))
            self._add_filtered(read_small(above / ".gitattributes"), str(above))
        return True

    def _add_ignored(self, folder: str, text: bytes, base: str) -> None:
        self._read.texts.setdefault(os.fsencode(folder), []).append((text, depth_of(base)))

    def _add_filtered(self, attributes: bytes, base: str) -> None:
        self._filtered += parse(b"\n".join(_FILTERED.findall(attributes)), depth_of(base))

    @cached_property
    def _config(self) -> UserConfig:
        return user_config(Path(self.roots[0]))


def _entries(repository: Repository) -> Entries:
    """Read its index. A file that is no older than that may have changed again, unseen."""
    try:
        with SafeDir(repository.own).open("index") as file:
            written_at = os.fstat(file.fileno()).st_mtime_ns
            entries = entries_of(file.read(), f"{repository.top}/")
    except OSError:
        return {}
    return entries | {path: (0, *e[1:]) for path, e in entries.items() if e[0] >= written_at}
