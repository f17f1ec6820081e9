"""Finds the host's real interpreters, and the least that a command must see to run them."""

import functools
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import msgspec

from skillyard.core.paths import data_dir

SYSTEM_PATH = tuple(map(Path, ("/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")))


class Programs(msgspec.Struct, frozen=True):
    readable: tuple[Path, ...]
    """What the interpreters need, beyond the system folders that every backend gives."""
    path: tuple[Path, ...]
    """The folders of a command's `PATH`."""
    python: Path
    """The interpreter behind ours: never a virtual environment's, nor a version manager's shim."""
    installs: tuple[Path, ...]
    """Each interpreter's own folder or files, those in the system folders too."""


@functools.cache
def host_programs() -> Programs:
    python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    installs = _python_install(python)
    if node := _real_node():
        installs += _node_install(node)
    readable = [path for path in installs if not path.is_relative_to("/usr")]
    # Only a whole prefix goes before the system's folders. In a shared one such as ~/.local/bin, a
    # program that the command may not read would hide the system's program of that name.
    own = [each.parent for each in (python, node) if each and each.parent not in SYSTEM_PATH]
    first = [each for each in own if each.parent in readable or each.is_relative_to("/usr")]
    path = (*first, *SYSTEM_PATH, *own)
    return Programs(
        tuple(dict.fromkeys(readable)), tuple(dict.fromkeys(path)), python, tuple(installs)
    )


def _python_install(python: Path) -> list[Path]:
    prefix = Path(sys.base_prefix).resolve()
    if not _is_broad(prefix):
        return [prefix] if python.is_relative_to(prefix) else [prefix, python]
    parts = [python, Path(sysconfig.get_path("stdlib")), *prefix.glob("lib/libpython3*.so*")]
    return [part.resolve() for part in parts]


def _node_install(node: Path) -> list[Path]:
    """The folder above `bin` is Node's own only if Node's other files are in it."""
    prefix = node.parent.parent
    is_own = (prefix / "include/node").is_dir() or (prefix / "lib/node_modules").is_dir()
    return [prefix] if is_own and not _is_broad(prefix) else [node]


def _real_node() -> Path | None:
    found = shutil.which("node")
    if not found or not os.path.isabs(found):
        return None
    node = Path(found).resolve()
    try:
        with node.open("rb") as file:
            if node.name == "node" and file.read(2) != b"#!":
                return node
        # A shim (asdf, Volta, mise, snap). Asked from the root, where no project can steer it.
        answer = subprocess.check_output(
            [found, "-p", "process.execPath"],
            cwd="/",
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=10,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    node = Path(os.fsdecode(answer.strip()))
    return node.resolve() if node.is_absolute() and node.is_file() else None


def _is_broad(folder: Path) -> bool:
    """Whether it holds more than an interpreter: it is, or is above, a folder of other things."""
    home = Path(os.path.expanduser("~"))
    shared = (home / ".local/share", home / ".config", data_dir(), Path("/opt"))
    return any(each.resolve().is_relative_to(folder) for each in (home, *shared))
