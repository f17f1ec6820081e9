"""Keeps each file that Skillyard takes out of a user's folder, since it may be the only copy."""

import os
import shutil
import time
from pathlib import Path

from skillyard.core.paths import data_dir

KEPT_DAYS = 30


def aside_folder(name: str, home: Path | None = None) -> Path:
    return (home or data_dir()) / "set-aside" / name


def set_aside(file: Path, folder: Path, name: str) -> None:
    """Give a file or a link a second name in an `aside_folder`, or else copy it there."""
    place = make_room(folder, name)
    try:
        os.link(file, place, follow_symlinks=False)
    except OSError:
        shutil.copy2(file, place, follow_symlinks=False)


def make_room(folder: Path, name: str) -> Path:
    """Return a free path in an `aside_folder`, and restart the time that the folder is kept."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    (place := folder / name).parent.mkdir(parents=True, exist_ok=True)
    place.unlink(missing_ok=True)  # a killed undo left it, and the file is still in place
    os.utime(folder)
    return place


def outdated(home: Path) -> set[Path]:
    """List what was set aside long ago. In a cluster, `home` is not the data folder."""
    return set(filter(is_old, [*aside_folder("").glob("*"), *aside_folder("", home).glob("*")]))


def is_old(folder: Path) -> bool:
    return folder.lstat().st_mtime < time.time() - KEPT_DAYS * 24 * 3600
