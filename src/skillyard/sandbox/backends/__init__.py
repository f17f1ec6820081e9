"""One file for each way to confine a command.

A backend is a `policy.Sandbox`, and a `find()` that returns it as a `Candidate` or raises
`Unusable`. To add one, write its file here and list it in `select.BACKENDS`, in
`core.settings.SANDBOXES` and in the table of `hints.py`. tests/sandbox/conformance tests them all.
"""

import platform
import sys

import msgspec

from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.seccomp import MACHINES

CHOOSE_ANOTHER = "Choose another backend with --sandbox."


class Candidate(msgspec.Struct, frozen=True):
    """A backend that is installed, and what to do should it fail the canary check."""

    sandbox: Sandbox
    version: str
    fix: str = CHOOSE_ANOTHER
    weaker: Sandbox | None = None
    """To try next: the same backend, asking less of the system."""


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
