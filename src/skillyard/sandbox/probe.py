"""The check by which a backend earns trust: it must confine a real command.

Why a backend does not work on this machine, and the exact fix.
"""

import tempfile
from pathlib import Path

import msgspec

from skillyard.core.limits import Limits
from skillyard.sandbox.policy import Policy, Sandbox

_CANARY = """
chmod 700 .; [ $? = 1 ] || echo ran > "$1"  # 127, for a system with no chmod there, is no fault.
read -r line < "$2" && echo "$line"
echo changed > "$2"
exit 0  # A failure would be searched for its cause, which takes longer than all this.
"""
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


async def canary_fault(sandbox: Sandbox) -> str | None:
    """A command must be able to write where it may, and neither read nor write where it may not."""
    with tempfile.TemporaryDirectory(prefix="skillyard-canary-") as name:
        folder = Path(name).resolve()
        given, canary = folder / "given", folder / "canary"
        given.mkdir()
        canary.write_text("secret\n")
        policy = Policy(
            cwd=given,
            readable=(),
            writable=(),
            tmp=given,
            environment={},
            timeout_s=30,
            limits=Limits(),
        )
        proof = given / "proof"
        outcome = await sandbox.run(
            ["/bin/sh", "-c", _CANARY, "sh", str(proof), str(canary)], policy
        )
        if not proof.exists():
            return f"a test command did not run: {outcome.stderr.last_text().strip()}"
        if outcome.stdout.head or canary.read_text() != "secret\n":
            return "a test command reached a file that it was not given"
    return None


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
