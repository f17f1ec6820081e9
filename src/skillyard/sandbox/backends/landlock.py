"""The Landlock and seccomp backend: it needs nothing installed, and uses namespaces if it can."""

import errno
import os
import socket
from typing import ClassVar

from skillyard.core.errors import NotStarted
from skillyard.sandbox.backends import Candidate, Unusable, namespaces_fix, seccomp_machine
from skillyard.sandbox.intercept.calls import MODE_CALLS, SOCKET_CALLS, mode_handlers
from skillyard.sandbox.launch import Confinement, Launch
from skillyard.sandbox.mounts import command_mounts, enforced_by_mounts, protectable, root_mounts
from skillyard.sandbox.policy import Enforcement, Policy
from skillyard.sandbox.process import Supervised
from skillyard.sandbox.readable import host_programs, system
from skillyard.sandbox.ruleset import ABI_REFER, ABI_SCOPES, ABI_TRUNCATE, ABI_UNIX, compile_ruleset
from skillyard.sandbox.seccomp import (
    ALWAYS_REFUSED,
    IN_NAMESPACES,
    Refusal,
    compile_filter,
    only_sockets,
)

_SHARED_IPC = (
    *("shmget", "shmat", "shmctl", "semget", "semop", "semctl", "semtimedop"),
    *("msgget", "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink"),
)
_NEED_NAMESPACES = "/tmp, local servers, terminals and LibreOffice"
_TURN_ON = (
    "Landlock is turned off. Boot with `lsm=landlock,` and then the list in "
    "/sys/kernel/security/lsm on the kernel's command line."
)
_UPGRADE = (
    "Use Linux 5.13 or later, built with CONFIG_SECURITY_LANDLOCK. In a container, the "
    "seccomp profile must allow the landlock calls too, as Docker's does from version 23."
)


class Landlock(Supervised, frozen=True):
    name: ClassVar[str] = "landlock"
    abi: int
    machine: str
    namespaces: bool = False
    confines_modes: bool = False
    """Whether chmod and chown are intercepted, which root needs when there are no namespaces."""

    @property
    def has_namespaces(self) -> bool:
        return self.namespaces

    def enforcement(self, policy: Policy) -> Enforcement:
        old = ["Before Linux 5.19, Landlock refuses to rename across folders."]
        old = old if self.abi < ABI_REFER else []
        if self.namespaces:
            return enforced_by_mounts(policy, old)
        unsupported = ["file_metadata", "process_list", "shared_memory"]
        reach = "any file, since it runs as root" if os.geteuid() == 0 else "any file of yours"
        what = "times" if self.confines_modes else "mode and times"
        warnings = [
            f"The sandbox gets no namespaces here, so {_NEED_NAMESPACES} do not work, and a "
            f"command can change the {what} of {reach}. `skillyard doctor` has the fix."
        ]
        if policy.protected:
            unsupported.append("protected")
        if self.abi < ABI_SCOPES:
            unsupported.append("signals")
            warnings.append(
                "Before Linux 6.12, Landlock lets a command signal your other processes, "
                "and so outlive its end by killing its supervisor."
            )
        return Enforcement.without(unsupported, [*warnings, *old])

    def launch(self, policy: Policy) -> Launch:
        if self.namespaces:
            seccomp = compile_filter((*IN_NAMESPACES, *_truncating(self.abi)), self.machine)
            root = root_mounts(protectable(policy), system())
            return Launch(root=root, seccomp=seccomp, can_mount=True)
        intercepted = [*SOCKET_CALLS] if policy.hosts else []
        handlers = {}
        if self.confines_modes:
            intercepted += MODE_CALLS
            handlers = mode_handlers((*policy.writable, policy.tmp))
        seccomp = compile_filter((*intercepted, *refusals(self.abi)), self.machine)
        return Launch(seccomp=seccomp, handlers=handlers if intercepted else None)

    def confinement(self, policy: Policy) -> Confinement:
        for path in () if self.namespaces else policy.read_only:
            if set(path.parents) & set(policy.writable):  # Landlock cannot take a right back.
                message = f"With no namespaces, the sandbox cannot make '{path.name}' read-only."
                fix = "Keep SKILLYARD_HOME outside the folders that commands may write."
                raise NotStarted("sandbox_failed", message, fix)
        ruleset = compile_ruleset(policy, system(), self.abi, self.namespaces)
        return Confinement(
            ruleset=ruleset, mounts=command_mounts(policy) if self.namespaces else ()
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
    return (*refused, *_truncating(abi))


def _truncating(abi: int) -> tuple[Refusal, ...]:
    """List the calls that empty a file without opening it to write, if Landlock misses them."""
    mask = os.O_TRUNC | os.O_ACCMODE
    refused = (
        Refusal("truncate"),
        Refusal("open", argument=1, mask=mask, when=(os.O_TRUNC, mask)),
        Refusal("openat", argument=2, mask=mask, when=(os.O_TRUNC, mask)),
        Refusal("openat2", errno.ENOSYS),
    )
    return refused if abi < ABI_TRUNCATE else ()


def find() -> list[Candidate]:
    machine = seccomp_machine()
    from skillyard.sandbox.supervisor.restrict import landlock_abi  # ctypes is slow to import.

    try:
        abi = landlock_abi()
    except OSError as error:
        fix = _TURN_ON if error.errno == errno.EOPNOTSUPP else _UPGRADE
        raise Unusable(f"the kernel does not offer it: {error.strerror}", fix) from error
    plain = Landlock(abi, machine)
    for_root = [Landlock(abi, machine, confines_modes=True)] if os.geteuid() == 0 else []
    detail = f"ABI {abi}, with no namespaces, so {_NEED_NAMESPACES} do not work"
    fix = namespaces_fix(str(host_programs().python))
    return [
        Candidate(Landlock(abi, machine, namespaces=True), f"ABI {abi}, with namespaces"),
        *(Candidate(each, detail, lacking=fix) for each in (*for_root, plain)),
    ]
