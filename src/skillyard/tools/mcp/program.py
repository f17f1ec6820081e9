"""Finds what a local server's command needs: its packages, and its own files on the host."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import bad_input
from skillyard.core.mcp import Server
from skillyard.core.needs import Need
from skillyard.sandbox.readable import is_within
from skillyard.skills import needs
from skillyard.skills.needs.scripts import read_command

_RUNNERS = ("npx", "uvx", "uv")
_FOR_NODE = (".js", ".mjs", ".cjs", ".ts")
WORKSPACE_VARIABLES = ("WORKSPACE", "CLAUDE_PROJECT_DIR", "workspaceFolder")
_OF_NODE = ("package.json", "node_modules")
_PROJECT_FILES = dict.fromkeys(("npm", "npx"), (*_OF_NODE, ".npmrc")) | {
    "uv": ("pyproject.toml", "uv.toml", "uv.lock", ".venv")
}
"""What tells a runner, in its folder, which code to run."""
_SAFE_PATH = {"PYTHONSAFEPATH": "1"}
_MOST_SCRIPT_BYTES = 1 << 20


class Program(msgspec.Struct, frozen=True):
    """A local server's command line, and what it needs in order to run."""

    argv: Sequence[str]
    needs: Sequence[Need]
    python: str
    """The `requires-python` that holds for it."""
    files: Sequence[Path] = ()
    """The host's files that it must be able to read."""
    sought: Sequence[Path] = ()
    """Each path at which its code is looked for, whether or not any is there."""
    imports_from: Path | None = None
    """The folder in which Python finds its local modules."""
    is_installed_module: bool = False
    """Whether it is `python -m NAME` with no `cwd`, so that NAME must be installed."""


def start_of(server: Server, base: Path, writable: Sequence[Path]) -> Path:
    """Return the folder from which a server's relative paths start."""
    return _real(_whole(base, server.cwd), writable)


def users_program(server: Server, start: Path, writable: Sequence[Path]) -> Program:
    """Work out what the command of one of the user's own servers needs.

    Of its script's folder it gets only what the script imports. It gets nothing through a link in a
    `writable` folder, where a command may have put one.
    """
    argv = [server.command, *server.args]
    if directory := argv[0] == "uv" and dict(pairwise(argv)).get("--directory"):
        start = _real(_whole(start, directory), writable)
    has_folder, is_module = bool(server.cwd or directory), _is_module(argv)
    sought = _of_project(server, start, writable, has_folder)
    is_installed, top = False, start
    if "/" in argv[0]:
        sought.append(command := _whole(start, argv[0]))
        argv[0] = str(_real(command.parent, writable) / command.name)  # a venv is found by this
        if is_installed := os.path.isfile((venv := command.parent.parent) / "pyvenv.cfg"):
            sought += [venv] if is_within(venv, writable) else _environment(venv)
    # Even a script that is missing gets its whole path, or one in the workspace would stand in.
    started = read_command(argv).runs
    for at, word in enumerate(argv):
        is_file = word.endswith((".py", ".sh", *_FOR_NODE)) and os.path.isfile(_whole(start, word))
        if is_file or (at and word in started):
            script = _real(_whole(start, word), writable)
            argv[at] = str(script)
            top = next(filter(script.is_relative_to, writable), script.parent)
            sought.append(_whole(start, word))
            is_node = word.endswith(_FOR_NODE) or Path(argv[0]).name == "node"
            sought += _node_project(script.parent, writable) if is_node else []
            break
    else:
        loose = [path for path in started if not path.startswith(("/", "$", "~"))]
        if loose and not (has_folder or is_module):
            message = f"Its command line runs {loose[0]}, in a folder that it does not name."
            raise bad_input("mcp_config_invalid", message, "Give the whole path, or set its cwd.")

    def read(word: str) -> bytes | None:
        if (is_module and not has_folder) or os.path.isdir(path := _whole(top, word)):
            return None
        sought.append(path)
        if not os.path.isfile(path):
            return None
        with path.open("rb") as file:
            return file.read(_MOST_SCRIPT_BYTES)

    plain = [word for word in argv if word not in ("--directory", directory)]
    found = needs.for_command(plain, None, read, workspace_dir=str(top))
    real = dict.fromkeys(_real(path, writable) for path in sought)
    files = [path for path in real if os.path.exists(path) and path == path.resolve()]
    beside = next((path.parent for path in files if path.suffix == ".py"), None)
    return Program(
        argv,
        [] if is_installed else _named(argv, found.needs),
        found.python,
        files,
        sought,
        imports_from=start if is_module and has_folder else beside,
        is_installed_module=is_module and not has_folder,
    )


def python_path(program: Program, links: Path, writable: Sequence[Path]) -> dict[str, str]:
    """Return the variables that keep Python from importing what a command has planted.

    Python would look first in the script's folder, or for `-m` in its own. Where commands can
    write, it gets a folder of `links` in place of that, with only the program's own modules.
    """
    folder = program.imports_from
    if folder is None or not is_within(folder, writable):
        return _SAFE_PATH if program.is_installed_module else {}
    shutil.rmtree(links)
    links.mkdir()
    for file in program.files:
        if file.suffix == ".py" and file.is_relative_to(folder):
            (link := links / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
    return _SAFE_PATH | {"PYTHONPATH": str(links)}


def skills_program(server: Server, analysis: needs.Analysis, folder: Path, plugin: Path) -> Program:
    """Work out what the command of a skill's server needs. It gets none of the host's files."""
    argv = [server.command, *server.args]
    above = "" if plugin == folder else str(plugin)
    found = needs.for_command(
        argv, analysis, lambda path: None, skill_dir=str(folder), plugin_dir=above
    )
    is_module = _is_module(argv) and not server.cwd
    return Program(argv, _named(argv, found.needs), found.python, is_installed_module=is_module)


def _named(argv: Sequence[str], found: Sequence[Need]) -> list[Need]:
    """Mark the package in `npx -y NAME` as declared: the user wrote it, or has trusted it."""
    if argv[0] not in _RUNNERS:
        return list(found)
    return [need if need.file else replace(need, basis="declared") for need in found]


def _is_module(argv: Sequence[str]) -> bool:
    """Whether it starts Python with no script, so that Python would look in the current folder."""
    return bool(re.search(r"(python[\d.]*|uv run)( (?!\S*\.py )\S+)* -[mc] ", " ".join(argv)))


def _of_project(server: Server, start: Path, writable: Sequence[Path], is_own: bool) -> list[Path]:
    """List the writable paths that decide what it runs: `PYTHONPATH`, and its runner's files.

    The runner's files, such as package.json, count only if `start` is the server's own folder.
    """
    names = [*filter(None, server.env.get("PYTHONPATH", "").split(os.pathsep))]
    names += _PROJECT_FILES.get(Path(server.command).name, ()) if is_own else ()
    return [path for name in names if is_within(path := _whole(start, name), writable)]


def _environment(venv: Path) -> Iterator[Path]:
    """Yield a virtual environment, and the Python behind it."""
    python = (venv / "bin/python").resolve()
    yield from (venv, python, *python.parent.parent.glob("lib/*python3*"))


def _node_project(folder: Path, writable: Sequence[Path]) -> Iterator[Path]:
    """Yield where Node looks for packages: up to a package.json, and wherever commands write."""
    for each in (folder, *folder.parents):
        yield from (each / name for name in _OF_NODE)
        if (each / "package.json").is_file() and not is_within(each.parent, writable):
            return


def _whole(folder: Path, word: str) -> Path:
    return Path(os.path.abspath(folder / os.path.expanduser(word)))


def _real(path: Path, writable: Sequence[Path]) -> Path:
    """Follow links, except in a folder where a command may have put one."""
    return path if is_within(path, writable) else path.resolve()
