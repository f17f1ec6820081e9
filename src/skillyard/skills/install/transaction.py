"""Changes skills' folders and the lock file together, or not at all.

New folders are written aside, and the next lock file beside the present one. Folders then move by
renames, and one last rename puts the lock in place. So while the next lock exists, the change is
not made, and whoever finds it there moves the folders back.
"""

import fcntl
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from skillyard.core.errors import bad_input
from skillyard.skills import lock
from skillyard.skills.install.packages import Package
from skillyard.skills.install.place import Place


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
