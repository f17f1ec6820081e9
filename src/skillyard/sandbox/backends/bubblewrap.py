"""The bubblewrap backend: new namespaces, in which only what the policy names exists."""

import os
import re
import shutil
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import msgspec

from skillyard.sandbox.backends import Candidate, Unusable, seccomp_machine
from skillyard.sandbox.hints import with_hints
from skillyard.sandbox.intercept.handoff import run_with_listener
from skillyard.sandbox.launch import SUPERVISOR, Launch
from skillyard.sandbox.policy import Enforcement, Outcome, Policy
from skillyard.sandbox.readable import System, host_programs, is_within, system
from skillyard.sandbox.seccomp import ALWAYS_REFUSED, compile_filter, only_sockets

TMP = Path("/tmp")
SAFE_VERSION = (0, 12)

_ISOLATION = (
    *("--unshare-all", "--new-session", "--die-with-parent"),
    *("--cap-drop", "ALL"),  # Root keeps them otherwise.
    "--as-pid-1",  # The command cannot kill the supervisor, and nothing survives it.
)
_INSTALL = (
    "Install bubblewrap: `sudo apt install bubblewrap`, `sudo dnf install bubblewrap` or "
    "`sudo pacman -S bubblewrap`."
)
_APPARMOR = (
    "AppArmor keeps user namespaces from bwrap. Allow them for it alone: "
    "`echo 'abi <abi/4.0>, profile bwrap {program} flags=(unconfined) {{ userns, }}' "
    "| sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
)
_CONTAINER = (
    "A container's default profile forbids user namespaces. Use --sandbox landlock, which works "
    "under it, or loosen the container: `docker run --security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
)
_SWITCHES = {"user.max_user_namespaces": 15_000, "kernel.unprivileged_userns_clone": 1}


class Bubblewrap(msgspec.Struct, frozen=True):
    name: ClassVar[str] = "bubblewrap"
    program: str
    version: tuple[int, ...]
    machine: str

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
        for placeholder in _tmp_placeholders(mounted):
            # Its mount point is in the command's own folder, where a link may have been planted.
            if (point := policy.tmp / placeholder.name).is_symlink():
                point.unlink()
        # A network namespace confines these families, and not others, such as vsock.
        sockets = only_sockets(socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
        launch = Launch(
            tmpdir=TMP,
            wrapper=(self.program, *compile_arguments(mounted, system()), "--"),
            seccomp=compile_filter((*ALWAYS_REFUSED, *sockets), self.machine),
        )
        outcome = await run_with_listener(argv, policy, launch, handlers=None)
        return with_hints(outcome, policy, self.name)


def compile_arguments(policy: Policy, system: System) -> list[str]:
    private_files = (path for path in system.private_files if not is_within(path, policy.hidden))
    private_folders = (p for p in system.private_folders if not is_within(p, policy.hidden))
    emptied = (*private_folders, *policy.hidden, *_tmp_placeholders(policy))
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
        **{
            path: ("--bind", path)
            for path in (*policy.writable, policy.tmp, *_pinned_folders(policy))
        },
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


def _tmp_placeholders(policy: Policy) -> list[Path]:
    """Return each /tmp/NAME that has a path of the policy below it, to be mounted empty.

    The mount points below it are then made there, and not in the folder that commands write to.
    """
    paths = {*policy.readable, *policy.writable, policy.tmp}
    if TMP in paths:
        return []
    names = {path.parts[2] for path in paths if path.parts[:-1][:2] == TMP.parts}
    return sorted({TMP / name for name in names} - paths)


def _pinned_folders(policy: Policy) -> list[Path]:
    """Return the folders above a protected path. As mount points, they cannot be swapped."""
    above = (folder for path in policy.protected for folder in path.parents)
    return [folder for folder in above if set(folder.parents) & set(policy.writable)]


def _can_protect(path: Path) -> bool:
    return os.path.exists(path) and os.path.realpath(path) == str(path)


def find() -> Candidate:
    machine, program = seccomp_machine(), shutil.which("bwrap")
    if not program or not os.path.isabs(program):  # A relative one would be the project's.
        raise Unusable("bwrap is not installed", _INSTALL)
    try:
        said = subprocess.check_output([program, "--version"], stderr=subprocess.STDOUT, timeout=10)
    except (OSError, subprocess.SubprocessError) as error:
        raise Unusable(str(error), _INSTALL) from error
    version = tuple(map(int, re.findall(rb"\d+", said)))
    return Candidate(
        Bubblewrap(program, version, machine),
        f"version {'.'.join(map(str, version))}",
        bubblewrap_fix(os.path.realpath(program)),
    )


def bubblewrap_fix(program: str, root: Path = Path("/")) -> str:
    """Say how to fix a bwrap that cannot start, from the system's settings: its error is vague.

    A container comes first: it shows its host's settings, and cannot change them.
    """
    if (root / ".dockerenv").exists() or (root / "run/.containerenv").exists():
        return _CONTAINER
    for name, value in _SWITCHES.items():
        if _setting(root, name) == "0":
            return (
                f"User namespaces are off. Turn them on: `sudo sysctl -w {name}={value}`, "
                "and put that setting in /etc/sysctl.d to keep it."
            )
    if _setting(root, "kernel.apparmor_restrict_unprivileged_userns") == "1":
        return _APPARMOR.format(program=program)
    return "Allow bwrap user namespaces: `bwrap --unshare-all --ro-bind / / true` must succeed."


def _setting(root: Path, name: str) -> str:
    try:
        return root.joinpath("proc/sys", *name.split(".")).read_text().strip()
    except OSError:
        return ""
