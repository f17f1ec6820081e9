"""Passes a shared workspace from one session to the next.

The last one may have left in the middle of a run, to wait for a person or by dying.
"""

from collections.abc import Sequence
from contextlib import suppress

from skillyard.core.events import Input
from skillyard.sandbox import artifacts
from skillyard.sandbox.beneath import Beneath
from skillyard.sandbox.staging import stage
from skillyard.sandbox.workspace import Workspace
from skillyard.storage.faults import StorageFault, writing_to

_LAST = "last"


def take_over(workspace: Workspace, inputs: Sequence[Input]) -> dict[str, str]:
    """The caller sees to it that no other session is at work. Safe to do again after a crash.

    Gives the files that were renamed, as `stage` does.
    """
    if not workspace.shared:
        return {}
    last = own = workspace.folder.name
    with suppress(FileNotFoundError):
        last = (workspace.shared / _LAST).read_text()
    if last != own and (other := _sibling(workspace, last)):
        other.recover()
        artifacts.pause(other)
        other.skills.loans(other.files).take_back()
    with writing_to(workspace.shared):
        Beneath(workspace.shared).write(_LAST, [own.encode()], durable=True)
    changed = artifacts.own_while_paused(workspace)
    # Another turn may have brought a file of the same name.
    moved = {} if changed is None else stage(workspace, inputs, but=changed)
    artifacts.unpause(workspace)
    return moved


def _sibling(workspace: Workspace, session_id: str) -> Workspace | None:
    """None if that session's folder is gone or damaged, which must not hold up the others."""
    with suppress(StorageFault):
        if (folder := workspace.folder.with_name(session_id)).is_dir():
            return Workspace(folder, None, workspace.blobs, workspace.shared)
    return None
