"""How to start a command: a backend's `Launch`, and the plan that is sent to the supervisor."""

import functools
import marshal
import os
import resource
import sys
from collections.abc import Sequence
from importlib.util import cache_from_source
from pathlib import Path

import msgspec

from skillyard.core.errors import NotStarted
from skillyard.sandbox.policy import Policy
from skillyard.sandbox.readable import host_programs

SUPERVISOR = Path(__file__).resolve().parent / "supervisor"

# Imported, not run as a script, so that its bytecode is cached. Appended, so that our `select`
# does not hide the standard one.
_START = "import sys; sys.path.append(sys.argv[1]); from supervisor.main import main; main()"

GROUP_ONLY = ("descendants", "processes", "memory_bytes")
"""What is not enforced outside Linux, where the supervisor can track only a process group."""

GROUP_ONLY_WARNING = (
    "On macOS, a process that leaves its process group outlives the command, "
    "and neither processes nor memory are limited."
)


class FdHandoff(msgspec.Struct, frozen=True, array_like=True):
    """The socket on which the command sends us a listener at `address`, or its seccomp notifier."""

    fd: int
    address: tuple[str, int] | None


class Launch(msgspec.Struct, frozen=True, kw_only=True):
    """All that differs between backends. With only `tmpdir`, nothing is confined."""

    tmpdir: Path
    """`Policy.tmp`, by the short path that the command knows it by."""
    wrapper: tuple[str, ...] = ()
    """The program that the supervisor runs inside."""
    ruleset: msgspec.Struct | None = None
    """A `landlock.Ruleset` for the command to enter."""
    seccomp: bytes | None = None
    prefix: tuple[str, ...] = ()
    """The program that the command alone runs inside."""
    handoff: FdHandoff | None = None
    by_group: bool = sys.platform != "linux"

    def supervisor_argv(self) -> list[str]:
        _compile_supervisor()
        python = str(host_programs().python)
        return [*self.wrapper, python, "-I", "-S", "-c", _START, str(SUPERVISOR.parent)]

    def plan(self, argv: Sequence[str], policy: Policy) -> bytes:
        """Encode the supervisor's instructions.

        They go over a socket: a secret must not show in `ps`, nor `LD_PRELOAD` reach bubblewrap.
        """
        words = [_encode(word) for word in argv]
        variables = {**policy.environment, "TMPDIR": str(self.tmpdir)}
        if not words or any(not name or "=" in name for name in variables):
            raise _invalid("is empty, or has a variable whose name is empty or holds '='")
        limits = policy.limits
        rlimits = {
            resource.RLIMIT_CORE: 0,
            resource.RLIMIT_FSIZE: limits.file_bytes,
            resource.RLIMIT_NOFILE: limits.open_files,
        }
        if not self.by_group:
            # Not RLIMIT_AS: WebAssembly and Chromium reserve far more than they touch.
            rlimits[resource.RLIMIT_DATA] = limits.memory_bytes
        return marshal.dumps(
            {
                "argv": [*map(_encode, self.prefix), *words],
                "environment": {_encode(name): _encode(text) for name, text in variables.items()},
                "cwd": os.fsencode(policy.cwd),
                "timeout_s": policy.timeout_s,
                "processes": limits.processes,
                "ruleset": msgspec.to_builtins(
                    self.ruleset, builtin_types=[bytes], enc_hook=os.fsencode
                ),
                "seccomp": self.seccomp,
                "handoff": msgspec.to_builtins(self.handoff),
                "by_group": self.by_group,
                "rlimits": rlimits,
            }
        )


@functools.cache
def _compile_supervisor() -> None:
    """Write the supervisor's bytecode: uv installs none, and in bubblewrap it cannot write any."""
    if not os.path.exists(cache_from_source(str(SUPERVISOR / "main.py"))):
        import compileall

        compileall.compile_dir(SUPERVISOR, quiet=2)


def _encode(text: str) -> bytes:
    if "\0" in text:
        raise _invalid("holds a NUL character")
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        raise _invalid("holds a character that this system cannot encode") from None


def _invalid(fault: str) -> NotStarted:
    fix = "Correct it and run it again."
    return NotStarted("command_invalid", f"The command {fault}.", fix, bad_input=True)
