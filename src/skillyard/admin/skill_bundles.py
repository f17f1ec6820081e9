"""Gives a run or a plan that was recorded elsewhere a bundle of this machine's skills.

The blobs that an event needs.
"""

import os
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from skillyard.core.events import RunStarted, SkillPinned
from skillyard.core.limits import Limits
from skillyard.core.results import Artifact
from skillyard.skills import skill_bundle
from skillyard.skills.catalog import scan
from skillyard.skills.snapshot import Snapshot
from skillyard.storage.blobs import Blobs


class Repacker:
    """It blocks. The skill bundle that a run came with is never read.

    That could name any stored files as a skill, under a name that has grants here.
    """

    def __init__(self, blobs: Blobs, limits: Limits, warnings: list[str]) -> None:
        self.skill_bundles: dict[tuple[str, ...], str] = {}
        self._blobs, self._limits, self._warnings = blobs, limits, warnings

    def of(self, roots: tuple[str, ...]) -> str | None:
        """With the skills of those that are here. An embedded home needs none."""
        if self._blobs.is_shared and roots not in self.skill_bundles:
            catalog = scan(list(filter(os.path.isdir, roots)), self._limits)
            self.skill_bundles[roots] = skill_bundle.pack(catalog, self._blobs, self._warnings)
        return self.skill_bundles.get(roots)

    def repacked(self, run: RunStarted) -> RunStarted:
        return replace(run, skill_bundle=self.of(run.skill_roots))


def blobs_of(fact: object, snapshot: Callable[[str], Snapshot | None]) -> Iterator[str]:
    """`snapshot` is asked for a skill's files after their listing has been given."""
    match fact:
        case RunStarted():
            yield from (given.sha256 for given in fact.inputs if given.sha256)
        case Artifact():
            yield fact.sha256
        case SkillPinned():
            yield fact.digest.removeprefix("sha256:")
            if pinned := snapshot(fact.digest):
                yield from pinned.files.values()
