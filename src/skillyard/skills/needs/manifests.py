"""Reads the packages that a manifest or a script's PEP 723 block declares. No I/O."""

import posixpath
import re
from collections.abc import Sized
from typing import Any

import msgspec

from skillyard.core.needs import Need
from skillyard.skills.needs.values import Manifest, line_of

_MOST_PACKAGES = 1_000
_NAME = re.compile(r"requirements([-_.].*)?\.txt|pyproject\.toml|package\.json")
_SCRIPT_BLOCK = re.compile(r"^# /// script *\n((?:#(?! /// script)(?: .*)?\n)*?)# /// *$", re.M)
_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*\s*([\[(<>=!~;@].*)?")


class _Project(msgspec.Struct, rename="kebab"):
    dependencies: list[str] = []
    requires_python: str = ""


class _Package(msgspec.Struct, rename="camel"):
    dependencies: dict[str, str] = {}
    dev_dependencies: dict[str, str] = {}


def is_manifest(file: str) -> bool:
    return bool(_NAME.fullmatch(posixpath.basename(file)))


def read_manifest(file: str, text: str) -> Manifest | None:
    """Read a manifest, or the block in any other file. One that is broken says why."""
    try:
        if not is_manifest(file):
            block = _SCRIPT_BLOCK.search(text)
            return _project(file, text, _toml(re.sub(r"(?m)^# ?", "", block[1]))) if block else None
        if file.endswith(".toml"):
            return _project(file, text, _toml(text).get("project", {}))
        return _package(file, text) if file.endswith(".json") else _requirements(file, text)
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        return Manifest(file, error=str(error))


def _toml(text: str) -> dict[str, Any]:
    return msgspec.toml.decode(text, type=dict[str, Any])


def _project(file: str, text: str, table: object) -> Manifest:
    project = msgspec.convert(table, _Project)
    _check_count(project.dependencies)
    named = filter(_REQUIREMENT.fullmatch, map(str.strip, project.dependencies))
    needs = [Need("python", each, file, line_of(text, each)) for each in named]
    return Manifest(file, needs, project.requires_python)


def _package(file: str, text: str) -> Manifest:
    package = msgspec.json.decode(text, type=_Package)
    listed = package.dev_dependencies | package.dependencies
    _check_count(listed)
    needs = [
        Need("npm", f"{name}@{versions}".removesuffix("@"), file, line_of(text, f'"{name}"'))
        for name, versions in listed.items()
    ]
    return Manifest(file, needs)


def _requirements(file: str, text: str) -> Manifest:
    """Keep the lines that name a package. Options, paths and URLs never reach an installer."""
    needs, number = [], 1
    for line in re.split(r"(?<!\\)\n", text):
        value = re.split(r"(?:^|\s)(?:#|--)", line.replace("\\\n", " "))[0].strip()
        if _REQUIREMENT.fullmatch(value):
            needs.append(Need("python", value, file, number))
        number += line.count("\n") + 1
    _check_count(needs)
    return Manifest(file, needs)


def _check_count(packages: Sized) -> None:
    if len(packages) > _MOST_PACKAGES:
        raise ValueError(f"It lists more than {_MOST_PACKAGES:,} packages")
