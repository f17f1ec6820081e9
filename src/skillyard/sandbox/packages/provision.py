"""What a command is given so that it finds its packages."""

import functools
import hashlib
import importlib.util
import json
import shutil
from collections.abc import Mapping
from pathlib import Path

import msgspec

from skillyard.sandbox.packages import cache

_STAND_INS = Path(__file__).with_name("stand_ins")
_PROGRAMS = ("pip", "pip3", "uv", "uvx", "npm", "npx")
_LAUNCHER = """#!/usr/bin/env python3
import os, sys

sys.path[0] = os.path.dirname(sys.path[0])
from stand_ins.main import main

main()
"""


class Provision(msgspec.Struct, frozen=True):
    readable: tuple[Path, ...] = ()
    """Resolved folders that the command may read."""
    path: tuple[Path, ...] = ()
    """Folders for the front of its `PATH`."""
    variables: Mapping[str, str] = {}


async def provision_of(python: Path | None, node: Path | None) -> Provision:
    """The folders of two environments, behind the stand-ins for the installers."""
    stand_ins = cache.folder_for("stand-ins", _version())
    await cache.ensure(stand_ins, _copy_stand_ins)
    readable, path, variables = [stand_ins], [stand_ins / "bin"], {}
    if python:
        readable.append(python)
        path.append(python / "bin")
    if node:
        modules = node / "node_modules"
        readable.append(node)
        path.append(modules / ".bin")
        preload = json.dumps(str(stand_ins / "stand_ins/preload.cjs"), ensure_ascii=False)
        variables = {
            "NODE_PATH": str(modules),
            "NODE_OPTIONS": f"--require {preload}",
            "SKILL_NODE_MODULES": str(modules),  # commands set NODE_PATH themselves
        }
    return Provision(tuple(readable), tuple(path), variables)


@functools.cache
def _version() -> bytes:
    sources = sorted(filter(Path.is_file, _STAND_INS.iterdir()))
    return hashlib.sha256(b"\0".join([_LAUNCHER.encode(), *map(Path.read_bytes, sources)])).digest()


async def _copy_stand_ins(folder: Path) -> None:
    """Copied, since a command may not read the place where Skillyard is installed."""
    packaging = importlib.util.find_spec("packaging")
    assert packaging and packaging.origin
    for source in (_STAND_INS, Path(packaging.origin).parent):
        shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "bin").mkdir()
    for name in _PROGRAMS:
        (folder / "bin" / name).write_text(_LAUNCHER)
        (folder / "bin" / name).chmod(0o755)
