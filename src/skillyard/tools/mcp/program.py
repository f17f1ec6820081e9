"""Finds what a local server's command needs: its packages, and its own files on the host."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from skillyard.core.needs import Need
from skillyard.sandbox.readable import is_within
from skillyard.skills import needs

_RUNNERS = ("npx", "uvx", "uv")
_FOR_NODE = (".js", ".mjs", ".cjs", ".ts")
_MOST_SCRIPT_BYTES = 1 << 20


class Program(msgspec.Struct, frozen=True):
    argv: Sequence[str]
    needs: Sequence[Need]
    python: str
    """The `requires-python` that holds for it."""
    files: Sequence[Path] = ()
    """What it must read of the host's, to run at all."""


def users_program(words: Sequence[str], folder: Path, writable: Sequence[Path]) -> Program:
    """Read a command of the user's, whose relative paths start from `folder`.

    Of its script's folder it gets only what the script imports. It gets nothing through a link in
    a `writable` folder, where a command may have put one.
    """
    argv, files = list(words), list[Path]()

    def real(path: Path) -> Path:
        return path if is_within(path, writable) else path.resolve()

    def find(word: str) -> Path | None:
        path = os.path.abspath(folder / os.path.expanduser(word))
        return Path(path) if os.path.isfile(path) else None

    def read(word: str) -> bytes | None:
        if not (path := find(word)):
            return None
        files.append(path)
        with path.open("rb") as file:
            return file.read(_MOST_SCRIPT_BYTES)

    is_installed = False
    if "/" in argv[0] and (command := find(argv[0])):
        argv[0] = str(real(command.parent) / command.name)  # a Python finds its packages by this
        is_installed = (command.parent.parent / "pyvenv.cfg").is_file()
        files.append(command)
        if is_installed and not is_within(command, writable):
            files += _environment(command.parent.parent)
    for at, word in enumerate(argv):
        if word.endswith((".py", ".sh", *_FOR_NODE)) and (script := find(word)):
            argv[at], folder = str(real(script)), real(script).parent
            files += [script, *_node_project(folder)] if word.endswith(_FOR_NODE) else [script]
            break
    found = needs.for_command(argv, None, read, workspace_dir=str(folder))
    given = [path for path in dict.fromkeys(map(real, files)) if path == path.resolve()]
    return Program(argv, [] if is_installed else _named(argv, found.needs), found.python, given)


def skills_program(
    argv: Sequence[str], analysis: needs.Analysis, folder: Path, plugin: Path
) -> Program:
    """Read a command that a skill declares. It gets nothing of the host's."""
    above = "" if plugin == folder else str(plugin)
    found = needs.for_command(
        argv, analysis, lambda path: None, skill_dir=str(folder), plugin_dir=above
    )
    return Program(argv, _named(argv, found.needs), found.python)


def _named(argv: Sequence[str], found: Sequence[Need]) -> list[Need]:
    """The package in `npx -y NAME` is no guess: the user wrote it, or has trusted it."""
    if argv[0] not in _RUNNERS:
        return list(found)
    return [need if need.file else replace(need, basis="declared") for need in found]


def _environment(venv: Path) -> Iterator[Path]:
    """Yield a virtual environment, and the Python behind it."""
    python = (venv / "bin/python").resolve()
    yield from (venv, python, *python.parent.parent.glob("lib/*python3*"))


def _node_project(folder: Path) -> list[Path]:
    """Return the nearest package.json, which says how to read a script, and its packages."""
    for each in (folder, *folder.parents):
        if (each / "package.json").is_file():
            return list(filter(Path.exists, (each / "package.json", each / "node_modules")))
    return []
