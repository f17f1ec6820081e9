"""Tells the user, and the model, what the sandbox cannot do."""

import hashlib
from contextlib import suppress

from skillyard.core.events import SandboxApplied
from skillyard.core.paths import data_dir
from skillyard.sandbox.backends.landlock import Landlock
from skillyard.sandbox.backends.unconfined import Unconfined
from skillyard.sandbox.policy import Policy, Sandbox
from skillyard.sandbox.process import Supervised
from skillyard.storage.journal import Journal
from skillyard.tools.environment import standing_enforcement


async def warn_of_machine(backend: Sandbox, journal: Journal) -> None:
    """Give the warnings that hold for every run on this machine, once for each data folder."""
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
    """Return the warnings to give only once. Those of `none` and of plugins are always given."""
    is_built_in = isinstance(backend, Supervised) and not isinstance(backend, Unconfined)
    return standing_enforcement(backend).warnings if is_built_in else ()
