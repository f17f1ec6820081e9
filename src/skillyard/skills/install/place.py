"""Where installed skills and their lock file live: in a project, or in the home folder."""

import os
from pathlib import Path

import msgspec

from skillyard.core.paths import project_dirs

LOCK_NAME = "skillyard.lock"
NPX_LOCK_NAME = "skills-lock.json"


class Place(msgspec.Struct, frozen=True):
    base: Path

    @property
    def is_global(self) -> bool:
        return os.path.realpath(self.base) == os.path.realpath(Path.home())

    @property
    def skills(self) -> Path:
        return self.base / ".agents" / "skills"

    @property
    def lock(self) -> Path:
        return (self.skills.parent if self.is_global else self.base) / LOCK_NAME

    @property
    def next_lock(self) -> Path:
        """Exists only while a change is under way, or after one was killed."""
        return self.lock.with_name(f"{LOCK_NAME}.new")

    def command(self, words: str) -> str:
        """A command that acts on this place, for an error's fix."""
        return f"`skillyard {words}{' -g' if self.is_global else ''}`"

    def recorded(self, path: str) -> str:
        """A path as the lock holds it: relative if inside, so that a clone can use it too."""
        real, base = (self.base / path).resolve(), self.base.resolve()
        return f"./{real.relative_to(base)}" if real.is_relative_to(base) else str(real)


def find_place(*, globally: bool) -> Place:
    """The nearest folder of the project that has a lock file, or else the project's root."""
    if globally:
        return Place(Path.home())
    folders = project_dirs()
    for folder in folders:
        if (folder / LOCK_NAME).exists() or (folder / NPX_LOCK_NAME).exists():
            return Place(folder)
    return Place(folders[-1])
