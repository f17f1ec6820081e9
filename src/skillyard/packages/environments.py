"""Finds or builds the environment for a set of packages, with the versions that it had before."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.write import private_folder, write_file
from skillyard.core.paths import data_dir
from skillyard.core.results import OnProgress, Progress
from skillyard.core.text import some_of
from skillyard.packages import cache, conda, node, python
from skillyard.packages.installer import Installer, InstallFailed
from skillyard.packages.names import Ecosystem, Package

_INSTALLERS: dict[Ecosystem, Installer] = {"python": python.current(), "node": node, "conda": conda}
_LOCK_FILE = "skillyard.lock"
_RETRY_SECONDS = 3_600


class PackageRequest(msgspec.Struct, frozen=True):
    ecosystem: Ecosystem
    required: tuple[Package, ...] = ()
    optional: tuple[Package, ...] = ()
    """Left out if they cannot be installed. Of two that conflict, the earlier stays."""


class Environment(msgspec.Struct, frozen=True):
    folder: Path | None
    """None for Node with no packages. Python always has one, for the sake of `python -m pip`."""
    versions: tuple[str, ...] = ()
    cached: bool = True
    warnings: tuple[str, ...] = ()
    replaced: tuple[tuple[Package, Package], ...] = ()
    """Each optional package that was replaced by another version of itself, and that version."""


async def environment_for(request: PackageRequest, on_progress: OnProgress) -> Environment:
    """Find or build an environment. Only a required package can cause `install_failed`."""
    builder = _Builder(request, on_progress)
    try:
        return await builder.best()
    except InstallFailed as error:
        message = f"Cannot install {_listed(request.required)}: {error.message}"
        raise InstallFailed(message, error.fix) from None


class _Builder:
    def __init__(self, request: PackageRequest, on_progress: OnProgress) -> None:
        self._request, self._on_progress = request, on_progress
        self._installer = _INSTALLERS[request.ecosystem]
        self._warnings: list[str] = []

    async def best(self) -> Environment:
        request = self._request
        everything = (*request.required, *request.optional)
        if set(request.optional) <= set(request.required) or self._folder(everything).is_dir():
            return await self._build(everything)
        # Remembered for a while, or each run would ask the index all over again.
        memo = _record_of(self._folder(everything, request), ".left-out")
        left_out = msgspec.json.decode(_read(memo) or "{}", type=dict[str, str])
        if not left_out or time.time() - memo.stat().st_mtime > _RETRY_SECONDS:
            try:
                return await self._build(everything)
            except InstallFailed as error:
                if error.unsatisfiable:
                    left_out = await self._unresolvable()
                    _write(memo, msgspec.json.encode(left_out).decode())
                elif not left_out:
                    return await self._without(request.optional, error)
        kept = [package for package in request.optional if str(package) not in left_out]
        winners = {package.name: package for package in reversed((*request.required, *kept))}
        replaced = []
        for package in dict.fromkeys(p for p in request.optional if str(p) in left_out):
            if package.name in winners:
                replaced.append((package, winners[package.name]))
            else:
                self._warnings.append(f"{package} is not installed: {left_out[str(package)]}")
        try:
            built = await self._build((*request.required, *kept))
        except InstallFailed as error:
            return await self._without(kept, error)
        return msgspec.structs.replace(built, replaced=tuple(replaced))

    async def _without(self, optional: Sequence[Package], error: InstallFailed) -> Environment:
        self._warnings.append(f"Cannot install {_listed(optional)}: {error}")
        return await self._build(self._request.required)

    async def _unresolvable(self) -> dict[str, str]:
        """Find each optional package that does not resolve beside those before it, and why."""
        kept, reasons = list(self._request.required), {}
        if kept:
            await self._installer.resolve(kept)
        for package in dict.fromkeys(self._request.optional):
            try:
                await self._installer.resolve([*kept, package])
            except InstallFailed as error:
                reasons[str(package)] = error.message
            else:
                kept.append(package)
        return reasons

    async def _build(self, packages: Sequence[Package]) -> Environment:
        if not packages and self._request.ecosystem == "node":
            return Environment(None, warnings=tuple(self._warnings))
        folder, wanted = self._folder(packages), sorted(set(packages))

        async def fill(draft: Path) -> None:
            lock = await self._install(wanted, draft, _record_of(folder, ".lock"))
            (draft / _LOCK_FILE).write_text(lock, "utf-8")

        if wanted and not folder.is_dir():
            self._on_progress(Progress(f"Installing {_listed(wanted)}"))
        built = await cache.ensure(folder, fill)
        versions = self._installer.versions((folder / _LOCK_FILE).read_text("utf-8"), folder)
        return Environment(folder, versions, not built, tuple(self._warnings))

    async def _install(self, packages: Sequence[Package], draft: Path, record: Path) -> str:
        if not packages:
            await self._installer.install("", draft)
            return ""
        if recorded := _read(record):
            try:
                await self._installer.install(recorded, draft)
                return recorded
            except InstallFailed as error:
                if not error.unsatisfiable:
                    raise
        lock = await self._installer.resolve(packages)
        await self._installer.install(lock, draft)
        _write(record, lock)
        if recorded:
            self._warnings.append(
                f"The index no longer has the versions recorded for {_listed(packages)},"
                " so others were installed."
            )
        return lock

    def _folder(self, packages: Sequence[Package], *more: object) -> Path:
        identity = self._installer.identity()
        return cache.folder_for(self._request.ecosystem, identity, sorted(set(packages)), *more)


def _listed(packages: Sequence[Package]) -> str:
    return some_of(list(dict.fromkeys(map(str, packages))), 5)


def _record_of(folder: Path, suffix: str) -> Path:
    """Return where to keep a record about an environment: with the data, to outlive the cache."""
    return data_dir() / "packages" / (folder.name + suffix)


def _read(record: Path) -> str:
    with suppress(FileNotFoundError):
        return record.read_text("utf-8")
    return ""


def _write(record: Path, text: str) -> None:
    with writing_to(record.parent):
        private_folder(record.parent)
        write_file(record, text.encode())
