"""Protects the hidden and read-only paths of the user's own folders around each command."""

import asyncio
import re
from collections.abc import Iterator, Sequence

from skillyard.core.aio import uncancellable
from skillyard.core.errors import bad_input
from skillyard.core.text import some_of
from skillyard.sandbox.backends.seatbelt import Seatbelt
from skillyard.sandbox.backends.unconfined import Unconfined
from skillyard.sandbox.hints import last_output
from skillyard.sandbox.policy import Live, Outcome, Policy, Sandbox
from skillyard.sandbox.pool import Sandboxes, has_namespaces
from skillyard.workspace.git.config import without_credentials
from skillyard.workspace.guard import Guard, Watch

_REFUSED = re.compile(
    r"(?i)permission denied|not permitted|read-only file system|resource busy"
    r"|can only add regular|unsupported file type"
)
_MOST_HINTS = 3
_NOT_CHECKED_OUT = "git could not update it, and may list it as changed. Leave it out of commits."


class GuardedSandboxes(Sandboxes):
    """A session's sandboxes, which put back the read-only paths after each command."""

    def __init__(self, backend: Sandbox) -> None:
        super().__init__(backend)
        self.guards: Sequence[Guard] = ()
        """The guards of the session's latest run."""
        self.watch = Watch(self.has_namespaces)

    async def run(self, argv: Sequence[str], policy: Policy, live: Live | None = None) -> Outcome:
        if not self.guards:
            return await super().run(argv, policy, live)
        begin = asyncio.to_thread(self.watch.begin, self.guards, policy.timeout_s)
        begun = asyncio.create_task(begin)
        try:
            await asyncio.shield(begun)
            return await super().run(argv, policy, live)
        finally:
            await uncancellable(self._end(begun))

    async def _end(self, begun: asyncio.Task[None]) -> None:
        await begun
        await asyncio.to_thread(self.watch.end)

    def hints(self, outcome: Outcome) -> list[str]:
        """Explain errors about guarded paths, even after success: git prints some and exits 0."""
        refusals = "\n".join(filter(_REFUSED.search, last_output(outcome).splitlines()))
        found = (hint for guard in self.guards if refusals for hint in _hints(guard, refusals))
        hints = list(found)[:_MOST_HINTS]
        return [*hints, _NOT_CHECKED_OUT] if hints and "unable to unlink old" in refusals else hints


def _hints(guard: Guard, refusals: str) -> Iterator[str]:
    for path in (*guard.hidden, *guard.read_only):
        name = path.rpartition("/")[2] if path in guard.hidden else path
        is_named = re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", refusals)
        if is_named and (guard.root / path).exists():
            yield str(guard.refusal(path))


def refuse_unhidden(guard: Guard, backend: Sandbox) -> None:
    """Refuse a run whose sandbox cannot hide the keys in a folder. It blocks on the disk.

    Seatbelt can deny a file, but only a mount can show git a config without its credentials.
    """
    if has_namespaces(backend):
        return
    hidden = [] if isinstance(backend, Seatbelt) else list(guard.hidden)
    configs = [] if isinstance(backend, Unconfined) else without_credentials(guard.root)
    logins = [str(each.relative_to(guard.root)) for each in configs if not guard.exposes(each)]
    if paths := hidden or logins:
        raise bad_input(
            "hidden_unsupported",
            f"The sandbox '{backend.name}' has no namespaces here, so it cannot hide"
            f" {some_of(list(map(guard.named, paths)))}, which may hold keys.",
            f"Move {'that' if hidden else 'its credentials'} out of the workspace, or let commands"
            f" and the model read it with {' '.join(map(guard.flag, paths[:10]))}."
            " `skillyard doctor` says how to get namespaces.",
        )
