"""The skills of one place: what is locked, what is on disk, and what may be written over.

Changes skills' folders and the lock file together, or not at all.

New folders are written aside, and the next lock file beside the present one. Folders then move by
renames, and one last rename puts the lock in place. So while the next lock exists, the change is
not made, and whoever finds it there moves the folders back.
"""

import fcntl
import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.fs.tree import files_of, is_ignored, is_litter, is_virtual_environment
from skillyard.core.limits import Limits
from skillyard.core.text import shorten, some_of
from skillyard.skills import lock
from skillyard.skills.install.archives import is_within
from skillyard.skills.install.packages import Package
from skillyard.skills.install.place import LOCK_NAME, Place
from skillyard.skills.install.report import Action, Change, InstallReport
from skillyard.skills.snapshot import Snapshot, survey


class Installed:
    """Good only while `exclusive` is held."""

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
            commit(self.place, skills, incoming, carried=carried)
        return self.report(changes)

    def accept(self, name: str) -> InstallReport:
        old = self.require(name)
        files = dict(survey(self.place.skills / name, self._limits, self.warnings).files)
        if files == old.files:
            return self.put([], force=False, kept=[name])
        new = replace(old, digest=Snapshot(files).digest, files=files, edited=True)
        commit(self.place, self.locked | {name: new})
        return self.report([self._change(name, "accepted", new, old.files)])

    def remove(self, name: str, *, force: bool) -> InstallReport:
        old = self.require(name)
        if not force:
            self.protect(name)
            if extras := self.extras(name):
                raise self._would_lose(name, extras)
        rest = {other: locked for other, locked in self.locked.items() if other != name}
        commit(self.place, rest, outgoing=[name])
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


@contextmanager
def exclusive(place: Place) -> Iterator[None]:
    """Keep other installs out, and undo whatever a killed one left half done."""
    # A cloned repository could otherwise have its lock file fill any folder of the user's.
    if not (place.is_global or place.skills.resolve().is_relative_to(place.base.resolve())):
        raise bad_input(
            "skills_dir_linked",
            f"{place.skills} links out of the project.",
            "Make it a folder of its own, or install with -g.",
        )
    folder = os.open(place.base, os.O_RDONLY)  # Locking the folder itself leaves no file behind.
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        _settle(place)
        yield
    finally:
        os.close(folder)


def commit(
    place: Place,
    skills: Mapping[str, lock.Locked],
    incoming: Collection[Package] = (),
    outgoing: Collection[str] = (),
    carried: Mapping[str, Collection[str]] = {},
) -> None:
    """Make `skills` the lock, with the folders to match. Only within `exclusive`.

    `carried` has the paths in each skill's old folder that its new one keeps.
    """
    text = lock.encode(skills)
    if not (incoming or outgoing) and place.lock.is_file() and place.lock.read_bytes() == text:
        return
    place.skills.mkdir(parents=True, exist_ok=True)
    new, old, marks = _staging(place)
    try:
        for folder in (new, old, marks):
            folder.mkdir(parents=True)
        for package in incoming:
            for path, data in package.files.items():
                _write(new / package.name / path, data, path in package.locked.executable)
            for path in carried.get(package.name, ()):
                _copy(place.skills / package.name / path, new / package.name / path)
            _write(marks / package.name, _identity(new / package.name))
        _write(place.next_lock, text)
        for name in outgoing:
            _move(place.skills / name, old / name)
        for package in incoming:
            _move(place.skills / package.name, old / package.name)
            os.rename(new / package.name, place.skills / package.name)
        os.rename(place.next_lock, place.lock)
    finally:
        _settle(place)


def _settle(place: Place) -> None:
    """Undo a change that was not made, and clear up. Safe to kill, and to do again."""
    new, old, marks = _staging(place)
    if os.path.lexists(place.next_lock):
        for name in _names_in(marks):
            folder, mark = place.skills / name, marks / name
            if folder.exists() and mark.is_file() and _identity(folder) == mark.read_bytes():
                os.rename(folder, new / name)
        for name in _names_in(old):
            os.rename(old / name, place.skills / name)
        place.next_lock.unlink()
    if (work := new.parent.parent).exists():
        shutil.rmtree(work)


def _staging(place: Place) -> tuple[Path, Path, Path]:
    """Beside the skills, so that a rename can reach them."""
    work = place.skills.resolve().with_name(".skillyard-staging")
    # No search for skills enters a node_modules, even one that starts from the project's root.
    new, old, marks = (work / "node_modules" / name for name in ("new", "old", "marks"))
    if any(folder.resolve() != folder for folder in (new, old, marks)):
        raise bad_input("skills_dir_linked", f"{work} holds a link.", "Delete that folder.")
    return new, old, marks


def _identity(folder: Path) -> bytes:
    """Tells a folder that was moved in from any other of its name. A rename keeps it."""
    return str(folder.lstat().st_ino).encode()


def _names_in(folder: Path) -> list[str]:
    return os.listdir(folder) if folder.is_dir() else []


def _move(path: Path, to: Path) -> None:
    if os.path.lexists(path):
        os.rename(path, to)


def _copy(path: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.copytree(path, to, symlinks=True)
    else:
        shutil.copy2(path, to, follow_symlinks=False)


def _write(path: Path, data: bytes, executable: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = 0o777 if executable else 0o666
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
