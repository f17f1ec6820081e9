"""Changes skills' folders and the lock file together, or not at all.

The new folders are written to a staging folder, and the new lock file as `skillyard.lock.new`. The
folders are then renamed into place, and the lock file last. So a `skillyard.lock.new` that is left
over means an unfinished change, and the next install moves the old folders back.
"""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from skillyard.core.errors import bad_input
from skillyard.core.fs.locks import locked
from skillyard.core.fs.safe_dir import remove_tree
from skillyard.skills import lock
from skillyard.skills.install.tree import FetchedSkill
from skillyard.skills.lock import Installation


@contextmanager
def exclusive(installation: Installation) -> Iterator[None]:
    """Keep other installs out, and undo whatever a killed one left half done."""
    # A cloned repository could otherwise have its lock file fill any folder of the user's.
    is_inside = installation.skills.resolve().is_relative_to(installation.base.resolve())
    if not (installation.is_global or is_inside):
        raise bad_input(
            "skills_dir_linked",
            f"{installation.skills} links out of the project.",
            "Make it a folder of its own, or install with -g.",
        )
    installation.base.mkdir(exist_ok=True)
    with locked(installation.base):  # Locking the folder itself leaves no file behind.
        _recover(installation)
        yield


def commit(
    installation: Installation,
    skills: Mapping[str, lock.Locked],
    incoming: Collection[FetchedSkill] = (),
    outgoing: Collection[str] = (),
    extras: Mapping[str, Collection[str]] = {},
) -> None:
    """Write `skills` as the lock file, with the folders to match. Call it within `exclusive`.

    `extras` has the user's own files in each skill's old folder, which its new one keeps.
    """
    text, root, lock_file = lock.encode(skills), installation.skills, installation.lock
    if not (incoming or outgoing) and lock_file.is_file() and lock_file.read_bytes() == text:
        return
    root.mkdir(parents=True, exist_ok=True)
    new, old, marks = _staging(installation)
    try:
        for folder in (new, old, marks):
            folder.mkdir(parents=True)
        for skill in incoming:
            for path, data in skill.files.items():
                _write(new / skill.name / path, data, path in skill.locked.executable)
            for path in extras.get(skill.name, ()):
                _copy(root / skill.name / path, new / skill.name / path)
            _write(marks / skill.name, _inode(new / skill.name))
        _write(installation.next_lock, text)
        for name in outgoing:
            _move(root / name, old / name)
        for skill in incoming:
            _move(root / skill.name, old / skill.name)
            os.rename(new / skill.name, root / skill.name)
        os.rename(installation.next_lock, lock_file)
    finally:
        _recover(installation)


def _recover(installation: Installation) -> None:
    """Roll back an unfinished change, and delete the staging folder. Safe to kill and repeat."""
    new, old, marks = _staging(installation)
    if os.path.lexists(installation.next_lock):
        for name in _names_in(marks):
            folder, mark = installation.skills / name, marks / name
            if folder.exists() and mark.is_file() and _inode(folder) == mark.read_bytes():
                os.rename(folder, new / name)
        for name in _names_in(old):
            os.rename(old / name, installation.skills / name)
        installation.next_lock.unlink()
    remove_tree(new.parent.parent)


def _staging(installation: Installation) -> tuple[Path, Path, Path]:
    """Name the staging folders. They are beside the skills, so that a rename can reach them."""
    work = installation.skills.resolve().with_name(".skillyard-staging")
    # No search for skills enters a node_modules, even one that starts from the project's root.
    new, old, marks = (work / "node_modules" / name for name in ("new", "old", "marks"))
    if any(folder.resolve() != folder for folder in (new, old, marks)):
        raise bad_input("skills_dir_linked", f"{work} holds a link.", "Delete that folder.")
    return new, old, marks


def _inode(folder: Path) -> bytes:
    """Identify a folder across renames, to tell one that was moved in from any other."""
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
