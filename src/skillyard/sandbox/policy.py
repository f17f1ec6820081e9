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
"""What a backend may confine. docs/explanation/security.md says what each name means."""

SUPERVISED = (
    *("descendants", "command_seconds", "processes"),
    *("memory_bytes", "open_files", "file_bytes", "stream_bytes", "output_bytes"),
)
"""What holds under every backend on Linux: clean-up, and these fields of `Limits`."""


class Moved(msgspec.Struct, frozen=True):
    """A folder of the host's that commands find at another path. It needs namespaces."""

    host: Path
    inside: Path
    writable: bool = False


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    """All that a command may touch. Paths are real and absolute, and the same inside as outside."""

    cwd: Path
    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    protected: tuple[Path, ...] = ()
    """Kept read-only although inside a writable folder, where the backend can do that."""
    masked: tuple[Path, ...] = ()
    """Cannot be opened, moved or removed although inside a writable folder. Needs namespaces."""
    hidden: tuple[Path, ...] = ()
    """Not readable although inside a system or readable folder. What is given in one still is."""
    moved: tuple[Moved, ...] = ()
    tmp: Path
    """Writable too. The backend gives it a short path, for Unix sockets, and sets `TMPDIR`."""
    hosts: tuple[str, ...] = ()
    """`--allow-host` patterns, reached through our proxy. With none, there is no network."""
    environment: Mapping[str, str]
    timeout_s: float
    limits: Limits
    secrets: tuple[str, ...] = ()
    """The variables that only a command with the same values may share a sandbox with."""
    caches: tuple[Path, ...] = ()
    """Folders of which a later command may be given other parts. Each reads only its own."""
    read_only: tuple[Path, ...] = ()
    """Those of `writable` that this one command may only read."""


class Stream(msgspec.Struct, frozen=True):
    """What a command printed. Past `stream_bytes`, `dropped` bytes lay between head and tail."""

    head: bytes = b""
    tail: bytes = b""
    dropped: int = 0

    def last_text(self) -> str:
        """Return the end of the stream, which is where a program says why it failed."""
        return (self.tail or self.head)[-2_000:].decode(errors="replace")


class Connection(msgspec.Struct, frozen=True):
    """One decision of the proxy."""

    host: str
    port: int
    allowed: bool
    reason: str
    """A sentence. For a refusal, it names the `--allow-host` flag that would allow it."""


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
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
    """Each distinct decision once, in order, up to a bounded number."""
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
    """The caller's hold on a command while it runs."""

    stdin: int | None = None
    """The end of a pipe for it to read. The caller closes it."""
    on_output: Callable[[StreamName, bytes], Awaitable[None]] | None = None
    """Gets all that it prints, and holds the command back meanwhile. An error ends the command."""
    stop: asyncio.Event | None = None
    """Ends it with an `Outcome`, which a cancelled call cannot give, or else `NotStarted`."""


class OpenSandbox(Protocol):
    @property
    def is_open(self) -> bool: ...

    async def run(self, argv: Sequence[str], policy: Policy, live: Live) -> Outcome:
        """As `Sandbox.run`, beside any others. `policy` has the rights that it was opened with."""


@runtime_checkable
class StaysOpen(Protocol):
    """What a `Sandbox` may also be. Without it there is no input, live output or background."""

    @property
    def stays_open(self) -> bool:
        """False if this machine allows only one command in each."""

    def open(self, policy: Policy) -> AbstractAsyncContextManager[OpenSandbox]:
        """Open a sandbox on this event loop. No process of it is left once it has closed."""
