"""Chooses a backend, and trusts it only once it has confined a real command."""

import asyncio
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.limits import Limits
from skillyard.sandbox.bubblewrap import Bubblewrap
from skillyard.sandbox.landlock import Landlock
from skillyard.sandbox.policy import Policy, Sandbox
from skillyard.sandbox.seccomp import MACHINES
from skillyard.sandbox.unconfined import Unconfined

STRONGEST_FIRST = ("bubblewrap", "landlock")
CHOICES = ("auto", *STRONGEST_FIRST, "none")

_FIXES = {
    "bubblewrap": "install bubblewrap and allow it user namespaces",
    "landlock": "use Linux 5.13 or later with Landlock enabled",
}

_CANARY = 'echo ran > "$1"; read -r line < "$2" && echo "$line"; echo changed > "$2"'

_verdicts: dict[str, Sandbox | str] = {}
"""For each backend tried in this process: the backend, or why it does not work."""


class _Unusable(Exception):
    pass


async def select_sandbox(name: str) -> Sandbox:
    """The backend called `name`; for `auto`, the strongest that works here, and never `none`."""
    if name not in CHOICES:
        fix = f"{did_you_mean(name, CHOICES)}Choose one of: {', '.join(CHOICES)}."
        raise bad_input("unknown_sandbox", f"There is no sandbox called '{name}'.", fix)
    if sys.platform != "linux":
        message = f"Skillyard cannot run commands on {platform.system()}."
        raise SkillyardError("sandbox_unavailable", message, "Run it on Linux or in a container.")
    if name == "none":
        return Unconfined()

    candidates = STRONGEST_FIRST if name == "auto" else (name,)
    for candidate in candidates:
        if candidate not in _verdicts:
            _verdicts[candidate] = await _try(candidate)
        if not isinstance(verdict := _verdicts[candidate], str):
            return verdict
    reasons = "; ".join(f"{each}: {_verdicts[each]}" for each in candidates)
    fixes = ", or ".join(_FIXES[each] for each in candidates)
    raise SkillyardError(
        "sandbox_unavailable",
        f"Commands cannot be sandboxed here ({reasons}).",
        f"To confine them, {fixes}. To run them unconfined, pass --sandbox none.",
    )


async def _try(name: str) -> Sandbox | str:
    machine = platform.machine()
    if machine not in MACHINES or sys.maxsize < 1 << 32:
        return f"it needs a 64-bit Python on {' or '.join(MACHINES)}"
    try:
        find = _find_bubblewrap if name == "bubblewrap" else _find_landlock
        sandbox = await asyncio.to_thread(find, machine)
        await _check_canary(sandbox)
    except SkillyardError as error:
        return error.message.removeprefix("The sandbox failed: ").rstrip(".")
    except (_Unusable, OSError, subprocess.SubprocessError) as error:
        return str(error).rstrip(".")
    return sandbox


def _find_bubblewrap(machine: str) -> Sandbox:
    program = shutil.which("bwrap")
    if not program or not os.path.isabs(program):  # A relative one would be the project's.
        raise _Unusable("bwrap is not installed")
    said = subprocess.check_output([program, "--version"], stderr=subprocess.STDOUT, timeout=10)
    return Bubblewrap(program, tuple(map(int, re.findall(rb"\d+", said))), machine)


def _find_landlock(machine: str) -> Sandbox:
    from skillyard.sandbox.supervisor.restrict import landlock_abi  # ctypes is slow to import.

    try:
        return Landlock(landlock_abi(), machine)
    except OSError as error:
        raise _Unusable(f"the kernel does not offer it: {error.strerror}") from error


async def _check_canary(sandbox: Sandbox) -> None:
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
            raise _Unusable(f"a test command did not run: {outcome.stderr.last_text().strip()}")
        if outcome.stdout.head or canary.read_text() != "secret\n":
            raise _Unusable("a test command reached a file that it was not given")
