"""The installer of Node packages: npm, with the user's registry and no scripts."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skillyard.packages import cache
from skillyard.packages.installer import InstallFailed, run
from skillyard.packages.names import Package

_OPTIONS = (
    *("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--no-color"),
    *("--global=false", "--package-lock", "--lockfile-version=3", "--loglevel=error"),
    "--workspaces=false",  # or a project in a folder above could claim ours, with its .npmrc
    "--omit-lockfile-registry-resolved",  # so only what is from elsewhere has an address
    "--git=false",  # the program that it runs as git
)
# As variables, which an npm that is too old to know them passes over.
_REGISTRY_ONLY = {
    f"npm_config_allow_{source}": "none" for source in ("git", "remote", "file", "directory")
}


def identity() -> tuple[str, ...]:
    return os.path.realpath(shutil.which("node") or "/"), sys.platform, os.uname().machine


async def resolve(packages: Sequence[Package], preferred: Sequence[Package] = ()) -> str:
    ranges: dict[str, str] = {}
    for package in packages:
        ranges[package.name] = _intersection(
            ranges.get(package.name, "*"), package.specifier or "*"
        )
    for name in ranges:
        if kept := [package.specifier for package in preferred if package.name == name]:
            ranges[name] = _intersection(ranges[name], " || ".join(kept))
    # An override applies wherever its version fits. npm refuses one for a direct dependency.
    indirect = (package for package in preferred if package.name not in ranges)
    overrides = {f"{package.name}@{package.specifier}": package.specifier for package in indirect}
    async with cache.downloads("npm") as (downloads, scratch):
        _write_project(scratch, dependencies=ranges, overrides=overrides)
        await _npm(scratch, downloads, "install", "--package-lock-only")
        lock = (scratch / "package-lock.json").read_text("utf-8")
    if foreign := [entry["name"] for entry in _entries(lock).values() if "resolved" in entry]:
        reason = f"It needs {foreign[0]} from a URL, a path or a repository."
        raise InstallFailed(reason, "Only the registry is used.", unsatisfiable=True)
    return lock


async def install(lock: str, folder: Path) -> None:
    _write_project(folder, dependencies=json.loads(lock)["packages"][""]["dependencies"])
    (folder / "package-lock.json").write_text(lock, "utf-8")
    async with cache.downloads("npm") as (downloads, _):
        await _npm(folder, downloads, "ci")


def versions(lock: str, folder: Path | None) -> tuple[str, ...]:
    present = (
        entry for path, entry in _entries(lock).items() if not folder or (folder / path).is_dir()
    )
    return tuple(sorted({f"npm:{entry['name']}@{entry.get('version')}" for entry in present}))


def _entries(lock: str) -> dict[str, dict[str, Any]]:
    """Return a lock's packages by folder. npm gives a name only where it is not the folder's."""
    return {
        path: {"name": path.rpartition("node_modules/")[2], **entry}
        for path, entry in json.loads(lock)["packages"].items()
        if path
    }


def _intersection(one: str, other: str) -> str:
    """Return the range of the versions that are in both ranges."""
    if {one, other} & {"*", "latest"}:
        return other if one in ("*", "latest") else one
    return " || ".join(
        f"{a.strip()} {b.strip()}" for a in one.split("||") for b in other.split("||")
    )


def _write_project(folder: Path, **tables: dict[str, str]) -> None:
    project = {"name": "skillyard-environment", "private": True, **tables}
    (folder / "package.json").write_text(json.dumps(project))


async def _npm(project: Path, downloads: Path, *command: str) -> None:
    npm = shutil.which("npm")
    if not npm or not os.path.isabs(npm):
        raise InstallFailed("npm is not on PATH.", "Install Node.js, with npm.")
    inherited = {
        name: text for name, text in os.environ.items() if name.lower() not in _REGISTRY_ONLY
    }
    argv = (npm, *command, *_OPTIONS, f"--cache={downloads}")
    await run(argv, project, inherited | _REGISTRY_ONLY)
