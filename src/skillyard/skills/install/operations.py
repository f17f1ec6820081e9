"""The commands that change installed skills: `add`, `remove`, `update` and `sync`."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.fs.tree import files_of, is_ignored, is_litter, is_virtual_environment
from skillyard.core.limits import Limits
from skillyard.core.paths import project_dirs
from skillyard.core.text import shorten, some_of
from skillyard.skills import lock
from skillyard.skills.install import npx, sources, transaction
from skillyard.skills.install.fetch import Fetcher
from skillyard.skills.install.report import Action, Change, InstallReport, Preview
from skillyard.skills.install.tree import FetchedSkill, is_within
from skillyard.skills.lock import LOCK_NAME, Git, Installation, Locked, Source
from skillyard.skills.snapshot import Snapshot, hash_files


class Operations:
    """One command's work on one installation. `force` allows the loss of the user's own files."""

    def __init__(self, limits: Limits, *, globally: bool, force: bool) -> None:
        self._target = Installation(Path.home() if globally else _project())
        self._limits, self._force = limits, force
        self._warnings: list[str] = []
        self._locked: dict[str, Locked] = {}
        self._fetcher = Fetcher(self._target.base, limits, self._warnings)

    def add(
        self, source: str, names: Collection[str], confirm: Callable[[list[Preview]], bool] | None
    ) -> InstallReport:
        # Neither a download nor a person's answer holds up another install.
        skills = self._fetcher.requested(sources.parse(source), names)
        if confirm and not confirm(self._previews(skills)):
            return InstallReport([], str(self._target.lock), self._warnings)
        with self._exclusive():
            return self._install(skills)

    def remove(self, name: str) -> InstallReport:
        with self._exclusive():
            old = self._require(name)
            if not self._force:
                self._protect(name)
                if extras := self._extras(name):
                    raise _would_lose(name, extras)
            del self._locked[name]
            transaction.commit(self._target, self._locked, outgoing=[name])
            return self._report([self._change(name, "removed", replace(old, files={}), old.files)])

    def accept(self, name: str) -> InstallReport:
        """Lock a skill's files as the user has edited them."""
        with self._exclusive():
            old = self._require(name)
            files = dict(hash_files(self._target.skills / name, self._limits, self._warnings).files)
            if files == old.files:
                return self._install([], kept=[name])
            new = replace(old, digest=Snapshot(files).digest, files=files, edited=True)
            transaction.commit(self._target, self._locked | {name: new})
            return self._report([self._change(name, "accepted", new, old.files)])

    def update(self, name: str | None) -> InstallReport:
        with self._exclusive():
            chosen = self._locked if name is None else {name: self._require(name)}
            # Accepted edits would otherwise stand in the way of every update of the rest.
            kept = [each for each in chosen if chosen[each].edited and not (name or self._force)]
            self._warnings += [f"'{each}' keeps its edits. --force loses them." for each in kept]
            wanted = {n: (_newest(e.source), e.path) for n, e in chosen.items() if n not in kept}
            gone: list[str] = []
            skills = self._fetcher.recorded(wanted, None if name else gone)
            self._warnings += [
                f"'{each}' is no longer at {chosen[each].source.location}, so it is kept as it is."
                f" {self._target.command(f'remove {each}')} removes it."
                for each in gone
            ]
            return self._install(skills, kept=[*kept, *gone])

    def sync(self) -> InstallReport:
        with self._exclusive():
            if not self._target.lock.exists():
                return self._install(self._from_npx())
            intact = [name for name, e in self._locked.items() if self._on_disk(name) == e.files]
            wanted = {n: (e.source, e.path) for n, e in self._locked.items() if n not in intact}
            skills = [self._as_locked(skill) for skill in self._fetcher.recorded(wanted)]
            return self._install(skills, kept=intact)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Keep other installs out, and read the lock file."""
        with transaction.exclusive(self._target):
            self._locked = lock.read(self._target)
            yield

    def _install(self, skills: Sequence[FetchedSkill], kept: Collection[str] = ()) -> InstallReport:
        """Install all of `skills` or none. Those in `kept` are only reported."""
        locked = self._locked
        changes = [self._change(n, "unchanged", locked[n], locked[n].files) for n in kept]
        incoming, extras = [], {}
        for skill in skills:
            name, new = skill.name, skill.locked
            old, files = locked.get(name), self._on_disk(name)
            action: Action = "unchanged"
            if files != new.files or (old and old.executable != new.executable):
                if not self._force:
                    self._protect(name)
                incoming.append(skill)
                extras[name] = self._extras_to_keep(skill)
                action = "restored" if old == new else "updated"
            changes.append(self._change(name, action if old else "installed", new, files))
        if skills:
            locked = locked | {skill.name: skill.locked for skill in skills}
            transaction.commit(self._target, locked, incoming, extras=extras)
        return self._report(changes)

    def _previews(self, skills: list[FetchedSkill]) -> list[Preview]:
        replaced = {name: locked.source for name, locked in lock.read(self._target).items()}
        return [
            Preview(s.name, s.description, len(s.files), s.scripts, replaced.get(s.name))
            for s in skills
        ]

    def _as_locked(self, skill: FetchedSkill) -> FetchedSkill:
        """Give a fetched skill its present lock entry. Refuse it if its files differ."""
        locked = self._locked[skill.name]
        if skill.locked.digest == locked.digest:
            return replace(skill, locked=locked)
        fix = f"To take what it has now, run {self._target.command(f'update {skill.name}')}."
        if locked.edited:
            fix = f"The lock has accepted edits: restore the folder from git. {fix}"
        edits = lock.difference(locked.files, skill.locked.files)
        message = f"The source of '{skill.name}' does not have the locked files ({edits})."
        raise SkillyardError("digest_mismatch", message, fix)

    def _from_npx(self) -> list[FetchedSkill]:
        """Fetch the skills that the lock file of `npx skills` lists, and check their hashes."""
        path = self._target.base / npx.LOCK_NAME
        if not path.exists():
            message = f"There is no {LOCK_NAME} or {npx.LOCK_NAME} here."
            fix = f"{self._target.command('add SOURCE')} starts one."
            raise bad_input("lock_not_found", message, fix)
        listed = npx.read(path, self._warnings)
        skills = self._fetcher.recorded({n: (e.source, e.path) for n, e in listed.items()})
        for skill in skills:
            if npx.folder_hash(skill.files | skill.dotenv) != listed[skill.name].hash:
                message = f"The source of '{skill.name}' does not match {npx.LOCK_NAME}."
                if not self._force:
                    fix = "That file names no commit to go back to. --force takes what is there."
                    raise SkillyardError("digest_mismatch", message, fix)
                self._warnings.append(message)
        return skills

    def _require(self, name: str) -> Locked:
        if name not in self._locked:
            name = shorten(name, 80)
            other = "without -g" if self._target.is_global else "with -g"
            fix = f"{did_you_mean(name, self._locked)}Check the name, or try {other}."
            raise bad_input("skill_not_installed", f"'{name}' is not in {LOCK_NAME}.", fix)
        return self._locked[name]

    def _on_disk(self, name: str) -> dict[str, str]:
        """Hash an installed skill's files. Empty if nothing there reads as a skill."""
        try:
            return dict(hash_files(self._target.skills / name, self._limits, []).files)
        except SkillyardError as error:
            if error.code == "limit":
                raise
            return {}

    def _extras(self, name: str) -> list[str]:
        """List the user's own files in a skill's folder, such as a `.env`."""
        root = self._target.skills / name
        if root.is_symlink() or not root.is_dir():
            return []
        counted = {path for path, _ in files_of(root, [])} | {*self._on_disk(name)}
        counted |= {str(folder) for path in counted for folder in Path(path).parents}
        extras, pending = [], [root]
        for folder in pending:
            for path in sorted(folder.iterdir()):
                is_folder = path.is_dir() and not (path.is_symlink() or is_ignored(path.name))
                if is_folder and not is_virtual_environment(os.listdir(path)):
                    pending.append(path)
                elif not is_litter(path.name):
                    extras.append(str(path.relative_to(root)))
        return [path for path in extras if path not in counted]

    def _protect(self, name: str) -> None:
        """Refuse to replace or remove a folder that the user made or edited."""
        folder, locked = self._target.skills / name, self._locked.get(name)
        if not os.path.lexists(folder):
            return
        fix = "Move it away, or give --force to lose it."
        if locked is None or os.path.lexists(folder / ".git"):
            raise bad_input("skill_exists", f"Skillyard did not make the folder {folder}.", fix)
        if (files := self._on_disk(name)) != locked.files:
            error = lock.modified(self._target, name, lock.difference(locked.files, files))
            keep = self._target.command(f"update {name} --accept")
            fix = f"Give --force to lose the changes, or keep them with {keep}."
            raise bad_input(error.code, error.message, fix)
        if locked.edited:
            raise bad_input("skill_modified", f"The skill '{name}' has accepted edits.", fix)

    def _extras_to_keep(self, skill: FetchedSkill) -> list[str]:
        """List the extras that move into a skill's new folder: those not in its files' way."""
        extras = self._extras(skill.name)
        lost = [
            path
            for path in extras
            if any(is_within(path, file) or is_within(file, path) for file in skill.files)
        ]
        if lost and not self._force:
            raise _would_lose(skill.name, lost)
        return [path for path in extras if path not in lost]

    def _change(self, name: str, action: Action, new: Locked, was: dict[str, str]) -> Change:
        path = str(self._target.skills / name)
        return Change(name, action, path, new.source, new.digest, lock.difference(was, new.files))

    def _report(self, changes: Sequence[Change]) -> InstallReport:
        by_name = sorted(changes, key=lambda change: change.name)
        return InstallReport(by_name, str(self._target.lock), list(dict.fromkeys(self._warnings)))


def read_source(
    source: str, names: Collection[str], limits: Limits, warnings: list[str]
) -> list[FetchedSkill]:
    """Read the named skills of a source, or all of them, into memory. Nothing is installed."""
    return Fetcher(_project(), limits, warnings).requested(sources.parse(source), names)


def _project() -> Path:
    """Find the nearest folder of the project that has a lock file, or else the project's root."""
    folders, names = project_dirs(), (LOCK_NAME, npx.LOCK_NAME)
    return next((each for each in folders for name in names if (each / name).exists()), folders[-1])


def _newest(source: Source) -> Source:
    return replace(source, commit="") if isinstance(source, Git) else source


def _would_lose(name: str, paths: list[str]) -> SkillyardError:
    message = f"The folder of '{name}' holds what Skillyard did not put there: {some_of(paths)}."
    return bad_input("skill_modified", message, "Move that away, or give --force to lose it.")
