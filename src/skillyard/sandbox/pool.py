"""Keeps a session's sandboxes open. Commands share one only if they have the same rights."""

import asyncio
from collections.abc import Hashable, Sequence
from contextlib import AsyncExitStack

import msgspec

from skillyard.core.errors import NotStarted
from skillyard.sandbox.policy import Live, OpenSandbox, Outcome, Policy, Sandbox, StaysOpen
from skillyard.sandbox.process import Supervised
from skillyard.sandbox.readable import identity, is_within, system


def has_namespaces(backend: Sandbox) -> bool:
    """Whether a command has mounts of its own, so that its /tmp is `Policy.tmp`."""
    return isinstance(backend, Supervised) and backend.has_namespaces


class _Kept(msgspec.Struct):
    sandbox: OpenSandbox
    stack: AsyncExitStack
    commands: int = 0


class Sandboxes:
    """Runs commands, and opens a sandbox for each set of rights when it is first needed."""

    def __init__(self, backend: Sandbox) -> None:
        self.backend = backend
        self._kept: dict[Hashable, _Kept] = {}
        self._opening = asyncio.Lock()
        self._is_closed = False

    @property
    def stays_open(self) -> bool:
        """Whether a sandbox outlives a command, as background commands need."""
        return isinstance(self.backend, StaysOpen) and self.backend.stays_open

    @property
    def has_namespaces(self) -> bool:
        return has_namespaces(self.backend)

    async def run(self, argv: Sequence[str], policy: Policy, live: Live | None = None) -> Outcome:
        """Run a command to its end. Several can run at once."""
        live = live or Live()
        if not isinstance(self.backend, StaysOpen):
            return await _run_whole(self.backend, argv, policy, live)
        if not self.backend.stays_open:
            async with self.backend.open(policy) as sandbox:
                return await sandbox.run(argv, policy, live)
        kept = await self._for(self.backend, policy)
        kept.commands += 1
        try:
            return await kept.sandbox.run(argv, policy, live)
        finally:
            kept.commands -= 1

    async def aclose(self) -> None:
        """End every command, and close the sandboxes."""
        self._is_closed = True
        async with self._opening, AsyncExitStack() as closing:
            while self._kept:
                closing.push_async_exit(self._kept.popitem()[1].stack)

    async def _for(self, backend: StaysOpen, policy: Policy) -> _Kept:
        """Find or open the sandbox for a policy. Opening one closes those that are idle."""
        async with self._opening:
            if self._is_closed:
                raise NotStarted("sandbox_failed", "The session has closed.", "Run it again.")
            kept = self._kept.get(rights := _rights(policy))
            if kept and kept.sandbox.is_open:
                return kept
            for key, other in list(self._kept.items()):
                if key == rights or not other.commands:
                    await self._kept.pop(key).stack.aclose()
            stack = AsyncExitStack()
            self._kept[rights] = _Kept(await stack.enter_async_context(backend.open(policy)), stack)
            return self._kept[rights]


def _rights(policy: Policy) -> Hashable:
    """Return what must be the same for two commands to share a sandbox.

    A mount keeps showing the file that it was made from, so a replaced file needs a new sandbox.
    """
    readable = (path for path in policy.readable if not is_within(path, policy.caches))
    folders = (*policy.writable, *policy.caches, policy.tmp, *(each.host for each in policy.moved))
    private = (*(scan := system()).private_files, *scan.private_folders)
    guarded = (*policy.protected, *policy.masked)
    mounted = [identity(path) for path in (*readable, *folders, *guarded, *private)]
    secrets = frozenset((name, policy.environment.get(name)) for name in policy.secrets)
    spelled = (policy.writable, policy.protected, policy.masked, policy.hidden, policy.moved)
    return (*mounted, *spelled, frozenset(policy.hosts), secrets)


async def _run_whole(backend: Sandbox, argv: Sequence[str], policy: Policy, live: Live) -> Outcome:
    """Run a command in a backend that takes no input, and gives its output only at the end."""
    if live.stdin is not None:
        message = f"The sandbox '{backend.name}' cannot give a command standard input."
        raise NotStarted(
            "stdin_unsupported",
            message,
            "Give it a file with -f, or use --no-stdin.",
            bad_input=True,
        )
    outcome = await backend.run(argv, policy)
    if live.on_output:
        await live.on_output("stdout", outcome.stdout.head + outcome.stdout.tail)
        await live.on_output("stderr", outcome.stderr.head + outcome.stderr.tail)
    return outcome
