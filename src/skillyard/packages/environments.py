"""Finds or builds the environment for a set of packages, with the versions that it had before."""

import re
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.write import private_folder, write_file
from skillyard.core.limits import format_size
from skillyard.core.paths import data_dir
from skillyard.core.results import OnProgress, Progress
from skillyard.core.text import some_of
from skillyard.packages import cache, conda, node, python, size
from skillyard.packages.installer import Installer, InstallFailed
from skillyard.packages.interpreters import python_for
from skillyard.packages.names import Ecosystem, Package, parse_package

_LOCK_FILE = "skillyard.lock"
_RETRY_SECONDS = 3_600
_EXACT = re.compile(r"(==)?\d[\w.!+-]*")


class PackageRequest(msgspec.Struct, frozen=True):
    """The packages of one ecosystem that a command is to have."""

    ecosystem: Ecosystem
    required: tuple[Package, ...] = ()
    optional: tuple[Package, ...] = ()
    """Left out if they cannot be installed. Of two that conflict, the earlier stays."""
    pins: tuple[Package, ...] = ()
    """A lock file's exact versions, which are taken wherever they fit. They add no package."""
    earlier: tuple[Package, ...] = ()
    """The exact versions that the last command had, which are kept where no pin says otherwise."""
    unasked: tuple[Package, ...] = ()
    """The optional packages that nobody approved. Together they may add `most_bytes`."""
    most_bytes: int = 0
    requires_python: str = ""


class Environment(msgspec.Struct, frozen=True):
    """A folder of installed packages, and what became of those that are not in it."""

    folder: Path | None
    """None if there are no packages. Python always has a folder, so that `python -m pip` works."""
    versions: tuple[str, ...] = ()
    cached: bool = True
    warnings: tuple[str, ...] = ()
    replaced: tuple[tuple[Package, Package], ...] = ()
    """Each optional package that was replaced by another version of itself, and that version."""
    too_large: tuple[Package, ...] = ()
    """The unasked packages that were left out for their size."""
    interpreter: Path | None = None
    """The folder of the Python that was downloaded for it."""

    def use(self) -> bool:
        """Mark its folders as recently used, and return whether they are still there."""
        return all(cache.use(folder) for folder in (self.folder, self.interpreter) if folder)


async def environment_for(request: PackageRequest, on_progress: OnProgress) -> Environment:
    """Find or build an environment. Only a required package can cause `install_failed`."""

    async def install(package: Package) -> Path | None:
        one = PackageRequest("conda", (package,), unasked=(package,), most_bytes=request.most_bytes)
        return (await environment_for(one, on_progress)).folder

    interpreter = await python_for(request.requires_python, install)
    installer = _installer(request.ecosystem, interpreter)
    try:
        built = await _Builder(request, installer, on_progress).best()
    except InstallFailed as error:
        message = f"Cannot install {_listed(request.required)}: {error.message}"
        raise InstallFailed(message, error.fix) from None
    return replace(built, interpreter=interpreter.folder)


async def resolve_versions(packages: Sequence[Package]) -> tuple[str, ...]:
    """Return the exact versions that packages would get, without those that cannot be had."""
    versions: list[str] = []
    for ecosystem in dict.fromkeys(package.ecosystem for package in packages):
        installer = _installer(ecosystem, python.for_any_machine())
        wanted = [package for package in packages if package.ecosystem == ecosystem]
        try:
            lock = await installer.resolve(wanted)
        except InstallFailed as error:
            if not error.unsatisfiable:
                raise
            faults = await _failing((), wanted, installer.resolve)
            if not (kept := [package for package in wanted if package not in faults]):
                continue
            lock = await installer.resolve(kept)
        versions += installer.versions(lock, None)
    return tuple(sorted(versions))


def exact_versions(texts: Iterable[str]) -> tuple[Package, ...]:
    """Parse versions such as `six==1.17.0` and `npm:docx@9.5.1`, and pass over anything else."""
    exact = []
    for text in texts:
        with suppress(SkillyardError):
            if _EXACT.fullmatch((package := parse_package(text)).specifier):
                exact.append(package)
    return tuple(exact)


def _installer(ecosystem: Ecosystem, interpreter: python.Python) -> Installer:
    if ecosystem == "python":
        return interpreter
    return node if ecosystem == "node" else conda


class _NotInstalled(InstallFailed):
    """The packages' versions were resolved, but installing them failed."""


class _TooLarge(_NotInstalled):
    def __init__(self, most_bytes: int) -> None:
        reason = f"It takes more than {format_size(most_bytes)} (install_bytes)."
        super().__init__(reason, "Raise the setting limits.install_bytes.", unsatisfiable=True)


class _Builder:
    """Builds the environment for one request."""

    def __init__(
        self, request: PackageRequest, installer: Installer, on_progress: OnProgress
    ) -> None:
        self._request, self._installer, self._on_progress = request, installer, on_progress
        self._most_bytes = request.most_bytes
        self._warnings: list[str] = []

    async def best(self) -> Environment:
        """Install the required packages, and as many of the optional ones as can be."""
        request = self._request
        everything = (*request.required, *request.optional)
        if set(request.optional) <= set(request.required) or self._folder(everything).is_dir():
            return await self._build(everything)
        # Remembered for a while, or each run would ask the index all over again.
        memo = _record_of(self._folder(everything, replace(request, earlier=())), ".left-out")
        known = msgspec.json.decode(_read(memo) or "{}", type=dict[str, str])
        left_out = known if known and time.time() - memo.stat().st_mtime < _RETRY_SECONDS else {}
        while True:
            kept = [package for package in request.optional if str(package) not in left_out]
            try:
                built = await self._build((*request.required, *kept))
                return self._explained(built, kept, left_out)
            except InstallFailed as error:
                if not kept:
                    raise
                faults = await self._optional_at_fault(kept, error)
                if faults is None and known.keys() <= left_out.keys():
                    return await self._without_index(kept, error)
            left_out = left_out | (known if faults is None else _reasons(faults))
            if faults and all(fault.unsatisfiable for fault in faults.values()):
                _write(memo, msgspec.json.encode(left_out).decode())

    async def _optional_at_fault(
        self, optional: Sequence[Package], error: InstallFailed
    ) -> dict[Package, InstallFailed] | None:
        """Find the optional packages that cause a failure. None if its cause is another."""
        request, base = self._request, list(self._request.required)
        if isinstance(error, _TooLarge):  # what was approved does not count
            base += (package for package in optional if package not in request.unasked)
            folder = (await self._build(base)).folder
            self._most_bytes = request.most_bytes + (size.of(folder) if folder else 0)
        if isinstance(error, _NotInstalled):
            return await _failing(base, optional, self._build)
        if not error.unsatisfiable:
            return None
        if base:
            await self._resolve(base)
        return await _failing(base, optional, self._resolve) or None

    def _explained(
        self, built: Environment, kept: Sequence[Package], left_out: dict[str, str]
    ) -> Environment:
        """Add to an environment what became of each package that was left out."""
        request, replaced, too_large = self._request, [], []
        winners = {package.name: package for package in reversed((*request.required, *kept))}
        for package in dict.fromkeys(p for p in request.optional if str(p) in left_out):
            if left_out[str(package)] == str(_TooLarge(request.most_bytes)):
                too_large.append(package)
            elif package.name in winners:
                replaced.append((package, winners[package.name]))
            else:
                self._warnings.append(f"{package} is not installed: {left_out[str(package)]}")
        warnings = tuple(self._warnings)
        return replace(built, warnings=warnings, replaced=(*replaced,), too_large=(*too_large,))

    async def _without_index(
        self, optional: Sequence[Package], error: InstallFailed
    ) -> Environment:
        """Go on when the index fails: with the last command's packages if those are built."""
        required, had = self._request.required, {each.name for each in self._request.earlier}
        kept = [package for package in optional if package.name in had]
        if not self._folder((*required, *kept)).is_dir():
            kept = []
        lacking = [package for package in optional if package not in kept]
        self._warnings.append(f"Cannot install {_listed(lacking)}: {error}")
        return await self._build((*required, *kept))

    async def _build(self, packages: Sequence[Package]) -> Environment:
        if not packages and self._request.ecosystem != "python":
            return Environment(None, warnings=tuple(self._warnings))
        built = await self._fill(self._folder(packages), packages)
        # A cached environment may not have this session's versions.
        if built.cached and (differing := _unmet(self._preferred(), built.versions)):
            built = await self._fill(self._folder(packages, differing), packages)
        for pin in _unmet(self._request.pins, built.versions):
            warning = f"The lock file's {pin} does not fit or is gone, so another version is used."
            built = replace(built, warnings=(*built.warnings, warning))
        return built

    async def _fill(self, folder: Path, packages: Sequence[Package]) -> Environment:
        wanted = sorted(set(packages))

        async def fill(draft: Path) -> None:
            lock = await self._install(wanted, draft, _record_of(folder, ".lock"))
            (draft / _LOCK_FILE).write_text(lock, "utf-8")

        if wanted and not folder.is_dir():
            self._on_progress(Progress(f"Installing {_listed(wanted)}"))
        built = await cache.ensure(folder, fill)
        versions = self._installer.versions((folder / _LOCK_FILE).read_text("utf-8"), folder)
        return Environment(folder, versions, not built, tuple(self._warnings))

    async def _install(self, packages: Sequence[Package], draft: Path, record: Path) -> str:
        """Install the versions in `record`, or new ones if they are gone. Return the lock."""
        if not packages:
            await self._installer.install("", draft)
            return ""
        if recorded := _read(record):
            try:
                await self._unpack(packages, recorded, draft)
                return recorded
            except InstallFailed as error:
                if isinstance(error, _TooLarge) or not error.unsatisfiable:
                    raise
        lock = await self._resolve(packages)
        try:
            await self._unpack(packages, lock, draft)
        except _TooLarge:
            raise
        except InstallFailed as error:
            raise _NotInstalled(
                error.message, error.fix, unsatisfiable=error.unsatisfiable
            ) from None
        _write(record, lock)
        if recorded:
            self._warnings.append(
                f"The index no longer has the versions recorded for {_listed(packages)},"
                " so others were installed."
            )
        return lock

    async def _unpack(self, packages: Sequence[Package], lock: str, draft: Path) -> None:
        install = self._installer.install(lock, draft)
        if set(packages).isdisjoint(self._request.unasked):
            await install
        elif not await size.stays_within(self._most_bytes, install, draft):
            raise _TooLarge(self._request.most_bytes)

    async def _resolve(self, packages: Sequence[Package]) -> str:
        if preferred := self._preferred():
            try:
                return await self._installer.resolve(packages, preferred)
            except InstallFailed as error:
                if not error.unsatisfiable:
                    raise
        return await self._installer.resolve(packages)

    def _preferred(self) -> list[Package]:
        pins, earlier = self._request.pins, self._request.earlier
        pinned = {pin.name for pin in pins}
        return [*pins, *(version for version in earlier if version.name not in pinned)]

    def _folder(self, packages: Sequence[Package], *more: object) -> Path:
        # With the pins, so that one repository's lock file decides nothing for another.
        pins = [self._request.pins] if self._request.pins and packages else []
        identity, wanted = self._installer.identity(), sorted(set(packages))
        return cache.folder_for(self._request.ecosystem, identity, wanted, *pins, *more)


async def _failing(
    base: Sequence[Package],
    candidates: Sequence[Package],
    attempt: Callable[[Sequence[Package]], Awaitable[object]],
) -> dict[Package, InstallFailed]:
    """Find each candidate that fails beside `base` and the good ones before it, and why."""
    kept, faults = list(base), {}
    for package in dict.fromkeys(each for each in candidates if each not in base):
        try:
            await attempt([*kept, package])
        except InstallFailed as error:
            faults[package] = error
        else:
            kept.append(package)
    return faults


def _reasons(faults: dict[Package, InstallFailed]) -> dict[str, str]:
    return {str(package): str(error) for package, error in faults.items()}


def _unmet(wanted: Sequence[Package], versions: Sequence[str]) -> list[Package]:
    """Return the `wanted` versions of those packages that are installed in another version."""
    if not wanted:
        return []
    present = exact_versions(versions)
    others = {each.name for each in present} - {each.name for each in present if each in wanted}
    return sorted(version for version in wanted if version.name in others)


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
