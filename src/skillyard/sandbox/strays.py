"""Finds the files that a run left in its private HOME and TMPDIR, where nothing is delivered."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from skillyard.core.text import some_of, well_formed
from skillyard.sandbox import artifacts
from skillyard.sandbox.beneath import Beneath
from skillyard.sandbox.workspace import Workspace

_NAMED = 5
# Hidden files, the caches that programs keep in plain sight, and the long output that we save.
_NOT_WORK = re.compile(
    r"(^|/)\.|^[^/]*[Cc]ache[^/]*/|^(hsperfdata_|pytest-of-|matplotlib-)[^/]*/|^Library/"
    r"|^output-[0-9a-f]{8}\.txt$"
)


def warnings_about(workspace: Workspace) -> list[str]:
    """For a run with no artifacts, whose work they may well be."""
    since = artifacts.marked_at(workspace)
    found = (
        f"{name}/{well_formed(path)}"
        for name, area in (("$HOME", Beneath(workspace.home)), ("$TMPDIR", workspace.tmp))
        for path, status in _files(area)
        if stat.S_ISREG(status.st_mode) and status.st_size and status.st_ctime_ns >= since
    )
    if not (names := list(islice(found, _NAMED + 1))):
        return []
    shown = some_of(names[:_NAMED]) + (" and more" if len(names) > _NAMED else "")
    return [
        f"Not delivered, as they are in the sandbox's private home or temporary folder: {shown}."
        " Files to keep belong in the workspace, where commands start."
    ]


def _files(area: Beneath) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(OSError):
        for name, status in area.listing("").items():
            if not stat.S_ISDIR(status.st_mode):
                yield from () if _NOT_WORK.search(name) else [(name, status)]
            elif not _NOT_WORK.search(f"{name}/"):
                yield from (each for each in area.walk([], name) if not _NOT_WORK.search(each[0]))
