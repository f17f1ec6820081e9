"""Describes how to start a sandbox and a command, and encodes that for the supervisor program."""

import functools
import marshal
import os
import resource
import sys
from collections.abc import Mapping, Sequence
from importlib.util import cache_from_source
from pathlib import Path

import msgspec

from skillyard.core.errors import NotStarted
from skillyard.sandbox.intercept.notifier import Handler
from skillyard.sandbox.mounts import Mount
from skillyard.sandbox.policy import Policy
from skillyard.sandbox.proxy.hosts import PROXY_HOST, PROXY_PORT, proxy_variables
from skillyard.sandbox.readable import host_programs
from skillyard.sandbox.ruleset import Ruleset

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


class Confinement(msgspec.Struct, frozen=True, kw_only=True):
    """The restrictions on one command, on top of those of its sandbox."""

    ruleset: Ruleset | None = None
    mounts: Sequence[Mount] = ()
    prefix: tuple[str, ...] = ()
    """The start of a command line that wraps the command, such as `sandbox-exec`."""


class Launch(msgspec.Struct, frozen=True, kw_only=True):
    """How to set a sandbox up."""

    wrapper: tuple[str, ...] = ()
    """A program that makes the namespaces, and runs the server in them."""
    root: Sequence[Mount] = ()
    """The mounts of the root file system, if the server is to make the namespaces itself."""
    can_mount: bool = False
    seccomp: bytes | None = None
    handlers: Mapping[str, Handler] | None = None
    """The handlers of the system calls that the seccomp filter passes to Skillyard."""
    confines: bool = True
    by_group: bool = sys.platform != "linux"
    """Whether a command is tracked only by its process group, as it is outside Linux."""

    @property
    def has_namespaces(self) -> bool:
        return bool(self.wrapper or self.root)

    def server_argv(self) -> list[str]:
        _compile_supervisor()
        python = str(host_programs().python)
        return [*self.wrapper, python, "-I", "-S", "-c", _START, str(SUPERVISOR.parent)]

    def setup(self, policy: Policy) -> bytes:
        """Encode the server's instructions."""
        has_proxy = policy.hosts and self.has_namespaces
        return encoded(
            {
                "root": self.root,
                "proxy": (PROXY_HOST, PROXY_PORT) if has_proxy else None,
                "can_mount": self.can_mount,
                "seccomp": self.seccomp,
                "notifier": self.handlers is not None,
                "by_group": self.by_group,
            }
        )

    def plan(self, argv: Sequence[str], policy: Policy, own: Confinement, tmpdir: Path) -> bytes:
        """Encode a command's plan: its arguments, variables and limits.

        It is sent over a socket, so that no secret shows in `ps`, and a variable such as
        `LD_PRELOAD` cannot affect bubblewrap.
        """
        words = [_encode(word) for word in argv]
        variables = {**policy.environment, "TMPDIR": str(tmpdir)}
        if policy.hosts and self.seccomp:
            variables |= proxy_variables(policy.hosts, has_own_loopback=self.has_namespaces)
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
        return encoded(
            {
                "argv": [*map(_encode, own.prefix), *words],
                "environment": {_encode(name): _encode(text) for name, text in variables.items()},
                "cwd": policy.cwd,
                "timeout_s": policy.timeout_s,
                "processes": limits.processes,
                "confined": bool(self.seccomp),
                "rlimits": rlimits,
            }
        )


def encoded(value: object) -> bytes:
    """Encode a value with `marshal`, which the supervisor need not import. A path becomes bytes."""
    return marshal.dumps(msgspec.to_builtins(value, builtin_types=[bytes], enc_hook=os.fsencode))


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
