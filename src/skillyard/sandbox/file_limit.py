"""Tells whether a command failed because a file reached `file_bytes`."""

import contextlib
import itertools
import os
import signal
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from skillyard.sandbox.hints import suspected_limit
from skillyard.sandbox.policy import Outcome, Policy

MOST_ENTRIES = 20_000
"""How far we look for the file. Past that, the limit is only hinted at."""

_CLOCK_SLACK_S = 1
"""Some file systems keep whole seconds."""


def met_file_limit(outcome: Outcome, policy: Policy) -> bool:
    """Python and Node ignore SIGXFSZ and die of EFBIG. Their word counts once a file bears it out.

    The kernel cuts short the write that would cross the limit, so that file is exactly as long.
    """
    if outcome.exit_code == 128 + signal.SIGXFSZ:
        return True
    if suspected_limit(outcome) != "file_bytes":
        return False
    since = time.time() - outcome.seconds - _CLOCK_SLACK_S
    entries = _shallowest_first((*policy.writable, policy.tmp))
    return any(
        found.st_size == policy.limits.file_bytes and found.st_ctime >= since
        for found in itertools.islice(entries, MOST_ENTRIES)
        if stat.S_ISREG(found.st_mode)
    )


def _shallowest_first(roots: Iterable[Path]) -> Iterator[os.stat_result]:
    folders = list(map(str, roots))
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                yield entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
