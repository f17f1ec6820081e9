"""The installer of programs: py-rattler unpacks them from conda-forge, and runs no link scripts.

An environment holds conda's own tree as `prefix`, and links to its programs in `bin`.
"""

import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from skillyard.core.fs.safe_dir import remove_tree
from skillyard.packages import cache, python
from skillyard.packages.installer import InstallFailed, run
from skillyard.packages.names import Package
from skillyard.sandbox.readable import host_programs

PREFIX = "prefix"
_CONTENTS = "contents.txt"
_RATTLER = Package("python", "py-rattler", ">=0.30,<0.31")
_CHILD = Path(__file__).with_name("conda_child.py")
_PYTHON = re.compile(r"(python|pip)[\d.]*(-config)?")
_NODE = ("node", "npm", "npx")


def identity() -> tuple[str, ...]:
    # The cache's path is among them, since conda writes it into the files.
    return str(cache.root()), sys.platform, os.uname().machine, str(_has_node())


async def resolve(packages: Sequence[Package], preferred: Sequence[Package] = ()) -> str:
    """Return a line for each package: its name, version and build."""
    return await _rattler(specs=_specs(packages), constraints=_specs(preferred))


async def install(lock: str, folder: Path) -> None:
    (folder / "bin").mkdir()
    if not lock:
        return
    exact = [f"{name} =={version} {build}" for name, version, build in _rows(lock)]
    await _rattler(
        specs=exact, draft=str(folder / PREFIX), prefix=str(cache.destination(folder) / PREFIX)
    )
    # conda's own records hold the channel's address, which may hold a login.
    remove_tree(folder / PREFIX / "conda-meta")
    (folder / _CONTENTS).write_text(lock, "utf-8")
    # Many programs bring a Python or a Node of their own, which must not hide the command's.
    hidden = _NODE if _has_node() else ()
    for program in (folder / PREFIX).glob("bin/*"):
        if program.name not in hidden and not _PYTHON.fullmatch(program.name):
            (folder / "bin" / program.name).symlink_to(".." / program.relative_to(folder))


def versions(lock: str, folder: Path | None) -> tuple[str, ...]:
    return tuple(f"conda:{name}=={version}" for name, version, _ in _rows(lock))


def version_in(folder: Path, name: str) -> str:
    """Return the version of a package that is installed in an environment."""
    rows = _rows((folder / _CONTENTS).read_text("utf-8"))
    return next(version for each, version, _ in rows if each == name)


def _specs(packages: Sequence[Package]) -> list[str]:
    return [package.name + package.specifier for package in packages]


def _rows(lock: str) -> list[list[str]]:
    return [line.split() for line in lock.splitlines()]


def _has_node() -> bool:
    return shutil.which("node") is not None


async def _rattler(**job: object) -> str:
    from skillyard.packages.condarc import channel_settings

    library = await _library()
    async with cache.downloads("conda") as (downloads, scratch):
        argv = (host_programs().python, "-I", "-S", _CHILD, library, downloads, json.dumps(job))
        return await run(argv, scratch, channel_settings() | dict(os.environ))


async def _library() -> Path:
    """Return where py-rattler can be imported from. It is 85 MB, so it comes on first need."""
    current = python.current()

    async def fill(draft: Path) -> None:
        await current.install(await current.resolve([_RATTLER]), draft)

    folder = cache.folder_for("rattler", current.identity(), _RATTLER)
    try:
        await cache.ensure(folder, fill)
    except InstallFailed as error:
        # Never `unsatisfiable`: the programs that were asked for are not at fault.
        reason = f"Programs are installed with {_RATTLER}, from your Python index: {error.message}"
        raise InstallFailed(reason) from None
    return current.site_packages(folder)
