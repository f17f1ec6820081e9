"""The bubblewrap backend: new namespaces, in which only what the policy names exists."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from skillyard.sandbox.backends import Candidate, Unusable, namespaces_fix, seccomp_machine
from skillyard.sandbox.launch import SUPERVISOR, Confinement, Launch
from skillyard.sandbox.mounts import (
    Kind,
    Mount,
    command_mounts,
    enforced_by_mounts,
    protectable,
    root_mounts,
)
from skillyard.sandbox.policy import Enforcement, Policy
from skillyard.sandbox.process import Supervised
from skillyard.sandbox.readable import host_programs, system
from skillyard.sandbox.ruleset import ABI_REFER, isolating_ruleset
from skillyard.sandbox.seccomp import IN_NAMESPACES, compile_filter

SAFE_VERSION = (0, 12)

_ISOLATION = (
    *("--unshare-all", "--new-session", "--die-with-parent"),
    *("--cap-drop", "ALL"),  # Or root would keep its capabilities.
    "--as-pid-1",  # The command cannot kill the server, and nothing survives it.
)
# The server mounts with the first, and needs the second to keep both from its commands.
_TO_MOUNT = ("--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP")
_INSTALL = (
    "Install bubblewrap: `sudo apt install bubblewrap`, `sudo dnf install bubblewrap` or "
    "`sudo pacman -S bubblewrap`."
)
_OPTIONS: dict[Kind, str] = {
    "read": "--ro-bind-try",
    "write": "--bind",
    "link": "--symlink",
    "empty": "--tmpfs",
    "proc": "--proc",
    "dev": "--dev",
}
_CANNOT_STAY_OPEN = (
    "Use Linux 5.19 or later with Landlock enabled, and a bwrap that is not setuid and whose "
    "AppArmor profile, if it has one, leaves its children their capabilities."
)


class Bubblewrap(Supervised, frozen=True):
    name: ClassVar[str] = "bubblewrap"
    program: str
    version: tuple[int, ...]
    machine: str
    abi: int = 0
    """Landlock's version, which keeps an open sandbox's commands apart. With 0, none stays open."""

    @property
    def stays_open(self) -> bool:
        return bool(self.abi)

    @property
    def has_namespaces(self) -> bool:
        return True

    def enforcement(self, policy: Policy) -> Enforcement:
        old = (
            "Before version 0.12, a planted link can lead bubblewrap to create files outside "
            "the sandbox (CVE-2026-87766). Upgrade it, unless your system has patched that."
        )
        return enforced_by_mounts(policy, [old] if self.version < SAFE_VERSION else [])

    def launch(self, policy: Policy) -> Launch:
        programs = (path for path in host_programs().readable if path not in policy.hidden)
        policy = replace(policy, readable=(*policy.readable, *programs, SUPERVISOR))
        if not self.stays_open:  # The sandbox is for one command, so it takes that one's mounts.
            policy = replace(policy, caches=(), protected=(*policy.protected, *policy.read_only))
        rights = _TO_MOUNT if self.stays_open else ()
        arguments = compile_arguments(root_mounts(protectable(policy), system()))
        return Launch(
            wrapper=(self.program, *_ISOLATION, *rights, *arguments, "--"),
            seccomp=compile_filter(IN_NAMESPACES, self.machine),
            can_mount=self.stays_open,
        )

    def confinement(self, policy: Policy) -> Confinement:
        if not self.stays_open:
            return Confinement()
        return Confinement(ruleset=isolating_ruleset(self.abi), mounts=command_mounts(policy))


def compile_arguments(mounts: Sequence[Mount]) -> list[str]:
    arguments: list[str | Path] = []
    for mount in mounts:
        source = [mount.source] if mount.kind in ("read", "write", "link") else []
        arguments += [_OPTIONS[mount.kind], *source, mount.target]
    # Root needs no capability to write to /proc/sys. The others would be scratch space in memory.
    for path in (Path("/"), *(each.target for each in mounts if each.kind in ("proc", "empty"))):
        arguments += ["--remount-ro", path]
    return list(map(str, arguments))


def find() -> list[Candidate]:
    machine, program = seccomp_machine(), shutil.which("bwrap")
    if not program or not os.path.isabs(program):  # A relative one would be the project's.
        raise Unusable("bwrap is not installed", _INSTALL)
    try:
        said = subprocess.check_output([program, "--version"], stderr=subprocess.STDOUT, timeout=10)
    except (OSError, subprocess.SubprocessError) as error:
        raise Unusable(str(error), _INSTALL) from error
    version = tuple(map(int, re.findall(rb"\d+", said)))
    detail, fix = (
        f"version {'.'.join(map(str, version))}",
        namespaces_fix(os.path.realpath(program)),
    )
    once = Bubblewrap(program, version, machine)
    fallback = Candidate(once, f"{detail}, with no background commands", fix, _CANNOT_STAY_OPEN)
    if (abi := _landlock_abi()) < ABI_REFER:
        return [fallback]
    return [Candidate(replace(once, abi=abi), detail), fallback]


def _landlock_abi() -> int:
    from skillyard.sandbox.supervisor.restrict import landlock_abi  # ctypes is slow to import.

    with suppress(OSError):
        return landlock_abi()
    return 0
