"""Adds to a request for approval what the person needs to judge it: a diff, or the changes."""

import asyncio
from typing import Any

from msgspec.structs import replace

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.results import Wait
from skillyard.core.text import decode, shorten, well_formed
from skillyard.tools.files import FileTools
from skillyard.tools.workspace_lock import WorkspaceLock

_MOST_CHANGES = 100
_COMMANDS = ("bash", "executor")
_DRAFTS: dict[str, Any] = {"write_file": FileTools.draft_write, "edit_file": FileTools.draft_edit}


async def with_preview(lock: WorkspaceLock, limits: Limits, request: Wait) -> Wait:
    if request.tool in _COMMANDS:
        changes = await lock.changes()
        shown = tuple(changes[:_MOST_CHANGES])
        return replace(request, changes=shown, more_changes=len(changes) - len(shown))
    if request.tool in _DRAFTS and request.reason == "approval":
        async with lock.locked(lock.skills.active):
            diff = await asyncio.to_thread(_diff, lock, limits, request)
        return replace(request, diff=well_formed(diff) or None)
    return request


def _diff(lock: WorkspaceLock, limits: Limits, request: Wait) -> str:
    """Compare the file with what the tool would write. A hidden file is refused, as in the call."""
    from skillyard.skills.install.diff import text_diff

    def redacted(data: bytes) -> bytes:
        """Redact before the diff, whose + and - would break up a secret of several lines."""
        text = decode(data) if data else None
        return data if text is None else lock.journal.redactor.text(text).encode()

    [tool] = (each for each in FileTools.tools.unbound if each.signature.name == request.tool)
    try:
        arguments = tool.signature.parse(request.arguments or {})
        draft = _DRAFTS[tool.signature.name](FileTools(lock, limits), **arguments)
    except (SkillyardError, OSError) as error:
        cause = error.message if isinstance(error, SkillyardError) else f"{error.strerror}."
        return f"! As things are, it would fail: {shorten(cause, 300)}"
    old = {} if draft.old is None else {draft.path: redacted(draft.old)}
    return text_diff(old, {draft.path: redacted(draft.new)}, limits)
