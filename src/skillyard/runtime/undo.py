"""Shows what a run changed in the user's own workspace, and puts it back."""

import msgspec

from skillyard.core.results import Change
from skillyard.runtime.services import Services


class Undone(msgspec.Struct, frozen=True):
    """Paths are relative to the workspace. Those of git's own state start with its folder."""

    run_id: str
    restored: list[str]
    kept: list[str]
    """Left alone, because they were changed again after the run."""


async def changes_so_far(services: Services, run_id: str) -> list[Change]:
    """List what a run has changed, whether it is live, waits, was killed or has ended."""
    raise NotImplementedError


async def diff(services: Services, run_id: str) -> str:
    """Return the run's changes as a patch that `git apply` takes."""
    raise NotImplementedError


async def undo(services: Services, run_id: str) -> Undone:
    """Put back what the run changed. One that waits, or was killed, is cancelled first."""
    raise NotImplementedError
