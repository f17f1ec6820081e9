"""Passes a shared workspace from one session to the next.

The last one may have left in the middle of a run, to wait for a person or by dying.
"""

from collections.abc import Sequence
from contextlib import suppress

from skillyard.core.events import Input
from skillyard.sandbox import artifacts
from skillyard.sandbox.beneath import Beneath
from skillyard.sandbox.workspace import Workspace
from skillyard.storage.faults import writing_to

_LAST = "last"


def take_over(workspace: Workspace, inputs: Sequence[Input]) -> None:
    """The caller sees to it that no other session is at work. Safe to do again after a crash."""
    if not workspace.shared:
        return
    last = own = workspace.folder.name
    with suppress(FileNotFoundError):
        last = (workspace.shared / _LAST).read_text()
    if last != own and (folder := workspace.folder.with_name(last)).is_dir():
        other = Workspace(folder, None, workspace.blobs, workspace.shared)
        other.recover()
        artifacts.pause(other)
        other.skills.loans(other.files).take_back()
    with writing_to(workspace.shared):
        Beneath(workspace.shared).write(_LAST, [own.encode()], durable=True)
    if (changed := artifacts.own_while_paused(workspace)) is not None:
        # Another turn may have brought a file of the same name.
        workspace.put(given for given in inputs if given.path not in changed)
    artifacts.unpause(workspace)
