"""Chooses a backend, and trusts it only once it has confined a real command.

A sandbox backend that a plugin provides.
"""

import asyncio
import errno
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import partial

import msgspec

from skillyard.core import plugins
from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.settings import SANDBOXES
from skillyard.sandbox.backends.bubblewrap import Bubblewrap
from skillyard.sandbox.backends.landlock import Landlock
from skillyard.sandbox.backends.seatbelt import PROGRAM, Seatbelt
from skillyard.sandbox.backends.unconfined import Unconfined
from skillyard.sandbox.policy import Enforcement, Outcome, Policy, Sandbox
from skillyard.sandbox.probe import (
    INSTALL_BUBBLEWRAP,
    Diagnosis,
    Unusable,
    bubblewrap_fix,
    canary_fault,
    landlock_fix,
)
from skillyard.sandbox.seccomp import MACHINES

STRONGEST_FIRST = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}
_ANOTHER = "Choose another backend with --sandbox."
_verdicts: dict[tuple[str, str | None], tuple[Sandbox | None, Diagnosis]] = {}
"""For each backend tried in this process, by its name and its plugin."""


class _Candidate(msgspec.Struct, frozen=True):
    """A backend that is installed, and what to do should it fail the canary check."""

    sandbox: Sandbox
    version: str
    fix: str = _ANOTHER
    weaker: Sandbox | None = None
    """To try next: the same backend, asking less of the system."""


def check_sandbox(name: str, enabled: Sequence[str] = ()) -> str | None:
    """Refuses an unknown name. Returns the id of the `enabled` plugin that has it, if not ours."""
    if name in SANDBOXES:
        return None
    if name not in (owners := plugins.offered("sandboxes", enabled)):
        choices = dict.fromkeys([*SANDBOXES, *owners])
        fix = f"{did_you_mean(name, choices)}Choose one of: {', '.join(choices)}."
        raise bad_input("sandbox_not_found", f"There is no sandbox called '{name}'.", fix)
    return owners[name]


async def select_sandbox(name: str, enabled: Sequence[str] = ()) -> Sandbox:
    """The backend called `name`. `auto` is the strongest of ours that works, and never `none`."""
    plugin_id = check_sandbox(name, enabled)
    if not (backends := STRONGEST_FIRST.get(sys.platform)):
        message = f"Skillyard cannot run commands on {platform.system()}."
        raise SkillyardError("sandbox_unavailable", message, "Use Linux, macOS or WSL 2.")
    if name == "none":
        return Unconfined()
    if not plugin_id and name not in ("auto", *backends):
        message = f"The sandbox '{name}' does not exist on {platform.system()}."
        fix = f"Choose one of: {', '.join(('auto', *backends))}."
        raise bad_input("sandbox_unavailable", message, fix)

    failures = []
    for candidate in backends if name == "auto" else (name,):
        sandbox, diagnosis = await _verdict(candidate, plugin_id)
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


async def _verdict(name: str, plugin_id: str | None = None) -> tuple[Sandbox | None, Diagnosis]:
    if (key := (name, plugin_id)) not in _verdicts:
        find = partial(_find_plugin, plugin_id, name) if plugin_id else _FINDERS[name]
        try:
            found = await asyncio.to_thread(find)
            sandbox = await _proven(found)
        except Unusable as why:
            _verdicts[key] = None, Diagnosis(name, False, why.detail.rstrip("."), why.fix)
        else:
            _verdicts[key] = sandbox, Diagnosis(name, True, found.version, "")
    return _verdicts[key]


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


def _find_plugin(plugin_id: str, name: str) -> _Candidate:
    try:
        return _Candidate(plugin_sandbox(plugin_id, name), plugins.manifest_of(plugin_id).version)
    except SkillyardError as error:
        raise Unusable(error.message, error.fix or _ANOTHER) from error


def _machine() -> str:
    machine = platform.machine()
    if machine not in MACHINES or sys.maxsize < 1 << 32:
        detail = f"it needs a 64-bit Python on {' or '.join(MACHINES)}"
        raise Unusable(detail, "Use such a machine and Python.")
    return machine


_FINDERS = {"bubblewrap": _find_bubblewrap, "landlock": _find_landlock, "seatbelt": _find_seatbelt}


class _PluginSandbox(msgspec.Struct, frozen=True):
    """It goes by its declared name, so that no run's evidence credits a backend of ours."""

    name: str
    plugin_id: str
    backend: Sandbox

    def enforcement(self, policy: Policy) -> Enforcement:
        with plugins.blamed_on(self.plugin_id):
            return plugins.checked(self.backend.enforcement(policy), Enforcement)

    async def run(self, argv: Sequence[str], policy: Policy) -> Outcome:
        with plugins.blamed_on(self.plugin_id):
            return plugins.checked(await self.backend.run(argv, policy), Outcome)


def plugin_sandbox(plugin_id: str, name: str) -> Sandbox:
    """Not to be trusted before the canary check."""
    with plugins.blamed_on(plugin_id):
        return _PluginSandbox(name, plugin_id, plugins.load(plugin_id).sandboxes[name]())
