"""Compiles a policy to a Landlock ruleset, as plain data. The supervisor program applies it."""

from pathlib import Path

import msgspec

from skillyard.sandbox.policy import Policy
from skillyard.sandbox.readable import System, is_within, without_hidden

# Access rights and scopes, from linux/landlock.h.
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1 << 0, 1 << 1, 1 << 2, 1 << 3
REMOVE_FILE, MAKE_CHAR, MAKE_REG, MAKE_BLOCK = 1 << 5, 1 << 6, 1 << 8, 1 << 11
REFER, TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
SCOPE_ABSTRACT_UNIX_SOCKET, SCOPE_SIGNAL = 1 << 0, 1 << 1

ABI_REFER, ABI_TRUNCATE, ABI_IOCTL, ABI_SCOPES, ABI_UNIX = 2, 3, 5, 6, 9
_RIGHTS_SINCE = {
    1: REFER - 1,
    ABI_REFER: REFER,
    ABI_TRUNCATE: TRUNCATE,
    ABI_IOCTL: IOCTL_DEV,
    ABI_UNIX: RESOLVE_UNIX,
}

READ = EXECUTE | READ_FILE | READ_DIR
WRITE = ~(MAKE_CHAR | MAKE_BLOCK | IOCTL_DEV)
_FOR_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")


class Rule(msgspec.Struct, frozen=True, array_like=True):
    """What is allowed at and beneath `path`. The kernel refuses a folder's rights on a file."""

    path: Path
    if_folder: int
    if_file: int


class Ruleset(msgspec.Struct, frozen=True, array_like=True):
    """Every `handled` right is denied, except where a rule grants it."""

    handled: int
    scoped: int
    rules: tuple[Rule, ...]


def isolating_ruleset(abi: int) -> Ruleset:
    """Return a ruleset that only keeps a command from the processes that it did not start.

    Any ruleset stops it from tracing them, and so from using their mounts through /proc.
    """
    scoped = SCOPE_SIGNAL if abi >= ABI_SCOPES else 0
    return Ruleset(handled=REFER, scoped=scoped, rules=(Rule(Path("/"), REFER, 0),))


def compile_ruleset(policy: Policy, system: System, abi: int, namespaces: bool = False) -> Ruleset:
    handled = sum(rights for since, rights in _RIGHTS_SINCE.items() if abi >= since)
    public = (path for path in system.public if not is_within(path, policy.hidden))
    readable = without_hidden((*system.folders, *public, *policy.readable), policy.hidden)
    grants = [
        *((path, READ) for path in readable),
        *((path, READ if path in policy.read_only else WRITE) for path in policy.writable),
        *((each.inside, WRITE if each.writable else READ) for each in policy.moved),
        *((path, READ) for path in {*system.limit_files, *system.limit_files.values()}),
        (policy.tmp, WRITE),
        # Landlock itself keeps the environment, memory and descriptors of outsiders from us.
        (Path("/proc"), READ_FILE | READ_DIR),
    ]
    if namespaces:  # These are the sandbox's own, as are its abstract sockets.
        grants += [(Path("/"), READ_DIR), (Path("/dev"), WRITE | IOCTL_DEV)]
    else:
        grants += [
            *((Path(device), READ_FILE | WRITE_FILE | TRUNCATE) for device in _DEVICES),
            *((path, READ_DIR) for path in without_hidden([system.etc], policy.hidden)),
            # For semaphores. It is shared with the host, so at least it cannot be listed.
            (Path("/dev/shm"), READ_FILE | WRITE_FILE | TRUNCATE | MAKE_REG | REMOVE_FILE),
        ]
    scopes = SCOPE_SIGNAL if namespaces else SCOPE_SIGNAL | SCOPE_ABSTRACT_UNIX_SOCKET
    return Ruleset(
        handled=handled,
        scoped=scopes if abi >= ABI_SCOPES else 0,
        rules=tuple(Rule(path, may & handled, may & handled & _FOR_FILES) for path, may in grants),
    )
