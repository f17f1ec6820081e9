"""Finds the versions of a skill's packages for the lock file. A failure is only a warning."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from skillyard.core.aio import block_on
from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.needs import Kind, Need
from skillyard.core.results import OnProgress, Progress
from skillyard.core.text import some_of
from skillyard.packages.environments import exact_versions, resolve_versions
from skillyard.packages.names import Package, parse_package
from skillyard.skills.lock import LOCK_NAME, Locked, recorded_needs

_PREFIXES: dict[Kind, str] = {"npm": "npm:", "python": ""}


class Resolver:
    """Resolves for one command, within `resolve_seconds`. A failed index is not asked again."""

    def __init__(self, limits: Limits, warnings: list[str], on_progress: OnProgress) -> None:
        self._limits, self._warnings, self._on_progress = limits, warnings, on_progress
        self._seconds_left = float(limits.resolve_seconds)
        self._failed: dict[Kind, SkillyardError] = {}

    def versions(self, name: str, needs: Iterable[Need], old: Locked | None) -> tuple[str, ...]:
        """Resolve a skill's packages. `old` keeps its versions while it asks for the same ones."""
        wanted = recorded_needs(needs)
        versions: list[str] = []
        for kind, prefix in _PREFIXES.items():
            kept = []
            if old and old.needs and old.needs.get(kind) == wanted.get(kind):
                kept = [each for each in old.versions if each.startswith("npm:") == (kind == "npm")]
            packages = _parsed(prefix + value for value in wanted.get(kind, ()))
            versions += kept or self._resolve(name, kind, packages)
        return tuple(versions)

    def _resolve(self, name: str, kind: Kind, packages: list[Package]) -> tuple[str, ...]:
        if not packages:
            return ()
        if kind not in self._failed:
            self._on_progress(Progress(f"Resolving the packages of {name}"))
            try:
                versions = block_on(self._in_time(packages))
            except SkillyardError as error:
                self._failed[kind] = error
            else:
                resolved = {version.name for version in exact_versions(versions)}
                if left_out := [str(each) for each in packages if each.name not in resolved]:
                    self._warnings.append(
                        f"{LOCK_NAME} has no version of {some_of(left_out)} for '{name}': the index"
                        " has none that fits and needs no building."
                    )
                return versions
        self._warnings.append(
            f"{LOCK_NAME} has no versions of the {kind} packages of '{name}'."
            f" {self._failed[kind]} The next `add` or `update` tries again."
        )
        return ()

    async def _in_time(self, packages: list[Package]) -> tuple[str, ...]:
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._seconds_left):
                return await resolve_versions(packages)
        except TimeoutError:
            raise self._limits.exceeded("resolve_seconds", "Resolving") from None
        finally:
            self._seconds_left -= time.monotonic() - began


def _parsed(requirements: Iterable[str]) -> list[Package]:
    packages = []
    for requirement in requirements:
        with suppress(SkillyardError):  # such as a URL, which no run installs either
            packages.append(parse_package(requirement))
    return packages
