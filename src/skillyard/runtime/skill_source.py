"""Where a stored run gets its skills: from this machine's folders, or from a cluster's bundles."""

import os

from msgspec.structs import replace

from skillyard.core.events import RunStarted
from skillyard.core.limits import Limits
from skillyard.skills import skill_bundle
from skillyard.skills.catalog import Catalog, scan
from skillyard.storage.blobs import Blobs


def skill_source(blobs: Blobs) -> "SkillSource":
    return BundledSkills(blobs) if blobs.is_shared else SkillSource()


class SkillSource:
    """Reads skills from the folders that a run names. Its methods block."""

    def catalog_of(self, run: RunStarted) -> Catalog:
        return _scan(run, run.settings.limits)

    def attach(self, run: RunStarted, catalog: Catalog, warnings: list[str]) -> RunStarted:
        """Return a new run with all that `catalog_of` will need to find these skills."""
        return run

    def adopt(self, run: RunStarted, limits: Limits, warnings: list[str]) -> RunStarted:
        """Return a run that was recorded elsewhere, with this machine's skills instead of its own.

        Its bundle is never read: it could pass any stored files off as a skill that has grants.
        """
        return replace(run, skill_bundle=None)


class BundledSkills(SkillSource):
    """Stores a run's skills in the bucket, since a worker may not have their folders."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self.adopted: dict[tuple[str, ...], str] = {}
        """The bundles that `adopt` has made, by their skill folders."""

    def catalog_of(self, run: RunStarted) -> Catalog:
        if not run.skill_bundle:
            return super().catalog_of(run)
        return skill_bundle.unpack(run.skill_bundle, self._blobs, run.settings.limits)

    def attach(self, run: RunStarted, catalog: Catalog, warnings: list[str]) -> RunStarted:
        return replace(run, skill_bundle=skill_bundle.pack(catalog, self._blobs, warnings))

    def adopt(self, run: RunStarted, limits: Limits, warnings: list[str]) -> RunStarted:
        if (roots := run.skill_roots) not in self.adopted:
            self.adopted[roots] = skill_bundle.pack(_scan(run, limits), self._blobs, warnings)
        return replace(run, skill_bundle=self.adopted[roots])


def _scan(run: RunStarted, limits: Limits) -> Catalog:
    return scan(list(filter(os.path.isdir, run.skill_roots)), limits)
