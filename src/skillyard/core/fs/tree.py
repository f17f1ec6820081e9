"""Which files of a folder count: not version control, installed packages, caches or secrets."""

import os
import re
from collections.abc import Collection, Iterator
from itertools import accumulate
from pathlib import Path

from skillyard.core.text import well_formed

_BULKY = frozenset({".git", "node_modules"})
# What a file manager leaves in a folder that was only looked at.
_JUNK = frozenset({".ds_store", "thumbs.db", "desktop.ini"})
_DOTENV = re.compile(r"\.env(rc)?([-._~ ].*)?|.+\.env(\.(local|bak|old|orig)|~)?", re.I | re.S)
_NOT_TEXT = re.compile("[\x00-\x1f\ud800-\udfff]")
_EXAMPLE = re.compile(r"(^|[-._])(examples?|sample|template|tmpl|tpl|dist|schema)($|[-._])", re.I)
DOTENV_REASON = "a .env file may hold keys (give a command one with --secret or --env)"


def is_ignored(name: str) -> bool:
    return is_litter(name) or name in _BULKY


def is_litter(name: str) -> bool:
    """Whether a program left it behind, so that nobody would miss it."""
    return name.lower() in _JUNK or name.startswith("._") or name == "__pycache__"


def is_dotenv(name: str) -> bool:
    """Whether a file is named like `.env`, `.env.local` or `prod.env`, and is not an example."""
    return bool(_DOTENV.fullmatch(name)) and not _EXAMPLE.search(name)


def is_virtual_environment(names: Collection[str]) -> bool:
    """Judge a folder by the names in it, since a virtual environment can have any name."""
    return "pyvenv.cfg" in names or "conda-meta" in names


def with_parents(path: str) -> list[str]:
    """Return `a`, `a/b` and `a/b/c` for `a/b/c`."""
    return list(accumulate(path.split("/"), os.path.join))


def files_of(
    root: Path, left_out: list[str], bulky: list[str] | None = None
) -> Iterator[tuple[str, Path]]:
    """Yield each file under a folder of the user's, as its relative name and the real path to read.

    Links are followed while they stay inside. What cannot be used is explained in `left_out`.
    Version control and installed packages are named in `bulky`.
    """
    bulky = [] if bulky is None else bulky
    top = Path(os.path.realpath(root))
    pending: list[tuple[str, Path, bool]] = [("", top, False)]
    while pending:
        prefix, folder, linked = pending.pop()
        with os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in listing}
        if prefix and is_virtual_environment(entries):
            bulky.append(prefix.rstrip("/"))
            continue
        for name, entry in sorted(entries.items()):
            if is_ignored(name):
                bulky += [prefix + name] if name in _BULKY else []
                continue
            is_link = entry.is_symlink()
            real = Path(os.path.realpath(entry)) if is_link else folder / name
            if reason := _unusable(entry, real, top):
                left_out.append(f"{prefix + name!r} is left out: {reason}.")
            elif entry.is_file():
                yield prefix + name, real
            elif is_link and (linked or folder.is_relative_to(real)):
                # One linked folder deep at most: links to links can multiply without end.
                left_out.append(f"{prefix + name!r} is left out: it links to a linked folder.")
            else:
                pending.append((f"{prefix}{name}/", real, linked or is_link))


def links_out_of(root: Path) -> list[str]:
    """Name each symbolic link under a folder that leads out of it. None is followed."""
    top, links = Path(os.path.realpath(root)), []
    for parent, folders, files in os.walk(top):
        if Path(parent) != top and is_virtual_environment([*folders, *files]):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not is_ignored(name)]
        paths = (Path(parent, name) for name in (*folders, *files))
        links += [path for path in paths if not Path(os.path.realpath(path)).is_relative_to(top)]
    return sorted(well_formed(str(link.relative_to(top))) for link in links)


def _unusable(entry: os.DirEntry[str], real: Path, top: Path) -> str:
    """Say why an entry must be left out, if it must. `real` is where it leads."""
    if _NOT_TEXT.search(entry.name):
        return "its name is not plain text"
    if entry.is_symlink():
        if not real.is_relative_to(top) or ".git" in real.relative_to(top).parts:
            return "it links out of its folder"
        if not os.path.exists(entry):
            return "it links to nothing"
    if (is_dotenv(entry.name) or is_dotenv(real.name)) and entry.is_file():
        return DOTENV_REASON
    return "" if entry.is_file() or entry.is_dir() else "it is not a regular file"
