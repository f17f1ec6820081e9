"""The `Sandbox` protocol: what a command is given, and what comes back."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

import msgspec

from skillyard.core.limits import Limits

PROTECTIONS = (
    *("reads", "writes", "protected", "file_metadata", "network", "environment"),
    *("signals", "process_list", "shared_memory", "privileges"),
)
"""What a backend may confine. docs/explanation/security.md explains each name."""

SUPERVISED = (
    *("descendants", "command_seconds", "processes"),
    *("memory_bytes", "open_files", "file_bytes", "stream_bytes", "output_bytes"),
)
"""What the supervisor enforces under every backend on Linux: clean-up, and these `Limits`."""


class Moved(msgspec.Struct, frozen=True):
    """A host folder or file that commands see at another path. It needs namespaces."""

    host: Path
    inside: Path
    writable: bool = False


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    """All that a command may touch. Paths are real and absolute, and the same inside as outside."""

    cwd: Path
    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    protected: tuple[Path, ...] = ()
    """Paths in a writable folder that stay read-only, where the backend can do that."""
    masked: tuple[Path, ...] = ()
    """Paths in a writable folder that cannot be opened, moved or removed. Needs namespaces."""
    hidden: tuple[Path, ...] = ()
    """Folders to hide in a system or readable folder. A path that is given in one still shows."""
    moved: tuple[Moved, ...] = ()
    tmp: Path
    """The writable folder behind `TMPDIR`. The backend gives it a short path, for Unix sockets."""
    hosts: tuple[str, ...] = ()
    """`--allow-host` patterns, reached through our proxy. With none, there is no network."""
    environment: Mapping[str, str]
    timeout_s: float
    limits: Limits
    secrets: tuple[str, ...] = ()
    """The names of the secret variables. Commands share a sandbox only if their values match."""
    caches: tuple[Path, ...] = ()
    """Package caches. A command sees only the parts of them that its `readable` names."""
    read_only: tuple[Path, ...] = ()
    """The folders of `writable` that this one command may only read."""


class Stream(msgspec.Struct, frozen=True):
    """What a command printed. Past `stream_bytes`, `dropped` bytes lay between head and tail."""

    head: bytes = b""
    tail: bytes = b""
    dropped: int = 0

    def last_text(self) -> str:
        """Return the end of the stream, which is where a program says why it failed."""
        return (self.tail or self.head)[-2_000:].decode(errors="replace")


class Connection(msgspec.Struct, frozen=True):
    """The proxy's decision on one connection."""

    host: str
    port: int
    allowed: bool
    reason: str
    """A sentence. For a refusal, it names the `--allow-host` flag that would allow it."""


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    """How a command ended, and what it printed."""

    exit_code: int
    """As a shell gives it: 128 plus the number of a signal, 127 for no such program."""
    stdout: Stream
    stderr: Stream
    seconds: float
    limit: str | None = None
    """The field of `Limits` that ended the command; `command_seconds` for a time-out."""
    ended: tuple[str, ...] = ()
    """The names of the processes that it left running, which were ended with it."""
    connections: tuple[Connection, ...] = ()
    """The proxy's distinct decisions, in order, up to a bounded number."""
    hint: str = ""
    """What to do, when the command seems to have failed because of the sandbox."""


class Enforcement(msgspec.Struct, frozen=True):
    """Which protections and limits hold for a policy, by name, and what to tell the user."""

    applied: tuple[str, ...]
    unsupported: tuple[str, ...]
    warnings: tuple[str, ...] = ()

    @classmethod
    def without(cls, unsupported: Sequence[str], warnings: Sequence[str]) -> "Enforcement":
        applied = (name for name in (*PROTECTIONS, *SUPERVISED) if name not in unsupported)
        return cls(tuple(applied), tuple(unsupported), tuple(warnings))


class Sandbox(Protocol):
    """A backend: one way to run a command under a `Policy`."""

    @property
    def name(self) -> str:
        """As the user would give it to `--sandbox`."""

    def enforcement(self, policy: Policy) -> Enforcement: ...

    async def run(self, argv: Sequence[str], policy: Policy) -> Outcome:
        """Run a command to its end, with no standard input.

        No process of it is left when this returns, raises or is cancelled, or if we are killed.
        A command that fails is an `Outcome`; a sandbox that cannot start is a `SkillyardError`.
        """


StreamName = Literal["stdout", "stderr"]


class Live(msgspec.Struct, frozen=True):
    """Lets the caller feed, follow and stop a command while it runs."""

    stdin: int | None = None
    """The read end of a pipe, as the command's standard input. The caller closes it."""
    on_output: Callable[[StreamName, bytes], Awaitable[None]] | None = None
    """Gets each chunk of output, and the command waits for it. If it raises, the command ends."""
    stop: asyncio.Event | None = None
    """Set it to kill the command. That gives an `Outcome`, or `NotStarted` if it came first."""


class OpenSandbox(Protocol):
    """A sandbox that is set up once and runs many commands."""

    @property
    def is_open(self) -> bool: ...

    async def run(self, argv: Sequence[str], policy: Policy, live: Live) -> Outcome:
        """Run a command, beside any others. `policy` has the rights that opened the sandbox."""


@runtime_checkable
class StaysOpen(Protocol):
    """The optional half of `Sandbox`, needed for input, live output and background commands."""

    @property
    def stays_open(self) -> bool:
        """False if, on this machine, each command needs a sandbox of its own."""

    def open(self, policy: Policy) -> AbstractAsyncContextManager[OpenSandbox]:
        """Open a sandbox on this event loop. No process of it is left once it has closed."""
