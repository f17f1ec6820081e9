"""Chooses a backend, and trusts it only once it has confined a real command."""

import asyncio
import errno
import os
import platform
import re
import shutil
import subprocess
import sys

import msgspec

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.sandbox.bubblewrap import Bubblewrap
from skillyard.sandbox.canary import canary_fault
from skillyard.sandbox.diagnosis import (
    INSTALL_BUBBLEWRAP,
    Diagnosis,
    Unusable,
    bubblewrap_fix,
    landlock_fix,
)
from skillyard.sandbox.landlock import Landlock
from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.seatbelt import PROGRAM, Seatbelt
from skillyard.sandbox.seccomp import MACHINES
from skillyard.sandbox.unconfined import Unconfined

STRONGEST_FIRST = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}
CHOICES = ("auto", "bubblewrap", "landlock", "seatbelt", "none")

_ANOTHER = "Choose another backend with --sandbox."


class _Candidate(msgspec.Struct, frozen=True):
    """A backend that is installed, and what to do should it fail the canary check."""

    sandbox: Sandbox
    version: str
    fix: str = _ANOTHER
    weaker: Sandbox | None = None
    """To try next: the same backend, asking less of the system."""


_verdicts: dict[str, tuple[Sandbox | None, Diagnosis]] = {}
"""For each backend tried in this process."""


async def select_sandbox(name: str) -> Sandbox:
    """The backend called `name`; for `auto`, the strongest that works here, and never `none`."""
    if name not in CHOICES:
        fix = f"{did_you_mean(name, CHOICES)}Choose one of: {', '.join(CHOICES)}."
        raise bad_input("unknown_sandbox", f"There is no sandbox called '{name}'.", fix)
    if not (backends := STRONGEST_FIRST.get(sys.platform)):
        message = f"Skillyard cannot run commands on {platform.system()}."
        raise SkillyardError("sandbox_unavailable", message, "Use Linux, macOS or WSL 2.")
    if name == "none":
        return Unconfined()
    if name not in ("auto", *backends):
        message = f"The sandbox '{name}' does not exist on {platform.system()}."
        fix = f"Choose one of: {', '.join(('auto', *backends))}."
        raise bad_input("sandbox_unavailable", message, fix)

    failures = []
    for candidate in backends if name == "auto" else (name,):
        sandbox, diagnosis = await _verdict(candidate)
        if sandbox:
            return sandbox
        failures.append(diagnosis)
    reasons = "; ".join(f"{each.backend}: {each.detail}" for each in failures)
    fixes = " ".join(dict.fromkeys(each.fix for each in failures))
    raise SkillyardError(
        "sandbox_unavailable",
        f"Commands cannot be sandboxed here ({reasons}).",
        f"{fixes} To run them unconfined, pass --sandbox none.",
    )


async def diagnose() -> list[Diagnosis]:
    """This platform's backends, strongest first."""
    return [(await _verdict(name))[1] for name in STRONGEST_FIRST.get(sys.platform, ())]


async def _verdict(name: str) -> tuple[Sandbox | None, Diagnosis]:
    if name not in _verdicts:
        try:
            found = await asyncio.to_thread(_FINDERS[name])
            sandbox = await _proven(found)
        except Unusable as why:
            _verdicts[name] = None, Diagnosis(name, False, why.detail.rstrip("."), why.fix)
        else:
            _verdicts[name] = sandbox, Diagnosis(name, True, found.version, "")
    return _verdicts[name]


async def _proven(found: _Candidate) -> Sandbox:
    try:
        fault = await canary_fault(found.sandbox)
    except SkillyardError as error:
        fault = error.message.removeprefix("The sandbox failed: ")
    except OSError as error:
        raise Unusable(str(error), "See that the temporary folder is writable.") from error
    if fault and found.weaker:
        return await _proven(_Candidate(found.weaker, found.version, found.fix))
    if fault:
        raise Unusable(fault, found.fix)
    return found.sandbox


def _find_bubblewrap() -> _Candidate:
    machine, program = _machine(), shutil.which("bwrap")
    if not program or not os.path.isabs(program):  # A relative one would be the project's.
        raise Unusable("bwrap is not installed", INSTALL_BUBBLEWRAP)
    try:
        said = subprocess.check_output([program, "--version"], stderr=subprocess.STDOUT, timeout=10)
    except (OSError, subprocess.SubprocessError) as error:
        raise Unusable(str(error), INSTALL_BUBBLEWRAP) from error
    version = tuple(map(int, re.findall(rb"\d+", said)))
    return _Candidate(
        Bubblewrap(program, version, machine),
        f"version {'.'.join(map(str, version))}",
        bubblewrap_fix(os.path.realpath(program)),
    )


def _find_landlock() -> _Candidate:
    machine = _machine()
    from skillyard.sandbox.supervisor.restrict import landlock_abi  # ctypes is slow to import.

    try:
        abi = landlock_abi()
    except OSError as error:
        fix = landlock_fix(is_built_in=error.errno == errno.EOPNOTSUPP)
        raise Unusable(f"the kernel does not offer it: {error.strerror}", fix) from error
    plain = Landlock(abi, machine)
    if os.geteuid() != 0:
        return _Candidate(plain, f"ABI {abi}")
    return _Candidate(Landlock(abi, machine, confines_modes=True), f"ABI {abi}", weaker=plain)


def _find_seatbelt() -> _Candidate:
    fix = "Run it outside any other sandbox, since Seatbelt does not nest, or in a Linux container."
    if not os.path.exists(PROGRAM):
        raise Unusable(f"{PROGRAM} is missing", "Run it in a Linux container.")
    return _Candidate(Seatbelt(PROGRAM), f"macOS {platform.mac_ver()[0]}", fix)


def _machine() -> str:
    machine = platform.machine()
    if machine not in MACHINES or sys.maxsize < 1 << 32:
        detail = f"it needs a 64-bit Python on {' or '.join(MACHINES)}"
        raise Unusable(detail, "Use such a machine and Python.")
    return machine


_FINDERS = {"bubblewrap": _find_bubblewrap, "landlock": _find_landlock, "seatbelt": _find_seatbelt}
