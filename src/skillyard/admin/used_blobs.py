"""Finds the blobs that are in use, for `gc`, an export and the copy to a cluster."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from functools import cache

from skillyard.core.events import CommandPrinted, RunStarted, SkillPinned
from skillyard.core.fs.faults import unless_damaged
from skillyard.core.results import Artifact
from skillyard.skills import skill_bundle
from skillyard.skills.snapshot import Snapshot, restore
from skillyard.storage import evals, sweeping
from skillyard.storage.blobs import Blobs
from skillyard.storage.ledger import Ledger
from skillyard.workspace.snapshot import blobs_in


async def recorded_blobs(ledger: Ledger, without: Collection[str] = ()) -> set[str]:
    """Find the blobs that every scope's events, bots and evals need, `without` some sessions."""

    @cache
    def snapshot(digest: str) -> Snapshot | None:
        with unless_damaged():
            return restore(digest, ledger.blobs)
        return None

    used, events = await sweeping.references(ledger.database, ledger.blobs, without)
    named = (sha256 for event in events for sha256 in blobs_of(event.data, snapshot))
    await asyncio.to_thread(used.update, named)
    return used | await evals.blobs_of_all(ledger.database)


def blobs_of(fact: object, snapshot: Callable[[str], Snapshot | None]) -> Iterator[str]:
    """Yield the blobs that an event needs. `snapshot` is called after a listing is yielded."""
    match fact:
        case RunStarted():
            yield from (given.sha256 for given in fact.inputs if given.sha256)
        case Artifact() | CommandPrinted():
            yield fact.sha256
        case SkillPinned():
            yield fact.digest.removeprefix("sha256:")
            if pinned := snapshot(fact.digest):
                yield from pinned.files.values()


def listed_blobs(
    manifests: set[str], bundles: set[str], blobs: Blobs
) -> tuple[set[str], set[skill_bundle.PackedSkill]]:
    """Find the blobs of a cluster's workspaces and skill bundles, and the skills in the latter."""
    used, skills = set(bundles), set[skill_bundle.PackedSkill]()
    for sha256 in manifests:
        with unless_damaged():
            used.update(blobs_in(sha256, blobs))
    for sha256 in bundles:
        with unless_damaged():
            skills.update(skill_bundle.contents(sha256, blobs))
    for skill in skills:
        used |= {skill.digest.removeprefix("sha256:"), skill.skill_md}
        with unless_damaged():
            used.update(restore(skill.digest, blobs).files.values())
    return used, skills
