"""The blobs that an event needs."""

from collections.abc import Callable, Iterator

from skillyard.core.events import RunStarted, SkillPinned
from skillyard.core.results import Artifact
from skillyard.skills.snapshot import Snapshot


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
