"""`add`, `update` and `sync`: what each one fetches, and what it demands of the result."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import Limits
from skillyard.skills import lock
from skillyard.skills.install import installed as transaction
from skillyard.skills.install import npx
from skillyard.skills.install import sources as spelling
from skillyard.skills.install.fetch import Fetcher
from skillyard.skills.install.installed import Installed
from skillyard.skills.install.packages import Package
from skillyard.skills.install.place import LOCK_NAME, NPX_LOCK_NAME, Place
from skillyard.skills.install.report import InstallReport, Preview
from skillyard.skills.install.sources import Git, Source


class Operations:
    """One command's work in one place. `force` allows the loss of the user's own files."""

    def __init__(self, place: Place, limits: Limits, *, force: bool) -> None:
        self._place, self._limits, self._force = place, limits, force
        self._warnings: list[str] = []
        self._fetcher = Fetcher(place, limits, self._warnings)

    def add(
        self, source: str, names: Collection[str], confirm: Callable[[list[Preview]], bool] | None
    ) -> InstallReport:
        # Neither a download nor a person's answer holds up another install.
        packages = self._fetcher.requested(spelling.parse(source), names)
        if confirm and not confirm(self._previews(packages)):
            return InstallReport([], str(self._place.lock), self._warnings)
        with self._installed() as installed:
            return installed.put(packages, force=self._force)

    def remove(self, name: str) -> InstallReport:
        with self._installed() as installed:
            return installed.remove(name, force=self._force)

    def accept(self, name: str) -> InstallReport:
        with self._installed() as installed:
            return installed.accept(name)

    def update(self, name: str | None) -> InstallReport:
        with self._installed() as installed:
            chosen = installed.locked if name is None else {name: installed.require(name)}
            # Accepted edits would otherwise stand in the way of every update of the rest.
            kept = [each for each in chosen if chosen[each].edited and not (name or self._force)]
            self._warnings += [f"'{each}' keeps its edits. --force loses them." for each in kept]
            wanted = {
                each: (_newest(locked.source), locked.path)
                for each, locked in chosen.items()
                if each not in kept
            }
            gone: list[str] = []
            packages = self._fetcher.recorded(wanted, None if name else gone)
            self._warnings += [
                f"'{each}' is no longer at {chosen[each].source.location}, so it is kept as it is."
                f" {self._place.command(f'remove {each}')} removes it."
                for each in gone
            ]
            return installed.put(packages, force=self._force, kept=[*kept, *gone])

    def sync(self) -> InstallReport:
        with self._installed() as installed:
            if not self._place.lock.exists():
                return installed.put(self._from_npx(), force=self._force)
            locked = installed.locked
            whole = [name for name in locked if installed.on_disk(name) == locked[name].files]
            wanted = {n: (e.source, e.path) for n, e in locked.items() if n not in whole}
            packages = [self._as_locked(p, locked[p.name]) for p in self._fetcher.recorded(wanted)]
            return installed.put(packages, force=self._force, kept=whole)

    @contextmanager
    def _installed(self) -> Iterator[Installed]:
        with transaction.exclusive(self._place):
            yield Installed(self._place, self._limits, self._warnings)

    def _previews(self, packages: list[Package]) -> list[Preview]:
        sources = {name: locked.source for name, locked in lock.read(self._place).items()}
        return [
            Preview(p.name, p.description, len(p.files), p.scripts, sources.get(p.name))
            for p in packages
        ]

    def _as_locked(self, package: Package, locked: lock.Locked) -> Package:
        if package.locked.digest == locked.digest:
            return replace(package, locked=locked)
        name, edits = package.name, lock.difference(locked.files, package.locked.files)
        fix = f"To take what it has now, run {self._place.command(f'update {name}')}."
        if locked.edited:
            fix = f"The lock has accepted edits: restore the folder from git. {fix}"
        message = f"The source of '{name}' does not have the locked files ({edits})."
        raise SkillyardError("digest_mismatch", message, fix)

    def _from_npx(self) -> list[Package]:
        if not (self._place.base / NPX_LOCK_NAME).exists():
            raise bad_input(
                "lock_not_found",
                f"There is no {LOCK_NAME} or {NPX_LOCK_NAME} here.",
                f"{self._place.command('add SOURCE')} starts one.",
            )
        skills = npx.read(self._place, self._warnings)
        packages = self._fetcher.recorded({n: (s.source, s.path) for n, s in skills.items()})
        for package in packages:
            if npx.folder_hash(package.files | package.dotenv) != skills[package.name].hash:
                message = f"The source of '{package.name}' does not match {NPX_LOCK_NAME}."
                if not self._force:
                    fix = "That file names no commit to go back to. --force takes what is there."
                    raise SkillyardError("digest_mismatch", message, fix)
                self._warnings.append(message)
        return packages


def _newest(source: Source) -> Source:
    return replace(source, commit="") if isinstance(source, Git) else source
