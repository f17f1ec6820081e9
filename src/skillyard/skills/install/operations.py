"""The commands that change installed skills: `add`, `remove`, `update` and `sync`."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.fs.tree import files_of, is_ignored, is_litter, is_virtual_environment
from skillyard.core.limits import Limits
from skillyard.core.paths import project_dirs
from skillyard.core.text import shorten, some_of
from skillyard.skills import lock
from skillyard.skills.agent_plugin import SHARED
from skillyard.skills.install import npx, sources, transaction
from skillyard.skills.install.fetch import Fetcher, Wanted
from skillyard.skills.install.report import Action, Change, InstallReport
from skillyard.skills.install.tree import FetchedSkill, is_within
from skillyard.skills.lock import LOCK_NAME, Installation, Locked
from skillyard.skills.snapshot import Snapshot, contents_of, hash_files

T = TypeVar("T")
Record = Callable[[str, Mapping[str, bytes], Locked], Locked]
"""Adds needs and versions to a lock entry, given the skill's name and files."""


class Plan(msgspec.Struct, frozen=True):
    """What `add` or `update` is to install. Nothing has changed yet."""

    skills: list[FetchedSkill]
    kept: Sequence[str] = ()
    """The skills that stay as they are, and are only named in the report."""


class Operations:
    """One command's work on one installation. `force` allows the loss of the user's own files.

    `add` and `update` are made in steps, so that neither a download nor a person's answer holds up
    another install: a `plan_` method fetches, `preview` checks, and `apply` makes the change.
    """

    def __init__(
        self, limits: Limits, *, globally: bool, force: bool, dry_run: bool = False
    ) -> None:
        self.target = Installation(Path.home() if globally else _project())
        self._limits, self._force, self.dry_run = limits, force, dry_run
        self.warnings: list[str] = []
        self.locked: dict[str, Locked] = {}
        self._fetcher = Fetcher(self.target.base, limits, self.warnings)

    def plan_add(self, source: str, names: Collection[str], plugins: Collection[str]) -> Plan:
        return Plan(self._fetcher.requested(sources.parse(source), names, plugins))

    def plan_update(self, name: str | None) -> Plan:
        self.locked = lock.read(self.target)
        chosen = self.locked if name is None else {name: self._require(name)}
        # Accepted edits would otherwise stand in the way of every update of the rest.
        kept = [each for each in chosen if chosen[each].edited and not (name or self._force)]
        self.warnings += [f"'{each}' keeps its edits. --force loses them." for each in kept]
        latest = {n: self._fetcher.latest(e) for n, e in chosen.items() if n not in kept}
        wanted = {each: place for each, place in latest.items() if place}
        gone = [each for each in latest if each not in wanted]
        skills = self._fetcher.recorded(wanted, None if name else gone)
        self.warnings += [
            f"'{each}' is no longer at {_offered_at(chosen[each])}, so it is kept as it is."
            f" {self.target.command(f'remove {each}')} removes it."
            for each in gone
        ]
        return Plan(skills, [*kept, *gone])

    def preview(self, plan: Plan) -> list[Change]:
        """Say what `apply` would do, or raise the error that it would."""
        with self._exclusive(expected=self.locked):
            return self._changes(plan)[0]

    def apply(self, plan: Plan) -> None:
        with self._exclusive(expected={s.name: self.locked.get(s.name) for s in plan.skills}):
            self._install(plan)

    def remove(self, name: str) -> InstallReport:
        with self._exclusive():
            old = self._require(name)
            if not self._force:
                self._protect(name)
                if extras := self._extras(name):
                    raise _would_lose(name, extras)
            del self.locked[name]
            transaction.commit(self.target, self.locked, outgoing=[name])
            return self.report([self._change(name, "removed", replace(old, files={}), old.files)])

    def accept(self, name: str, record: Record) -> InstallReport:
        """Lock a skill's files as the user has edited them, and what they now ask for."""
        with self._exclusive():
            old = self._require(name)
            contents = contents_of(self.target.skills / name, self._limits, self.warnings)
            files = dict(Snapshot.of(contents).files)
            edited = old.edited or files != old.files
            new = replace(old, digest=Snapshot(files).digest, files=files, edited=edited)
            new = record(name, contents, new)
            action: Action = "unchanged" if new == old else "accepted"
            if not self.dry_run:
                transaction.commit(self.target, self.locked | {name: new})
            return self.report([self._change(name, action, new, old.files)])

    def sync(self, record: Record) -> InstallReport:
        with self._exclusive():
            if not self.target.lock.exists():
                skills = self._from_npx()
                skills = [replace(s, locked=record(s.name, s.files, s.locked)) for s in skills]
                return self._install(Plan(skills))
            intact = [name for name, e in self.locked.items() if self._on_disk(name) == e.files]
            wanted = {
                n: Wanted(e.source, e.path, e.agent_plugin)
                for n, e in self.locked.items()
                if n not in intact
            }
            skills = [self._as_locked(skill) for skill in self._fetcher.recorded(wanted)]
            return self._install(Plan(skills, intact))

    def installed_files(self, name: str) -> dict[str, bytes]:
        """Read an installed skill's files. Empty if nothing there reads as a skill."""
        folder = self.target.skills / name
        return contents_of(folder, self._limits, []) if self._on_disk(name) else {}

    def report(self, changes: Sequence[Change]) -> InstallReport:
        by_name = sorted(changes, key=lambda change: change.name)
        warnings = list(dict.fromkeys(self.warnings))
        return InstallReport(
            by_name,
            str(self.target.lock),
            warnings,
            self.dry_run,
            agent_plugins=self._fetcher.offered,
        )

    @contextmanager
    def _exclusive(self, expected: Mapping[str, Locked | None] = {}) -> Iterator[None]:
        """Lock out other installs, and read the lock file. It must have the `expected` entries."""
        with nullcontext() if self.dry_run else transaction.exclusive(self.target):
            self.locked = lock.read(self.target)
            if changed := [name for name in expected if self.locked.get(name) != expected[name]]:
                message = f"Another command changed {some_of(changed)} in {LOCK_NAME} meanwhile."
                raise SkillyardError("lock_changed", message, "Run this one again.")
            yield

    def _install(self, plan: Plan) -> InstallReport:
        """Install all of a plan's skills or none."""
        changes, extras = self._changes(plan)
        if plan.skills:
            locked = self.locked | {skill.name: skill.locked for skill in plan.skills}
            incoming = [skill for skill in plan.skills if skill.name in extras]
            transaction.commit(self.target, locked, incoming, extras=extras)
        return self.report(changes)

    def _changes(self, plan: Plan) -> tuple[list[Change], dict[str, list[str]]]:
        """Check a plan. Return its changes, and the user's files in each folder to write."""
        kept = {name: locked for name, locked in self.locked.items() if name in plan.kept}
        changes = [self._change(name, "unchanged", e, e.files) for name, e in kept.items()]
        extras = {}
        for skill in plan.skills:
            name, new = skill.name, skill.locked
            old, files = self.locked.get(name), self._on_disk(name)
            action: Action = "unchanged"
            if files != new.files or (old and old.executable != new.executable):
                if not (self._force or (old is None and self._made_by_npx(skill, files))):
                    self._protect(name)
                extras[name] = self._extras_to_keep(skill)
                same = old and (old.digest, old.executable) == (new.digest, new.executable)
                action = "restored" if same else "updated"
            changes.append(self._change(name, action if old else "installed", new, files))
        return changes, extras

    def _made_by_npx(self, skill: FetchedSkill, files: dict[str, str]) -> bool:
        """Whether a folder's `files` are what `npx skills` copies of this skill."""
        is_clone = os.path.lexists(self.target.skills / skill.name / ".git")
        return not is_clone and files == npx.copied(_own(skill.locked.files))

    def _as_locked(self, skill: FetchedSkill) -> FetchedSkill:
        """Give a fetched skill its present lock entry. Refuse it if its files differ."""
        locked = self.locked[skill.name]
        # An older lock file lists a link to a case file as a copy of that file.
        copies = {p: data for p, data in skill.links_to_cases.items() if p in locked.files}
        skill = skill.with_files(skill.files | copies)
        if not locked.agent_plugin:  # locked without its plugin's files, which `update` adds
            own = {path: skill.files[path] for path in skill.files if path in locked.files}
            skill = skill.with_files(own | _own(skill.files))
        if skill.locked.digest == locked.digest:
            return replace(skill, locked=locked)
        fix = f"To take what it has now, run {self.target.command(f'update {skill.name}')}."
        if locked.edited:
            fix = f"The lock has accepted edits: restore the folder from git. {fix}"
        edits = lock.difference(locked.files, skill.locked.files)
        message = f"The source of '{skill.name}' does not have the locked files ({edits})."
        raise SkillyardError("digest_mismatch", message, fix)

    def _from_npx(self) -> list[FetchedSkill]:
        """Fetch the skills that the lock file of `npx skills` lists, and check their hashes."""
        path = self.target.base / npx.LOCK_NAME
        if not path.exists():
            message = f"There is no {LOCK_NAME} or {npx.LOCK_NAME} here."
            fix = f"{self.target.command('add SOURCE')} starts one."
            raise bad_input("lock_not_found", message, fix)
        listed = npx.read(path, self.warnings)
        wanted = {name: Wanted(e.source, e.path, from_npx=True) for name, e in listed.items()}
        skills = self._fetcher.recorded(wanted)
        for skill in skills:
            if skill.npx_hash != listed[skill.name].hash:
                message = f"The source of '{skill.name}' does not match {npx.LOCK_NAME}."
                if not self._force:
                    fix = "That file names no commit to go back to. --force takes what is there."
                    raise SkillyardError("digest_mismatch", message, fix)
                self.warnings.append(message)
        return skills

    def _require(self, name: str) -> Locked:
        if name not in self.locked:
            name = shorten(name, 80)
            other = "without -g" if self.target.is_global else "with -g"
            fix = f"{did_you_mean(name, self.locked)}Check the name, or try {other}."
            raise bad_input("skill_not_installed", f"'{name}' is not in {LOCK_NAME}.", fix)
        return self.locked[name]

    def _on_disk(self, name: str) -> dict[str, str]:
        """Hash an installed skill's files. Empty if nothing there reads as a skill."""
        try:
            return dict(hash_files(self.target.skills / name, self._limits, []).files)
        except SkillyardError as error:
            if error.code == "limit":
                raise
            return {}

    def _extras(self, name: str) -> list[str]:
        """List the user's own files in a skill's folder, such as a `.env`."""
        root = self.target.skills / name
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
        folder, locked = self.target.skills / name, self.locked.get(name)
        if not os.path.lexists(folder):
            return
        fix = "Move it away, or give --force to lose it."
        if locked is None or os.path.lexists(folder / ".git"):
            raise bad_input("skill_exists", f"Skillyard did not make the folder {folder}.", fix)
        if (files := self._on_disk(name)) != locked.files:
            error = lock.modified(self.target, name, lock.difference(locked.files, files))
            keep = self.target.command(f"update {name} --accept")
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
        path = str(self.target.skills / name)
        return Change(name, action, path, new.source, new.digest, lock.difference(was, new.files))


def read_source(
    source: str, names: Collection[str], limits: Limits, warnings: list[str]
) -> list[FetchedSkill]:
    """Read the named skills of a source, or all of them, into memory. Nothing is installed."""
    return Fetcher(_project(), limits, warnings).requested(sources.parse(source), names)


def _project() -> Path:
    """Find the nearest folder of the project that has a lock file, or else the project's root."""
    folders, names = project_dirs(), (LOCK_NAME, npx.LOCK_NAME)
    return next((each for each in folders for name in names if (each / name).exists()), folders[-1])


def _offered_at(locked: Locked) -> str:
    return ((locked.agent_plugin and locked.agent_plugin.marketplace) or locked.source).location


def _own(files: Mapping[str, T]) -> dict[str, T]:
    """Leave out what a skill carries of its plugin."""
    return {path: each for path, each in files.items() if not path.startswith(SHARED)}


def _would_lose(name: str, paths: list[str]) -> SkillyardError:
    message = f"The folder of '{name}' holds what Skillyard did not put there: {some_of(paths)}."
    return bad_input("skill_modified", message, "Move that away, or give --force to lose it.")
