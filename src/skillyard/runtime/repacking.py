"""Gives a run or a plan that was recorded elsewhere a satchel of this machine's skills."""

import os

from msgspec.structs import replace

from skillyard.core.events import RunStarted
from skillyard.core.limits import Limits
from skillyard.skills import satchel
from skillyard.skills.catalog import scan
from skillyard.storage.blobs import Blobs


class Repacker:
    """It blocks. The satchel that a run came with is never read.

    That could name any stored files as a skill, under a name that has grants here.
    """

    def __init__(self, blobs: Blobs, limits: Limits, warnings: list[str]) -> None:
        self.satchels: dict[tuple[str, ...], str] = {}
        self._blobs, self._limits, self._warnings = blobs, limits, warnings

    def of(self, roots: tuple[str, ...]) -> str | None:
        """With the skills of those that are here. An embedded home needs none."""
        if self._blobs.is_shared and roots not in self.satchels:
            catalog = scan(list(filter(os.path.isdir, roots)), self._limits)
            self.satchels[roots] = satchel.pack(catalog, self._blobs, self._warnings)
        return self.satchels.get(roots)

    def repacked(self, run: RunStarted) -> RunStarted:
        return replace(run, satchel=self.of(run.skill_roots))
