"""Why a backend does not work on this machine, and the exact fix."""

from pathlib import Path

import msgspec

INSTALL_BUBBLEWRAP = (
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


class Diagnosis(msgspec.Struct, frozen=True):
    backend: str
    works: bool
    detail: str
    """Its version if it works, else why it does not."""
    fix: str


class Unusable(Exception):
    def __init__(self, detail: str, fix: str) -> None:
        super().__init__(detail, fix)
        self.detail = detail
        self.fix = fix


def bubblewrap_fix(program: str, root: Path = Path("/")) -> str:
    """For a bwrap that cannot start. It says much the same whatever the cause, so ask the system.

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


def landlock_fix(*, is_built_in: bool) -> str:
    if is_built_in:
        return (
            "Landlock is turned off. Boot with `lsm=landlock,` and then the list in "
            "/sys/kernel/security/lsm on the kernel's command line."
        )
    return (
        "Use Linux 5.13 or later, built with CONFIG_SECURITY_LANDLOCK. In a container, the "
        "seccomp profile must allow the landlock calls too, as Docker's does from version 23."
    )


def _setting(root: Path, name: str) -> str:
    try:
        return root.joinpath("proc/sys", *name.split(".")).read_text().strip()
    except OSError:
        return ""
