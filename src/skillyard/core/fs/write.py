"""Keeps Skillyard's data to its user, whatever the umask and the folder that holds it."""

from contextlib import suppress
from pathlib import Path


def private_folder(path: Path) -> None:
    path.mkdir(0o700, parents=True, exist_ok=True)
    close_to_others(path)


def close_to_others(path: Path) -> None:
    """What was copied back from a backup may have lost its mode. Some file systems have none."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)
