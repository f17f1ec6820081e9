"""Finds a Python that fits a `requires-python`: ours, or else one from conda-forge."""

import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from skillyard.packages import conda
from skillyard.packages.installer import InstallFailed
from skillyard.packages.names import Package
from skillyard.packages.python import Python, current

_MINORS = range(8, 30)
_PATCHES = range(40)


async def python_for(
    specifier: str, install: Callable[[Package], Awaitable[Path | None]]
) -> Python:
    """Return a fitting Python. `install` gives the folder of a conda package, within its limits."""
    if not specifier:
        return current()
    try:
        package = python_package(specifier)
        folder = package and await install(package)
    except InstallFailed as error:
        raise InstallFailed(
            f"Python {specifier} is required, and this is {current().version}. {error.message}",
            error.fix,
        ) from None
    if not folder:
        return current()
    version = conda.version_in(folder, "python")
    return Python(folder / conda.PREFIX / "bin/python", version, folder)


def python_package(specifier: str) -> Package | None:
    """Return the conda package of a Python that fits, or None if ours does.

    It is of the minor version nearest to ours, since the newest often has few wheels.
    """
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    fix = "Correct the script's requires-python."
    try:
        wanted = SpecifierSet(specifier)
    except InvalidSpecifier:
        raise InstallFailed("That is not a range of versions.", fix) from None
    if current().version in wanted:
        return None
    for minor in sorted(_MINORS, key=lambda minor: (abs(minor - sys.version_info.minor), -minor)):
        fitting = [patch for patch in _PATCHES if f"3.{minor}.{patch}" in wanted]
        if len(fitting) == len(_PATCHES):
            return Package("conda", "python", f"=3.{minor}")
        if fitting:
            gaps = (patch for patch in range(fitting[0], fitting[-1]) if patch not in fitting)
            bounds = [f">=3.{minor}.{fitting[0]}", f"<=3.{minor}.{fitting[-1]}"]
            bounds += [f"!=3.{minor}.{patch}" for patch in gaps]
            return Package("conda", "python", ",".join(bounds))
    raise InstallFailed(f"No Python from 3.{_MINORS[0]} on fits that.", fix)
