"""The skills of one place: what is locked, what is on disk, and what may be written over."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.limits import Limits
from skillyard.core.text import shorten, some_of
from skillyard.core.tree import files_of, is_ignored, is_litter, is_virtual_environment
from skillyard.skills import lock
from skillyard.skills.install import transaction
from skillyard.skills.install.members import is_within
from skillyard.skills.install.packages import Package
from skillyard.skills.install.place import LOCK_NAME, Place
from skillyard.skills.install.report import Action, Change, InstallReport
from skillyard.skills.snapshot import Snapshot, survey


class Installed:
    """Good only while `transaction.exclusive` is held."""

    def __init__(self, place: Place, limits: Limits, warnings: list[str]) -> None:
        self.place, self.warnings, self._limits = place, warnings, limits
        self.locked = lock.read(place)

    def require(self, name: str) -> lock.Locked:
        if name not in self.locked:
            name = shorten(name, 80)
            other = "without -g" if self.place.is_global else "with -g"
            fix = f"{did_you_mean(name, self.locked)}Check the name, or try {other}."
            raise bad_input("skill_not_installed", f"'{name}' is not in {LOCK_NAME}.", fix)
        return self.locked[name]

    def on_disk(self, name: str) -> dict[str, str]:
        """Its files' hashes. Empty if there is nothing there that reads as a skill."""
        try:
            return dict(survey(self.place.skills / name, self._limits, []).files)
        except SkillyardError as error:
            if error.code == "limit":
                raise
            return {}

    def extras(self, name: str) -> list[str]:
        """What the user keeps in a skill's folder that is not the skill's, such as a `.env`."""
        root = self.place.skills / name
        if root.is_symlink() or not root.is_dir():
            return []
        counted = {path for path, _ in files_of(root, [])} | {*self.on_disk(name)}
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

    def protect(self, name: str) -> None:
        """Refuse if losing the folder of this name would lose something of the user's."""
        folder, locked = self.place.skills / name, self.locked.get(name)
        if not os.path.lexists(folder):
            return
        fix = "Move it away, or give --force to lose it."
        if locked is None or os.path.lexists(folder / ".git"):
            raise bad_input("skill_exists", f"Skillyard did not make the folder {folder}.", fix)
        if (files := self.on_disk(name)) != locked.files:
            error = lock.modified(self.place, name, lock.difference(locked.files, files))
            keep = self.place.command(f"update {name} --accept")
            fix = f"Give --force to lose the changes, or keep them with {keep}."
            raise bad_input(error.code, error.message, fix)
        if locked.edited:
            raise bad_input("skill_modified", f"The skill '{name}' has accepted edits.", fix)

    def put(
        self, packages: Sequence[Package], *, force: bool, kept: Collection[str] = ()
    ) -> InstallReport:
        """Install them all or none. Those in `kept` are only reported."""
        changes = [
            self._change(name, "unchanged", self.locked[name], self.locked[name].files)
            for name in kept
        ]
        incoming, carried = [], {}
        for package in packages:
            name, new = package.name, package.locked
            old, files = self.locked.get(name), self.on_disk(name)
            action: Action = "unchanged"
            if files != new.files or (old and old.executable != new.executable):
                if not force:
                    self.protect(name)
                incoming.append(package)
                carried[name] = self._carried(package, force=force)
                action = "restored" if old == new else "updated"
            changes.append(self._change(name, action if old else "installed", new, files))
        if packages:
            skills = self.locked | {package.name: package.locked for package in packages}
            transaction.commit(self.place, skills, incoming, carried=carried)
        return self.report(changes)

    def accept(self, name: str) -> InstallReport:
        old = self.require(name)
        files = dict(survey(self.place.skills / name, self._limits, self.warnings).files)
        if files == old.files:
            return self.put([], force=False, kept=[name])
        new = replace(old, digest=Snapshot(files).digest, files=files, edited=True)
        transaction.commit(self.place, self.locked | {name: new})
        return self.report([self._change(name, "accepted", new, old.files)])

    def remove(self, name: str, *, force: bool) -> InstallReport:
        old = self.require(name)
        if not force:
            self.protect(name)
            if extras := self.extras(name):
                raise self._would_lose(name, extras)
        rest = {other: locked for other, locked in self.locked.items() if other != name}
        transaction.commit(self.place, rest, outgoing=[name])
        return self.report([self._change(name, "removed", replace(old, files={}), old.files)])

    def report(self, changes: Sequence[Change] = ()) -> InstallReport:
        by_name = sorted(changes, key=lambda change: change.name)
        return InstallReport(by_name, str(self.place.lock), list(dict.fromkeys(self.warnings)))

    def _carried(self, package: Package, *, force: bool) -> list[str]:
        """The extras that go on into a skill's new folder: all whose paths it leaves free."""
        extras = self.extras(package.name)
        lost = [
            path
            for path in extras
            if any(is_within(path, file) or is_within(file, path) for file in package.files)
        ]
        if lost and not force:
            raise self._would_lose(package.name, lost)
        return [path for path in extras if path not in lost]

    def _would_lose(self, name: str, paths: list[str]) -> SkillyardError:
        message = (
            f"The folder of '{name}' holds what Skillyard did not put there: {some_of(paths)}."
        )
        return bad_input("skill_modified", message, "Move that away, or give --force to lose it.")

    def _change(self, name: str, action: Action, new: lock.Locked, was: dict[str, str]) -> Change:
        path = str(self.place.skills / name)
        return Change(name, action, path, new.source, new.digest, lock.difference(was, new.files))
