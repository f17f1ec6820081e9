"""The tables of well-known packages: the only way from a module or program to an unnamed package.

Each file in tables/ explains its own columns.
"""

import re
from functools import cache
from pathlib import Path

from skillyard.skills.needs.values import Ecosystem

TABLES = Path(__file__).with_name("tables")


@cache
def table(name: str) -> dict[str, list[str]]:
    """Map the first word of each row to the others."""
    lines = (TABLES / f"{name}.txt").read_text("utf-8").splitlines()
    rows = (line.split() for line in lines if line and not line.startswith("#"))
    return {first: rest for first, *rest in rows}


def name_of(kind: str, requirement: str) -> str:
    """Return the package's name in `Pillow>=10` or `@scope/name@2`, as the tables spell it."""
    if kind == "npm":
        return requirement[:1] + requirement[1:].partition("@")[0]
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def top_module(kind: Ecosystem, module: str) -> str:
    if kind == "npm":
        return "/".join(module.split("/")[: 2 if module.startswith("@") else 1])
    return module.partition(".")[0]


def packages_of(kind: Ecosystem, module: str) -> list[str]:
    """List the well-known packages that provide a module, the usual one first."""
    if kind == "npm":
        return [name] if (name := top_module(kind, module)) in table("npm") else []
    while module and module not in table("python"):
        module = module.rpartition(".")[0]
    return (table("python")[module] or [name_of(kind, module)]) if module else []


def distribution_of(module: str) -> str:
    """Guess the package that provides a Python module."""
    return (packages_of("python", module) or [top_module("python", module).replace("_", "-")])[0]


def is_known(kind: Ecosystem, name: str) -> bool:
    return name in (table("npm") if kind == "npm" else _python_packages())


@cache
def _python_packages() -> set[str]:
    importable = {name for module in table("python") for name in packages_of("python", module)}
    return importable | {name for kind, name in table("commands").values() if kind == "python"}


def is_large(name: str) -> bool:
    return name in table("large")


def package_with(program: str) -> tuple[Ecosystem, str] | None:
    """Return the well-known Python or npm package that has a program."""
    if program not in table("commands"):
        return None
    kind, name = table("commands")[program]
    return "npm" if kind == "npm" else "python", name


def conda_package_of(program: str) -> str | None:
    """Return the package of conda-forge that has a well-known program."""
    if program not in table("programs"):
        return None
    package = (table("programs")[program] or [program])[0]
    return None if package == "-" else package


def program_in(package: str) -> str | None:
    """Return the main program of a well-known package of conda, apt or Homebrew."""
    rows = table("programs").items()
    return next((program for program, names in rows if package in (program, *names)), None)
