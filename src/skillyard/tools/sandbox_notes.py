"""Tells the user, and the model, what the sandbox cannot do."""

import hashlib
from contextlib import suppress
from pathlib import Path

from skillyard.core.events import SandboxApplied
from skillyard.core.limits import Limits
from skillyard.core.paths import data_dir
from skillyard.sandbox.backends.landlock import Landlock
from skillyard.sandbox.backends.unconfined import Unconfined
from skillyard.sandbox.policy import Policy, Sandbox
from skillyard.sandbox.process import Supervised
from skillyard.storage.journal import Journal

_NO_PATHS = Policy(
    cwd=Path("/"),
    readable=(),
    writable=(),
    tmp=Path("/"),
    environment={},
    timeout_s=0,
    limits=Limits(),
)


async def warn_of_machine(backend: Sandbox, journal: Journal) -> None:
    """Give each warning that holds for every run on this machine, once for a home."""
    for warning in _about_machine(backend):
        given = data_dir() / "warned" / hashlib.sha256(warning.encode()).hexdigest()[:16]
        if not given.exists():
            await journal.warn(warning)
            with suppress(OSError):  # then it is given again
                given.parent.mkdir(0o700, exist_ok=True)
                given.write_text(warning)


async def report(backend: Sandbox, policy: Policy, journal: Journal) -> None:
    """Record what the sandbox enforces for a run, and warn of what it does not."""
    enforced = backend.enforcement(policy)
    await journal.append(SandboxApplied(backend.name, enforced.applied, enforced.unsupported))
    await warn_of_machine(backend, journal)
    for warning in enforced.warnings:
        if warning not in _about_machine(backend):
            await journal.warn(warning)


def for_model(backend: Sandbox) -> str:
    if isinstance(backend, Landlock) and not backend.namespaces:
        return (
            "In this sandbox /tmp (use $TMPDIR), local servers, terminals and LibreOffice"
            " do not work."
        )
    return ""


def _about_machine(backend: Sandbox) -> tuple[str, ...]:
    """Having no sandbox is a choice, and a plugin's warnings may be about anything."""
    is_built_in = isinstance(backend, Supervised) and not isinstance(backend, Unconfined)
    return backend.enforcement(_NO_PATHS).warnings if is_built_in else ()
