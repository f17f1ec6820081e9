"""Explains a failed command: guesses from its output whether the sandbox was the cause.

A command can print anything, so its output alone gives only a hint, and never `Outcome.limit`.
"""

import itertools
import re
import signal
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from skillyard.core.fs.safe_dir import SafeDir
from skillyard.sandbox.launch import Launch
from skillyard.sandbox.policy import Outcome, Policy
from skillyard.sandbox.proxy.hosts import names_loopback
from skillyard.sandbox.refused_paths import path_hint

MOST_ENTRIES = 20_000
"""How far to look for a file that reached `file_bytes`. Past that, the limit is only hinted at."""

_SIGNS_OF_MEMORY = r"MemoryError|bad_alloc|out of memory|cannot allocate|allocation failed"
_SIGNS_OF_FILE_SIZE = r"file too large|file size limit exceeded"
_DENIED = r"(permission denied|operation not permitted|EACCES)"
_NOT_PRIVATE = r"""(^|[\s'"`‘])(/tmp(?!/skillyard-)|/var/tmp|/dev/ptmx|/dev/pts)\b"""
_SIGNS_OF_LANDLOCK = (
    rf"{_NOT_PRIVATE}.*{_DENIED}|{_DENIED}.*{_NOT_PRIVATE}"
    r"|address family not supported|EAFNOSUPPORT|out of pty devices|no valid pipe path"
    r"|soffice|libreoffice"
)
SIGNS_OF_NETWORK = (
    r"name resolution|(could not|couldn't|unable to|failed to) (resolve|connect)|getaddrinfo"
    r"|name or service not known|nodename nor servname|network is unreachable|connection refused"
    r"|urlopen error|fetch failed|failed to establish a new connection|ConnectError"
    r"|\b(ENOTFOUND|EAI_AGAIN|ENETUNREACH|ECONNREFUSED)\b"
)
_SIGNS_OF_KILL = rf"\bp?kill(ing|all)?\b.*({_DENIED}|EPERM)"
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1)(?::| port )(\d{1,5})")


def with_hints(outcome: Outcome, policy: Policy, launch: Launch) -> Outcome:
    """Return the outcome with a hint for a refused path, and for each row of `_HINTS` that fits."""
    if outcome.exit_code == 0 or outcome.limit:
        return outcome
    if _reached_file_limit(outcome, policy):
        return replace(outcome, limit="file_bytes")
    hints = [
        hint(outcome, policy)
        for signs, applies, hint in _HINTS
        if applies(launch) and _printed(signs, outcome)
    ]
    if launch.confines:
        printed = last_output(outcome)
        hints.insert(0, path_hint(printed, outcome.exit_code, policy, launch.has_namespaces))
    return replace(outcome, hint=" ".join(filter(None, hints)))


def _limit_hint(name: str, outcome: Outcome, policy: Policy) -> str:
    return f"The command may have reached the limit of {policy.limits.describe(name)} ({name})."


def _network_hint(outcome: Outcome, policy: Policy) -> str:
    if outcome.connections:  # It reached the proxy, whose decisions are better than a guess.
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


def _namespaces_hint(outcome: Outcome, policy: Policy) -> str:
    return (
        "The sandbox has no namespaces here, so a command cannot use /tmp (use $TMPDIR), a local "
        "server, a terminal or LibreOffice. `skillyard doctor` has the fix."
    )


def _kill_hint(outcome: Outcome, policy: Policy) -> str:
    return (
        "The sandbox lets a command signal only what it started itself. "
        "Stop a background command with the process tool."
    )


def _no_repository_hint(outcome: Outcome, policy: Policy) -> str:
    return (
        "The sandbox gives git only the repository that the workspace belongs to. "
        "For another, add --mount with its main folder."
    )


def _confines(launch: Launch) -> bool:
    return launch.confines


def _always(launch: Launch) -> bool:
    return True


# What the command printed, the sandboxes that this applies to, and what to say.
_HINTS: list[tuple[str, Callable[[Launch], bool], Callable[[Outcome, Policy], str]]] = [
    (_SIGNS_OF_MEMORY, _always, partial(_limit_hint, "memory_bytes")),
    (r"too many open files", _always, partial(_limit_hint, "open_files")),
    (_SIGNS_OF_FILE_SIZE, _always, partial(_limit_hint, "file_bytes")),
    (SIGNS_OF_NETWORK, _confines, _network_hint),
    (_SIGNS_OF_KILL, _confines, _kill_hint),
    (r"not a git repository", _confines, _no_repository_hint),
    (_SIGNS_OF_LANDLOCK, lambda it: bool(it.seccomp) and not it.has_namespaces, _namespaces_hint),
]


def _printed(signs: str, outcome: Outcome) -> bool:
    return re.search(signs, last_output(outcome), re.IGNORECASE | re.MULTILINE) is not None


def last_output(outcome: Outcome) -> str:
    """Return the ends of both streams, which is where a command's errors are."""
    return f"{outcome.stdout.last_text()}\n{outcome.stderr.last_text()}"


def _reached_file_limit(outcome: Outcome, policy: Policy) -> bool:
    """Whether SIGXFSZ ended the command, or it complained and left a file of exactly that size.

    Python and Node ignore the signal, and fail with EFBIG once the kernel cuts a write short.
    """
    if outcome.exit_code == 128 + signal.SIGXFSZ:
        return True
    if not _printed(_SIGNS_OF_FILE_SIZE, outcome):
        return False
    since = time.time() - outcome.seconds - 1  # Some file systems keep whole seconds.
    return any(
        status.st_size == policy.limits.file_bytes and status.st_ctime >= since
        for folder in (*policy.writable, policy.tmp)
        for _, status in itertools.islice(SafeDir(folder).walk(skip=None), MOST_ENTRIES)
    )
