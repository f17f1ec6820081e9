"""Finds the files that a run left in HOME or the temporary folder, which are not delivered."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from skillyard.core.fs.safe_dir import SafeDir, is_generated
from skillyard.core.results import Artifact
from skillyard.core.text import some_of, well_formed
from skillyard.workspace.artifacts import marked_at
from skillyard.workspace.workspace import Workspace

# Hidden files, programs' working files, and the output that we save.
_SCRATCH_FILE = re.compile(
    r"\..*|.*\.(tmp|lock|pid|pyc|so)|tmp\w{8}|fontlist-v[\d.]+json|output-[0-9a-f]{8}\.txt"
)
_SCRATCH_FOLDER = re.compile(
    r"\..*|.*\.tmp|Library|(.*[-_.])?[Cc]aches?([-_.]\w+)?|Crashpad|scoped_dir.*"
    r"|(hsperfdata_|pytest-of-|matplotlib-|playwright[-_]|puppeteer_|org\.chromium\.|com\.google\.).*"
)
# A folder that has one of these is a cache, Chromium's or Firefox's profile, or LibreOffice's.
_SIGNS = (
    *("CACHEDIR.TAG", "pyvenv.cfg", "Local State", "Default/Local Storage", "compatibility.ini"),
    *("user/registrymodifications.xcu", "user/extensions"),
)
_MOST_FOUND = 1_000


def stray_warnings(workspace: Workspace, delivered: Sequence[Artifact]) -> list[str]:
    """Warn of the run's files in those folders, except any of which a copy was delivered."""
    since = marked_at(workspace)
    sizes, digests = {each.size for each in delivered}, {each.sha256 for each in delivered}

    def is_stray(area: SafeDir, path: str, status: os.stat_result) -> bool:
        if status.st_size and status.st_ctime_ns >= since:
            with suppress(OSError):
                return status.st_size not in sizes or area.sha256(path) not in digests
        return False

    found = []
    for variable, area in (("$HOME", SafeDir(workspace.home)), ("$TMPDIR", workspace.tmp)):
        strays = (path for path, status in _own_work(area) if is_stray(area, path, status))
        found += [f"{variable}/{well_formed(path)}" for path in islice(strays, _MOST_FOUND)]
    if not found:
        return []
    found.sort(key=lambda path: path.count("/"))  # an unpacked archive must not hide a report
    return [
        "Not delivered, as they are in the sandbox's private home or temporary folder:"
        f" {some_of(found)}. Files to keep belong in the workspace, where commands start."
    ]


def _own_work(area: SafeDir) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the files that are no program's scratch, shallowest first, then newest first."""
    pending = [""]
    for folder in pending:
        with suppress(OSError):
            listing = area.listing(folder).items()
            for name, status in sorted(listing, key=lambda each: -each[1].st_mtime_ns):
                path = os.path.join(folder, name)
                if stat.S_ISREG(status.st_mode) and not _SCRATCH_FILE.fullmatch(name):
                    yield path, status
                elif stat.S_ISDIR(status.st_mode) and not _is_scratch(area, path):
                    pending.append(path)


def _is_scratch(area: SafeDir, folder: str) -> bool:
    name = os.path.basename(folder)
    if is_generated(name) or _SCRATCH_FOLDER.fullmatch(name):
        return True
    return any(area.stat(f"{folder}/{sign}") for sign in _SIGNS)
