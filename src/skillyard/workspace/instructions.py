"""Reads a project's AGENTS.md or CLAUDE.md, in each folder from its top down to the workspace."""

import os
import re
from collections.abc import Collection
from pathlib import Path

import msgspec

from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.limits import Limits
from skillyard.core.text import decode, unix_lines, well_formed
from skillyard.workspace.git.repository import find_repository

_NAMES = ("AGENTS.md", "CLAUDE.md")
_DOCUMENT = re.compile(r"(?i)(?!\.env).*(\.md|\.mdc|\.markdown|rules)")


class Instructions(msgspec.Struct, frozen=True):
    path: str
    """Relative to the workspace."""
    text: str
    is_cut: bool = False


def read_instructions(
    root: Path, hidden: Collection[Path], limits: Limits
) -> tuple[list[Instructions], list[str]]:
    """Return each folder's file, outermost first, and any warnings. The nearest is cut last."""
    top = repository.top if (repository := find_repository(root)) else root
    found: dict[Path, Instructions] = {}
    warnings, room = [], limits.instructions_bytes
    for folder in (each for each in (root, *root.parents) if each.is_relative_to(top)):
        for file in filter(os.path.lexists, (folder / name for name in _NAMES)):
            name, real = well_formed(os.path.relpath(file, root)), Path(os.path.realpath(file))
            try:
                if real != file:
                    _check_link(file, real, root, top, hidden)
                whole = _text(top, real, limits.instructions_bytes).encode()
            except OSError as error:
                warnings.append(f"{name} is not given to the model: {error.strerror}.")
                continue
            if not whole:
                continue
            if real not in found:
                found[real] = Instructions(
                    name, whole[:room].decode(errors="ignore"), is_cut=len(whole) > room
                )
                room = max(0, room - len(whole))
                if found[real].is_cut:
                    warnings.append(
                        str(limits.exceeded("instructions_bytes", f"{name} was cut: it"))
                    )
            break
    return list(found.values())[::-1], warnings


def _check_link(link: Path, real: Path, root: Path, top: Path, hidden: Collection[Path]) -> None:
    """A command may have made the link, to be shown a file that it cannot read."""
    if not real.is_relative_to(top):
        raise OSError(0, "it is a link that leads out of the project")
    if link.parent == root and not real.is_relative_to(root) and real.name not in _NAMES:
        raise OSError(0, "it is a link that leads out of the workspace")
    if any(map(real.is_relative_to, hidden)) or not _DOCUMENT.fullmatch(real.name):
        raise OSError(0, "it is a link to a file that is hidden, or is not Markdown")


def _text(top: Path, file: Path, most: int) -> str:
    with SafeDir(top).open(str(file.relative_to(top))) as opened:
        data = opened.read(max(1 << 20, 8 * most))  # enough to be past `most` in any encoding
    if (text := decode(data) if data else "") is None:
        raise OSError(0, "it is not text")
    return unix_lines(text).strip()
