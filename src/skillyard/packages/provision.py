"""Gives a command the folders, `PATH` and variables with which it finds its packages."""

import functools
import hashlib
import importlib.util
import json
import shutil
from collections.abc import Mapping
from pathlib import Path

import msgspec

from skillyard.packages import cache
from skillyard.packages.host import find_host
from skillyard.sandbox.readable import host_programs

_SHIMS = Path(__file__).with_name("shims")
_LIBRARIES = ("packaging", "chardet")  # for the shims, and for the bundled skills
_PROGRAMS = {
    "pip": ("pip", "main"),
    "pip3": ("pip", "main"),
    "uv": ("uv", "main"),
    "uvx": ("uv", "run_tool"),
    "npm": ("npm", "main"),
    "npx": ("npm", "run_tool"),
}
_LAUNCHER = """#!/usr/bin/env python3
import os, sys

if sys.version_info < (3, 11):  # too old for the shims: ours runs them, on this one's packages
    import platform, sysconfig

    paths = [os.environ.get("PYTHONPATH"), sysconfig.get_path("purelib")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ["SKILLYARD_PYTHON"] = platform.python_version()
    os.execv({python!r}, [{python!r}, "-S", *sys.argv])
sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
from shims import {module}

try:
    {module}.{function}(sys.argv[1:])
except (OSError, ValueError) as error:
    sys.exit(f"{name}: {{error}}")
"""


class Provision(msgspec.Struct, frozen=True):
    readable: tuple[Path, ...] = ()
    """Resolved folders that the command may read."""
    path: tuple[Path, ...] = ()
    """Folders for the front of its `PATH`."""
    variables: Mapping[str, str] = {}
    caches: tuple[Path, ...] = ()
    """The caches that hold those folders, and will hold those of later commands."""


async def provision_of(
    python: Path | None,
    node: Path | None,
    programs: Path | None = None,
    interpreter: Path | None = None,
) -> Provision:
    """Give a command these environments, with the installers' shims first on its PATH."""
    host = find_host()
    shims = cache.folder_for("shims", _version(), repr(host), str(host_programs().python))
    await cache.ensure(shims, _copy_shims)
    readable, path = [shims, *host.readable], [shims / "bin"]
    # Not PYTHONPATH, where our libraries would hide a skill's own versions of them.
    variables = {"SKILLYARD_LIBRARIES": str(shims), **host.variables(shims)}
    if python:
        readable.append(python)
        path.append(python / "bin")
    if node:
        modules = node / "node_modules"
        readable.append(node)
        path.append(modules / ".bin")
        preload = json.dumps(str(shims / "shims/preload.cjs"), ensure_ascii=False)
        variables |= {
            "NODE_PATH": str(modules),
            "NODE_OPTIONS": f"--require {preload}",
            "SKILL_NODE_MODULES": str(modules),  # commands set NODE_PATH themselves
        }
    if programs:
        readable.append(programs)
        path.append(programs / "bin")
    if interpreter:
        readable.append(interpreter)
    return Provision(tuple(readable), tuple(path), variables, (cache.root(),))


@functools.cache
def _version() -> bytes:
    sources = [Path(__file__), Path(__file__).with_name("host.py")]
    sources += sorted(filter(Path.is_file, _SHIMS.iterdir()))
    for library in _LIBRARIES:
        sources += sorted(_folder_of(library).glob("_*.py"))  # one of these holds its version
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, sources))).digest()


def _folder_of(library: str) -> Path:
    spec = importlib.util.find_spec(library)
    assert spec and spec.origin
    return Path(spec.origin).parent


async def _copy_shims(folder: Path) -> None:
    """Copy the shims into the cache: a command may not read where Skillyard is installed."""
    ignore = shutil.ignore_patterns("__pycache__", "*.so")  # chardet also runs as plain Python
    for source in (_SHIMS, *map(_folder_of, _LIBRARIES)):
        shutil.copytree(source, folder / source.name, ignore=ignore)
    find_host().link_into(folder)
    (folder / "bin").mkdir()
    python = str(host_programs().python)
    for name, (module, function) in _PROGRAMS.items():
        launcher = _LAUNCHER.format(name=name, module=module, function=function, python=python)
        (folder / "bin" / name).write_text(launcher)
        (folder / "bin" / name).chmod(0o755)
