"""Puts together the parts that one run works with."""

import asyncio
from collections.abc import Sequence
from contextlib import (
    aclosing,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillyard.agent.conversation import Conversation
from skillyard.core.events import RunChanged, RunStarted
from skillyard.core.fs.faults import StorageFault
from skillyard.core.jobs import Turn
from skillyard.core.redaction import Redactor
from skillyard.core.settings import Settings
from skillyard.core.states import changed_by, started_of, state_of
from skillyard.models.connect import is_starter, model_choice
from skillyard.runtime.history import Earlier
from skillyard.runtime.preflight import redactor_of
from skillyard.runtime.resources import RunResources
from skillyard.runtime.run_tools import RunTools
from skillyard.runtime.services import Services
from skillyard.runtime.session import OpenSession
from skillyard.sandbox.policy import Sandbox
from skillyard.skills.catalog import Catalog
from skillyard.storage.append import Lease
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.tools.guarded_sandboxes import GuardedSandboxes
from skillyard.tools.packages import Packages
from skillyard.tools.processes import Processes
from skillyard.tools.run_secrets import RunSecrets
from skillyard.tools.session_skills import Disclosure, SessionSkills
from skillyard.tools.submit import Submit
from skillyard.tools.trust import RunTrust
from skillyard.tools.workspace_lock import WorkspaceLock
from skillyard.workspace.guard import Guard, exposed_in_vain, guards_for, recover
from skillyard.workspace.open_lock import OpenLock
from skillyard.workspace.store import workspace_store

if TYPE_CHECKING:
    from skillyard.bots.memory import Memory


@dataclass
class RunContext(RunResources):
    """A run, an agent step of a workflow, or a subagent, with all that it works with."""

    def __post_init__(self) -> None:
        self.workspace, self.skills = self.lock.workspace, self.lock.skills
        self.memory: Memory | None = None
        if bot := self.started.bot:
            from skillyard.bots import memory

            ledger, limits = self.services.ledger, self.started.settings.limits
            self.memory = memory.Memory(ledger.database, ledger.scope.key, bot.name, limits)
        self.tools = RunTools(self, self.memory, self.is_guided)
        self.toolbox = self.tools.toolbox

    @property
    def is_guided(self) -> bool:
        """Whether its model is the starter, whose steps are constrained."""
        settings = self.started.settings
        return is_starter(model_choice(settings)) and settings.guided

    def for_step(self, path: str, started: RunStarted, submit: Submit | None) -> "RunContext":
        """Return the context of an agent step or a subagent. `started` describes it as a turn."""
        journal = self.journal.at(path)
        lock, earlier = self.lock.at(journal), Earlier(conversation=Conversation(step=path))
        return replace(
            self, journal=journal, started=started, earlier=earlier, lock=lock, submit=submit
        )


async def context_for(
    services: Services,
    journal: Journal,
    earlier: Earlier,
    catalog: Catalog,
    sandbox: Sandbox | None,
    output_type: Any,
) -> RunContext:
    """Restore a run's workspace and skills. `output_type` is what the host gave as `schema=`."""
    started, settings = journal.started, journal.started.settings
    opened = await workspace_store(services.ledger).open(journal)
    opened.workspace.guards = await _guards(journal, catalog, services.settings)
    disclosure = Disclosure([*earlier.events, *journal.events])
    listed = catalog.skills if started.bot and started.bot.skills else {}
    catalog = catalog.usable([*disclosure.pinned, *listed])
    secrets = RunSecrets(journal, services.get_secret)
    trust = RunTrust(
        journal, catalog, disclosure.pinned, services.ask_trust, secrets, services.trust
    )
    await trust.read()
    skills = SessionSkills(catalog, disclosure, trust, journal, settings.limits)
    schema = started.job.schema if isinstance(started.job, Turn) else None
    session, sandboxes = services.held.open if services.held else OpenSession(), None
    if services.held:  # first, so that it is closed last
        lock = await session.keep("open lock", lambda: aclosing(OpenLock(services.ledger.database)))
        await lock.take(journal.session_id, opened.workspace)
    await _redact_as_before(session, journal)
    if sandbox:
        sandboxes = await session.keep(sandbox.name, lambda: aclosing(GuardedSandboxes(sandbox)))
        sandboxes.guards = opened.workspace.guards
    has_own_tmp = bool(sandboxes and sandboxes.has_namespaces)
    opened.workspace.see_as_commands_do(settings.mounted, has_own_tmp=has_own_tmp)
    return RunContext(
        services=services,
        session=session,
        journal=journal,
        started=started,
        earlier=earlier,
        sandboxes=sandboxes,
        processes=await processes_of(session, journal.session_id),
        session_events=lambda: chain(earlier.events, journal.events),
        open_workspace=opened,
        lock=WorkspaceLock(opened.workspace, skills, journal, opened.save),
        packages=Packages(skills, journal, settings, earlier.events),
        submit=None if schema is None else Submit(schema, output_type, settings.limits),
    )


async def processes_of(session: OpenSession, session_id: str) -> Processes:
    return await session.keep(f"processes of {session_id}", lambda: aclosing(Processes()))


async def _redact_as_before(session: OpenSession, journal: Journal) -> None:
    """Also redact the secrets of an open session's last run, which its commands may still print."""
    name = f"redactor of {journal.session_id}"
    last = await session.keep(name, lambda: nullcontext(list[Redactor]()))
    if last:
        journal.redactor.include(last.pop())
    last.append(journal.redactor)


async def reopen_journal(
    ledger: Ledger, lease: Lease, run_id: str, changes: Sequence[RunChanged] = ()
) -> Journal:
    """Read a run back, and tidy its workspace if its last owner died while at work.

    `changes` are about to be appended, and may name another key to redact.
    """
    events = await ledger.events(run_id)
    journal = Journal(lease, run_id, events, redactor_of(changed_by(started_of(events), changes)))
    if state_of(events).status == "running":
        with suppress(OSError, StorageFault):  # a run must be cancellable whatever its folder is
            await _put_back_after_crash(journal)
            await workspace_store(ledger).recover(journal)
    return journal


async def _guards(journal: Journal, catalog: Catalog, host: Settings) -> list[Guard]:
    """Find what is hidden and read-only in the user's folders that the run works in."""
    started, settings = journal.started, journal.started.settings
    if not (started.workspace or settings.mounts):
        return []
    from skillyard.tools.mcp.read_only import files_of_servers

    await _put_back_after_crash(journal)
    own = Path(started.workspace) if started.workspace else None
    found = (entry.path for entry in catalog.skills.values())
    skills = [*started.skill_roots, *found, *catalog.excluded]
    servers = await asyncio.to_thread(files_of_servers, started, host)
    guards = await asyncio.to_thread(guards_for, own, settings, skills, servers)
    for warning in exposed_in_vain(guards, own, settings):
        await journal.warn(warning)
    return guards


async def _put_back_after_crash(journal: Journal) -> None:
    own, mounts = journal.started.workspace, journal.started.settings.mounted
    roots = [*([Path(own)] if own else []), *(each.host for each in mounts if each.writable)]
    for note in await asyncio.to_thread(recover, roots):
        await journal.warn(f"A run was killed during a command. {note}")
