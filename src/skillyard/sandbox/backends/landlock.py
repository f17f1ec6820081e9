"""The Landlock and seccomp backend: weaker than bubblewrap, and needs nothing installed."""

import errno
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import msgspec

from skillyard.sandbox.backends import Candidate, Unusable, seccomp_machine
from skillyard.sandbox.hints import with_hints
from skillyard.sandbox.intercept.calls import MODE_CALLS, SOCKET_CALLS, mode_handlers
from skillyard.sandbox.intercept.handoff import run_with_listener
from skillyard.sandbox.launch import Launch
from skillyard.sandbox.policy import Enforcement, Outcome, Policy
from skillyard.sandbox.readable import System, is_within, system, without_hidden
from skillyard.sandbox.seccomp import ALWAYS_REFUSED, Refusal, compile_filter, only_sockets
from skillyard.sandbox.short_tmp import short_path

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

_SHARED_IPC = (
    *("shmget", "shmat", "shmctl", "semget", "semop", "semctl", "semtimedop"),
    *("msgget", "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink"),
)
_TURN_ON = (
    "Landlock is turned off. Boot with `lsm=landlock,` and then the list in "
    "/sys/kernel/security/lsm on the kernel's command line."
)
_UPGRADE = (
    "Use Linux 5.13 or later, built with CONFIG_SECURITY_LANDLOCK. In a container, the "
    "seccomp profile must allow the landlock calls too, as Docker's does from version 23."
)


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


class Landlock(msgspec.Struct, frozen=True):
    name: ClassVar[str] = "landlock"
    abi: int
    machine: str
    confines_modes: bool = False
    """Whether chmod and chown are intercepted, at the price of a round trip each."""

    def enforcement(self, policy: Policy) -> Enforcement:
        unsupported = ["file_metadata", "process_list", "shared_memory"]
        reach = "any file, since it runs as root" if os.geteuid() == 0 else "any file of yours"
        what = "times" if self.confines_modes else "mode and times"
        warnings = [
            f"Landlock lets a command change the {what} of {reach}. "
            "bubblewrap is stronger: `skillyard doctor` says how to get it."
        ]
        if policy.protected:
            unsupported.append("protected")
            names = ", ".join(f"{path.parent.name}/{path.name}" for path in policy.protected)
            warnings.append(f"Landlock cannot keep a command from changing {names}.")
        if self.abi < ABI_SCOPES:
            unsupported.append("signals")
            warnings.append(
                "Before Linux 6.12, Landlock lets a command signal your other processes, "
                "and so outlive its end by killing its supervisor."
            )
        if self.abi < ABI_REFER:
            warnings.append("Before Linux 5.19, Landlock refuses to rename across folders.")
        return Enforcement.without(unsupported, warnings)

    async def run(self, argv: Sequence[str], policy: Policy) -> Outcome:
        ruleset = compile_ruleset(policy, system(), self.abi)
        intercepted = [*SOCKET_CALLS] if policy.hosts else []
        handlers = {}
        if self.confines_modes:
            intercepted += MODE_CALLS
            handlers = mode_handlers((*policy.writable, policy.tmp))
        seccomp = compile_filter((*intercepted, *refusals(self.abi)), self.machine)
        with short_path(policy.tmp) as tmpdir:
            launch = Launch(tmpdir=tmpdir, ruleset=ruleset, seccomp=seccomp)
            outcome = await run_with_listener(argv, policy, launch, handlers)
        return with_hints(outcome, policy, self.name)


def compile_ruleset(policy: Policy, system: System, abi: int) -> Ruleset:
    handled = sum(rights for since, rights in _RIGHTS_SINCE.items() if abi >= since)
    public = (path for path in system.public if not is_within(path, policy.hidden))
    readable = without_hidden((*system.folders, *public, *policy.readable), policy.hidden)
    grants = [
        *((path, READ) for path in readable),
        *((path, WRITE) for path in (*policy.writable, policy.tmp)),
        *((Path(device), READ_FILE | WRITE_FILE | TRUNCATE) for device in _DEVICES),
        *((path, READ_DIR) for path in without_hidden([system.etc], policy.hidden)),
        # Landlock itself keeps the environment, memory and descriptors of outsiders from us.
        (Path("/proc"), READ_FILE | READ_DIR),
        # For semaphores. It is shared with the host, so at least it cannot be listed.
        (Path("/dev/shm"), READ_FILE | WRITE_FILE | TRUNCATE | MAKE_REG | REMOVE_FILE),
    ]
    return Ruleset(
        handled=handled,
        scoped=SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL if abi >= ABI_SCOPES else 0,
        rules=tuple(Rule(path, may & handled, may & handled & _FOR_FILES) for path, may in grants),
    )


def refusals(abi: int) -> tuple[Refusal, ...]:
    """List the calls that seccomp must refuse, since this version of Landlock would allow them."""
    refused = [*ALWAYS_REFUSED, *map(Refusal, _SHARED_IPC)]
    if abi >= ABI_UNIX:
        refused += only_sockets(socket.AF_UNIX)
    else:
        # One of a datagram pair could still send to any path. A connected pair cannot.
        connected = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
        refused += [*only_sockets(), Refusal("socketpair", argument=1, mask=0xF, unless=connected)]
    if abi < ABI_TRUNCATE:
        # Each of these empties a file without opening it for writing.
        mask = os.O_TRUNC | os.O_ACCMODE
        refused += [
            Refusal("truncate"),
            Refusal("open", argument=1, mask=mask, when=(os.O_TRUNC, mask)),
            Refusal("openat", argument=2, mask=mask, when=(os.O_TRUNC, mask)),
            Refusal("openat2", errno.ENOSYS),
        ]
    return tuple(refused)


def find() -> Candidate:
    machine = seccomp_machine()
    from skillyard.sandbox.supervisor.restrict import landlock_abi  # ctypes is slow to import.

    try:
        abi = landlock_abi()
    except OSError as error:
        fix = _TURN_ON if error.errno == errno.EOPNOTSUPP else _UPGRADE
        raise Unusable(f"the kernel does not offer it: {error.strerror}", fix) from error
    plain = Landlock(abi, machine)
    if os.geteuid() != 0:
        return Candidate(plain, f"ABI {abi}")
    return Candidate(Landlock(abi, machine, confines_modes=True), f"ABI {abi}", weaker=plain)
