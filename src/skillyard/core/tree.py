"""Which files of a folder count: not version control, installed packages or caches."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

_IGNORED = frozenset({".git", "node_modules", "__pycache__"})


def is_ignored(name: str) -> bool:
    return name in _IGNORED


def is_virtual_environment(names: Collection[str]) -> bool:
    """Judged by what a folder holds, since one can have any name."""
    return "pyvenv.cfg" in names or "conda-meta" in names


def files_of(root: Path, left_out: list[str]) -> Iterator[tuple[str, Path]]:
    """Each file under a folder of the user's, as its relative name and the real path to read.

    Links are followed while they stay inside. Whatever is passed over is explained in `left_out`.
    """
    top = Path(os.path.realpath(root))
    pending: list[tuple[str, Path, bool]] = [("", top, False)]
    while pending:
        prefix, folder, linked = pending.pop()
        names = sorted(os.listdir(folder))
        if prefix and is_virtual_environment(names):
            continue
        for name in names:
            path = folder / name
            is_link = path.is_symlink()
            real = Path(os.path.realpath(path)) if is_link else path
            if is_ignored(name):
                continue
            if reason := _unusable(name, real, top):
                left_out.append(f"{prefix + name!r} is left out: {reason}.")
            elif real.is_file():
                yield prefix + name, real
            elif is_link and (linked or folder.is_relative_to(real)):
                # One linked folder deep at most: links to links can multiply without end.
                left_out.append(f"{prefix + name!r} is left out: it links to a linked folder.")
            else:
                pending.append((f"{prefix}{name}/", real, linked or is_link))


def _unusable(name: str, real: Path, top: Path) -> str:
    if any(char < " " or "\ud800" <= char <= "\udfff" for char in name):
        return "its name is not plain text"
    if not real.is_relative_to(top) or ".git" in real.relative_to(top).parts:
        return "it links out of its folder"
    if not os.path.exists(real):
        return "it links to nothing"
    return "" if real.is_file() or real.is_dir() else "it is not a regular file"
