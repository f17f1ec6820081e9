"""The installer of Python packages: uv unpacks wheels, and we make a virtual environment of them.

In that order, so that the environment has no interpreter while anything runs on the host. To start
one would run the `.pth` files of its packages.
"""

import os
import re
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from skillyard.packages import cache
from skillyard.packages.installer import InstallFailed, run
from skillyard.packages.names import Package
from skillyard.sandbox.readable import host_programs

# These would bring in a project's settings, another target, or leave to build from source.
_WITHHELD = re.compile(
    r"PYTHON.*|VIRTUAL_ENV|CONDA_PREFIX"
    r"|UV_(PROJECT.*|WORKING_DIR.*|.*PYTHON.*|NO_BINARY.*|NO_BUILD.*|COMPILE_BYTECODE|.*HASHES)"
)
_PIN = re.compile(r"^[\w.-]+==[\w.!+-]+", re.MULTILINE)
# The second form is uv's for an interpreter whose path is long or has a space.
_SHEBANG = re.compile(rb"#!(?:.*python.*|/bin/sh\n'''exec' .*\n' ''')\n")
_PIP_MAIN = 'import os, sys\n\nos.execvp("pip", ["pip", *sys.argv[1:]])\n'


def identity() -> tuple[str, ...]:
    return str(host_programs().python), sys.implementation.cache_tag, os.uname().machine


async def resolve(packages: Sequence[Package]) -> str:
    wanted = "".join(f"{package}\n" for package in packages)
    resolved = await _uv("compile", wanted, "--no-header", "--no-annotate")
    return "".join(f"{pin}\n" for pin in _PIN.findall(resolved))


async def install(lock: str, folder: Path) -> None:
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    if lock:
        # Copied: through a hard link, a change to one environment would reach all the others.
        options = ("--no-deps", "--link-mode=copy", "--no-compile-bytecode")
        await _uv("install", lock, *options, f"--prefix={folder}")
        # Commands cannot write bytecode here. Compiling runs nothing, and -I -S imports nothing.
        compile_all = ("-I", "-S", "-m", "compileall", "-qq", "-j0", "-x", "/tests/", site)
        with suppress(InstallFailed):  # wheels do hold files that are not valid Python
            await run((host_programs().python, *compile_all), Path("/"), {})
    _make_virtual(folder, site)


def versions(lock: str, folder: Path) -> tuple[str, ...]:
    return tuple(lock.split())


async def _uv(command: str, requirements: str, *options: str) -> str:
    from uv import find_uv_bin

    from skillyard.packages.index import index_settings

    index_options, variables = index_settings()
    inherited = {name: value for name, value in os.environ.items() if not _WITHHELD.fullmatch(name)}
    async with cache.downloads("uv") as (downloads, scratch):
        # A project of its own ends uv's search of the folders above for settings.
        (scratch / "pyproject.toml").write_text("[tool.uv.workspace]\n")
        (scratch / "wanted.txt").write_text(requirements, "utf-8")
        argv = (
            *(find_uv_bin(), "pip", command, *["-r"] * (command == "install"), "wanted.txt"),
            *("--only-binary=:all:", "--no-sources", "--no-python-downloads", "--color=never"),
            *(f"--python={host_programs().python}", f"--cache-dir={downloads}"),
            *index_options,
            *options,
        )
        return await run(argv, scratch, variables | inherited)


def _make_virtual(folder: Path, site: Path) -> None:
    python, programs = host_programs().python, folder / "bin"
    programs.mkdir(exist_ok=True)
    for script in filter(Path.is_file, programs.iterdir()):
        content = script.read_bytes()
        if shebang := _SHEBANG.match(content):
            script.write_bytes(b"#!/usr/bin/env python3\n" + content[shebang.end() :])
    for name in ("python", "python3", f"python3.{sys.version_info.minor}"):
        (programs / name).unlink(missing_ok=True)
        (programs / name).symlink_to(python)
    # With the interpreter's own packages, so that to add one never takes another away.
    settings = f"home = {python.parent}\ninclude-system-site-packages = true\n"
    (folder / "pyvenv.cfg").write_text(settings, "utf-8")
    # `python -m pip` is to reach the shim too.
    (site / "pip").mkdir(parents=True, exist_ok=True)
    (site / "pip/__init__.py").touch()
    (site / "pip/__main__.py").write_text(_PIP_MAIN)
