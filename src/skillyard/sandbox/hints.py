"""Guesses, from what a failed command printed, that the sandbox is the cause.

A command can print anything, so a guess is only ever advice: it never sets `Outcome.limit`.

Tells whether a command failed because a file reached `file_bytes`.
"""

import contextlib
import itertools
import os
import re
import signal
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from skillyard.core.limits import Limits
from skillyard.sandbox.policy import Outcome, Policy
from skillyard.sandbox.proxy.hosts import names_loopback

_SIGNS_OF_LIMIT = {
    "memory_bytes": r"MemoryError|bad_alloc|out of memory|cannot allocate|allocation failed",
    "open_files": r"too many open files",
    "file_bytes": r"file too large|file size limit exceeded",
}
_DENIED = r"(permission denied|operation not permitted|EACCES)"
_NOT_PRIVATE = r"""(^|[\s'"`‘])(/tmp(?!/skillyard-)|/var/tmp|/dev/ptmx|/dev/pts)\b"""
_SIGNS_OF_LANDLOCK = (
    rf"{_NOT_PRIVATE}.*{_DENIED}|{_DENIED}.*{_NOT_PRIVATE}"
    r"|address family not supported|EAFNOSUPPORT|out of pty devices|no valid pipe path"
)
_SIGNS_OF_NETWORK = (
    r"name resolution|(could not|couldn't|unable to|failed to) (resolve|connect)|getaddrinfo"
    r"|name or service not known|nodename nor servname|network is unreachable|connection refused"
    r"|urlopen error|fetch failed|failed to establish a new connection|ConnectError"
    r"|\b(ENOTFOUND|EAI_AGAIN|ENETUNREACH|ECONNREFUSED)\b"
)
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1)(?::| port )(\d{1,5})")
MOST_ENTRIES = 20_000
"""How far we look for the file. Past that, the limit is only hinted at."""
_CLOCK_SLACK_S = 1
"""Some file systems keep whole seconds."""


def explained(outcome: Outcome, *hints: str) -> Outcome:
    return msgspec.structs.replace(outcome, hint=" ".join(filter(None, (outcome.hint, *hints))))


def suspected_limit(outcome: Outcome) -> str | None:
    names = (name for name, signs in _SIGNS_OF_LIMIT.items() if _failed_with(signs, outcome))
    return next(names, None)


def limit_hint(outcome: Outcome, limits: Limits) -> str:
    if name := suspected_limit(outcome):
        return f"The command may have reached the limit of {limits.describe(name)} ({name})."
    return ""


def network_hint(outcome: Outcome, policy: Policy) -> str:
    """Nothing for a command that reached the proxy: its decisions are better than a guess."""
    if outcome.connections or not _failed_with(_SIGNS_OF_NETWORK, outcome):
        return ""
    if not policy.hosts:
        return "The sandbox has no network. If the command needs a host, add --allow-host NAME."
    hint = (
        "The hosts of --allow-host are reached only through the proxy in $HTTPS_PROXY, which the "
        "command did not use. Node's fetch uses it from versions 22.21 and 24."
    )
    if names_loopback(policy.hosts):
        return hint
    if local := _LOOPBACK.search(outcome.stderr.last_text()):
        where = f"{local[1]}:{local[2]}"
        return f"{where} is the sandbox's own; add --allow-host {where} to reach the host's."
    return f"{hint} For a server on the host's loopback, add --allow-host localhost:PORT."


def landlock_hint(outcome: Outcome) -> str:
    if not _failed_with(_SIGNS_OF_LANDLOCK, outcome):
        return ""
    return (
        "Under Landlock a command cannot use /tmp (use $TMPDIR), a local server, a terminal or "
        "LibreOffice. If it needs one of them, install bubblewrap."
    )


def _failed_with(signs: str, outcome: Outcome) -> bool:
    if outcome.exit_code == 0 or outcome.limit:
        return False
    printed = f"{outcome.stdout.last_text()}\n{outcome.stderr.last_text()}"
    return re.search(signs, printed, re.IGNORECASE | re.MULTILINE) is not None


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
