"""One file for each way to confine a command.

A backend is a `policy.Sandbox`, and a `find()` that raises `Unusable` or returns its `Candidate`s,
each asking less of the system than the last. To add one, write its file here and list it in
`select.BACKENDS` and `core.settings.SANDBOXES`. tests/sandbox/conformance tests them all.
"""

import platform
import sys
from pathlib import Path

import msgspec

from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.seccomp import MACHINES

CHOOSE_ANOTHER = "Choose another backend with --sandbox."
_APPARMOR = (
    "AppArmor keeps user namespaces from {name}. Allow them for it alone: "
    "`echo 'abi <abi/4.0>, profile {name} {program} flags=(unconfined) {{ userns, }}' "
    "| sudo tee /etc/apparmor.d/{name} && sudo apparmor_parser -r /etc/apparmor.d/{name}`."
)
_CONTAINER = (
    "A container's default profile forbids user namespaces. Loosen it: `docker run "
    "--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined`."
)
_SWITCHES = {"user.max_user_namespaces": 15_000, "kernel.unprivileged_userns_clone": 1}


class Candidate(msgspec.Struct, frozen=True):
    """An installed backend, with the `fix` to show if it fails the canary check."""

    sandbox: Sandbox
    version: str
    fix: str = CHOOSE_ANOTHER
    lacking: str = ""
    """For a weaker form of the backend: how the user can get the full one."""


class Unusable(Exception):
    """Why a backend does not work on this machine, and how to fix that."""

    def __init__(self, detail: str, fix: str) -> None:
        super().__init__(detail, fix)
        self.detail = detail
        self.fix = fix


def seccomp_machine() -> str:
    """Return this machine's architecture, if we can compile a seccomp filter for it."""
    machine = platform.machine()
    if machine not in MACHINES or sys.maxsize < 1 << 32:
        detail = f"it needs a 64-bit Python on {' or '.join(MACHINES)}"
        raise Unusable(detail, "Use such a machine and Python.")
    return machine


def namespaces_fix(program: str, root: Path = Path("/")) -> str:
    """Say how to let `program` make namespaces, from the system's settings: the error is vague.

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
        return _APPARMOR.format(program=program, name=Path(program).name)
    return "Allow user namespaces: `unshare -Urmnpf --mount-proc true` must succeed."


def _setting(root: Path, name: str) -> str:
    try:
        return root.joinpath("proc/sys", *name.split(".")).read_text().strip()
    except OSError:
        return ""
