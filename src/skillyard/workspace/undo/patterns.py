"""Matches paths as `.gitignore` does, by rules that can be kept after their file has changed."""

import fnmatch
import functools
import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

_Part = Callable[[str], object] | None
"""Matches one name. None stands for `**`."""


class Pattern(NamedTuple):
    depth: int
    """How many parts of an absolute path name the folder that it applies in."""
    parts: tuple[_Part, ...]
    is_negated: bool
    only_folders: bool


def depth_of(folder: str) -> int:
    return folder.count("/") + 1


@functools.lru_cache(1024)
def parse(text: bytes, depth: int) -> tuple[Pattern, ...]:
    patterns = []
    for line in os.fsdecode(text).removeprefix("\ufeff").split("\n"):
        line = re.sub(r"(?<![\\ ]) +$", "", line.removesuffix("\r"))
        glob = line.removeprefix("!").removesuffix("/")
        if not glob or line.startswith("#"):
            continue
        names = glob.removeprefix("/").split("/") if "/" in glob else ["**", glob]
        names += ["*"] if "/" in glob and names[-1] == "**" else []
        parts = tuple(map(_part, names))
        patterns.append(Pattern(depth, parts, line.startswith("!"), line.endswith("/")))
    return tuple(patterns)


def matches(patterns: Sequence[Pattern], path: str, *, is_folder: bool) -> bool:
    """Whether the last pattern that fits an absolute path selects it."""
    names = path.split("/")
    for depth, parts, is_negated, only_folders in reversed(patterns):
        may_fit = (is_folder or not only_folders) and (not parts[-1] or parts[-1](names[-1]))
        if may_fit and _fits(parts, names[depth:]):
            return not is_negated
    return False


def _fits(parts: Sequence[_Part], names: Sequence[str]) -> bool:
    reached = {0}
    for part in parts:
        if part:
            reached = {at + 1 for at in reached if at < len(names) and part(names[at])}
        elif reached:
            reached = set(range(min(reached), len(names) + 1))
    return len(names) in reached


def _part(glob: str) -> _Part:
    if glob == "**":
        return None
    glob = re.sub(r"\\([*?[])|\\(.)|\[\^", lambda m: f"[{m[1]}]" if m[1] else m[2] or "[!", glob)
    return re.compile(fnmatch.translate(glob)).match
