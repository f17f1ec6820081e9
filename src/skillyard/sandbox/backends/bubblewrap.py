"""The bubblewrap backend: new namespaces, in which only what the policy names exists."""

import os
import socket
from collections.abc import Sequence
from pathlib import Path

import msgspec

from skillyard.sandbox.hints import explained, network_hint
from skillyard.sandbox.intercept.handoff import run_attended
from skillyard.sandbox.launch import SUPERVISOR, Launch
from skillyard.sandbox.policy import Enforcement, Outcome, Policy
from skillyard.sandbox.process import run_supervised
from skillyard.sandbox.readable import System, host_programs, is_within, system
from skillyard.sandbox.seccomp import ALWAYS_REFUSED, compile_filter, only_sockets

TMP = Path("/tmp")
SAFE_VERSION = (0, 12)

_ISOLATION = (
    *("--unshare-all", "--new-session", "--die-with-parent"),
    *("--cap-drop", "ALL"),  # Root keeps them otherwise.
    "--as-pid-1",  # The command cannot kill the supervisor, and nothing survives it.
)


class Bubblewrap(msgspec.Struct, frozen=True):
    program: str
    version: tuple[int, ...]
    machine: str

    @property
    def name(self) -> str:
        return "bubblewrap"

    def enforcement(self, policy: Policy) -> Enforcement:
        exposed = [path for path in policy.protected if not _can_protect(path)]
        warnings = [
            f"A command can change {path.parent.name}/{path.name}: it is missing or a link, "
            "so bubblewrap cannot protect it."
            for path in exposed
        ]
        if self.version < SAFE_VERSION:
            warnings.append(
                "Before version 0.12, a planted link can lead bubblewrap to create files outside "
                "the sandbox (CVE-2026-87766). Upgrade it, unless your system has patched that."
            )
        return Enforcement.without(["protected"] if exposed else [], warnings)

    async def run(self, argv: Sequence[str], policy: Policy) -> Outcome:
        programs = (path for path in host_programs().readable if path not in policy.hidden)
        mounted = msgspec.structs.replace(
            policy,
            readable=(*policy.readable, *programs, SUPERVISOR),
            protected=tuple(filter(_can_protect, policy.protected)),
        )
        for stand_in in _stand_ins(mounted):
            # Its mount point is in the command's own folder, where a link may have been planted.
            if (point := policy.tmp / stand_in.name).is_symlink():
                point.unlink()
        # A network namespace confines these families, and not others, such as vsock.
        sockets = only_sockets(socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
        launch = Launch(
            tmpdir=TMP,
            wrapper=(self.program, *compile_arguments(mounted, system()), "--"),
            seccomp=compile_filter((*ALWAYS_REFUSED, *sockets), self.machine),
        )
        if policy.hosts:
            outcome = await run_attended(argv, policy, launch, handlers=None)
        else:
            outcome = await run_supervised(argv, policy, launch)
        return explained(outcome, network_hint(outcome, policy))


def compile_arguments(policy: Policy, system: System) -> list[str]:
    private_files = (path for path in system.private_files if not is_within(path, policy.hidden))
    private_folders = (p for p in system.private_folders if not is_within(p, policy.hidden))
    emptied = (*private_folders, *policy.hidden, *_stand_ins(policy))
    # Of two mounts on one path, the later entry wins.
    mounts: dict[Path, tuple[str | Path, ...]] = {
        **{path: ("--ro-bind", path) for path in (*system.folders, system.etc)},
        **{name: ("--symlink", target) for name, target in system.links.items()},
        **dict.fromkeys(private_files, ("--ro-bind", os.devnull)),
        **dict.fromkeys(emptied, ("--tmpfs",)),
        Path("/proc"): ("--proc",),
        Path("/dev"): ("--dev",),
        TMP: ("--bind", policy.tmp),
        **{path: ("--ro-bind-try", path) for path in policy.readable},
        **{path: ("--bind", path) for path in (*policy.writable, policy.tmp, *_pins(policy))},
        **{path: ("--ro-bind", path) for path in policy.protected},
    }
    arguments: list[str | Path] = [*_ISOLATION]
    for path in sorted(mounts, key=str):  # A folder sorts before all that is in it.
        arguments += [*mounts[path], path]
    # Root needs no capability to write to /proc/sys. The others would be scratch space in memory.
    for path in (Path("/"), Path("/proc"), *emptied):
        if path not in policy.writable:
            arguments += ["--remount-ro", path]
    return list(map(str, arguments))


def _stand_ins(policy: Policy) -> list[Path]:
    """Empty folders for the host's own /tmp/NAME, where a path of the policy lies below one.

    The mount points below are then made in them, and not in the folder that commands write to.
    """
    paths = {*policy.readable, *policy.writable, policy.tmp}
    if TMP in paths:
        return []
    names = {path.parts[2] for path in paths if path.parts[:-1][:2] == TMP.parts}
    return sorted({TMP / name for name in names} - paths)


def _pins(policy: Policy) -> list[Path]:
    """The folders above a protected path. As mount points, they cannot be moved and replaced."""
    above = (folder for path in policy.protected for folder in path.parents)
    return [folder for folder in above if set(folder.parents) & set(policy.writable)]


def _can_protect(path: Path) -> bool:
    return os.path.exists(path) and os.path.realpath(path) == str(path)
