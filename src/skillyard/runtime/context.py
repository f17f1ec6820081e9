"""Puts together the parts that one run works with."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    aclosing,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from skillyard.bots.memory import Memory
from skillyard.core.events import Event, RunChanged, RunStarted
from skillyard.core.fs.faults import StorageFault
from skillyard.core.jobs import Exec, OneCall, Turn
from skillyard.core.results import OnProgress
from skillyard.core.settings import Restrictions, Settings
from skillyard.core.states import changed_by, started_of, state_of
from skillyard.models.connect import connect, is_starter, model_choice
from skillyard.models.model import Model
from skillyard.runtime.metering import metered
from skillyard.runtime.optional_tools import bot_tools, newer_tools
from skillyard.runtime.outage import Waits, WatchedModel
from skillyard.runtime.preflight import redactor_of
from skillyard.runtime.services import Services
from skillyard.runtime.session import OpenSession
from skillyard.sandbox.policy import Sandbox
from skillyard.skills.catalog import Catalog
from skillyard.storage.append import Lease
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.tools.background import Background
from skillyard.tools.built_in import DELEGATE, PROCESS, bind_tools, newer_names
from skillyard.tools.commands import Commands
from skillyard.tools.delegate import Delegation
from skillyard.tools.disclosure import DisclosureTools
from skillyard.tools.guarded_sandboxes import GuardedSandboxes
from skillyard.tools.packages import Packages
from skillyard.tools.preview import with_preview
from skillyard.tools.processes import Processes
from skillyard.tools.session_skills import Disclosure, SessionSkills
from skillyard.tools.submit import Submit
from skillyard.tools.toolbox import Gate, RunToolbox
from skillyard.tools.trust import RunTrust
from skillyard.tools.workspace_lock import WorkspaceLock
from skillyard.workspace.guard import Guard, exposed_in_vain, guards_for, recover
from skillyard.workspace.store import OpenWorkspace, workspace_store


@dataclass
class RunContext:
    """A run, an agent step of a workflow, or a subagent, with all that it works with."""

    services: Services
    session: OpenSession
    journal: Journal
    started: RunStarted
    earlier: Sequence[Event]
    """The events of the session's earlier runs."""
    sandboxes: GuardedSandboxes | None
    processes: Processes
    session_events: Callable[[], Iterable[Event]]
    """Gives `earlier` and the whole run's events, also in an agent step."""
    open_workspace: OpenWorkspace
    lock: WorkspaceLock
    packages: Packages
    submit: Submit | None

    def __post_init__(self) -> None:
        """Make its tools. A run keeps the settings and the tools that it started with."""
        job, settings, ledger = self.started.job, self.started.settings, self.services.ledger
        self.workspace, self.skills = self.lock.workspace, self.lock.skills
        self.newer = newer_names(settings, self.started.tools, self.started.trusted)
        self.newer &= set(self.started.offered)
        self.commands: Commands | None = None
        self.background: Background | None = None
        self.memory: Memory | None = None
        if self.sandboxes:
            for_model = isinstance(job, Turn | OneCall)
            self.commands = Commands(
                self.lock,
                self.packages,
                self.sandboxes,
                self.journal,
                settings,
                for_model=for_model,
                in_background=self.processes,
            )
        if self.commands and self.sandboxes and self.sandboxes.stays_open and PROCESS in self.newer:
            self.background = Background(
                self.commands,
                self.processes,
                self.journal,
                self.session_events,
                self.keeps_processes,
            )
        self.arguments = job.prompt if isinstance(job, Turn | Exec) else ""
        self.disclosure = DisclosureTools(
            self.skills, self.workspace, settings.limits, self.arguments
        )
        can_delegate = DELEGATE in self.newer and isinstance(job, Turn) and not self.is_guided
        self.delegation = Delegation() if can_delegate else None
        tools = bind_tools(
            self.disclosure, self.lock, self.commands, self.background, settings.limits
        )
        tools += Delegation.tools.bind(self.delegation) if self.delegation else []
        tools += newer_tools(
            self.newer,
            self.journal,
            self.lock,
            self.session,
            self.sandboxes,
            self.services.settings,
        )
        if bot := self.started.bot:
            self.memory = Memory(ledger.database, ledger.scope.key, bot.name, settings.limits)
            tools += bot_tools(ledger, bot.name, self.memory)
        tools += [tool for tool in self.services.tools if tool.spec.name in self.started.tools]
        tools += [self.submit] if self.submit else []

        authorize, can_wait = self.services.authorize, not isinstance(job, OneCall)
        if self.started.authorized and not authorize:  # resumed elsewhere, so a person decides
            authorize = lambda call: "ask"  # noqa: E731
        preview = partial(with_preview, self.lock, settings.limits)
        self.gate = Gate(self.journal, ledger.scope, authorize, settings.ask, can_wait, preview)
        self.skills.allows = self.gate.allows
        added = tuple(t.spec.name for t in tools if t.spec.name not in self.started.offered)
        without_new_tools = settings.restricted(Restrictions(disable_tools=added))
        self.toolbox = RunToolbox(tools, self.gate, without_new_tools)
        self.disclosure.offered = self.toolbox.offered

    @property
    def keeps_processes(self) -> bool:
        """Whether background commands go on between runs."""
        return bool(self.services.held) and not self.open_workspace.is_shared

    @property
    def is_guided(self) -> bool:
        """Whether its model is the starter, whose steps are constrained."""
        settings = self.started.settings
        return is_starter(model_choice(settings)) and settings.guided

    def for_step(self, path: str, started: RunStarted, submit: Submit | None) -> "RunContext":
        """Return the context of an agent step or a subagent. `started` describes it as a turn."""
        journal = self.journal.at(path)
        lock = self.lock.at(journal)
        return replace(self, journal=journal, started=started, earlier=(), lock=lock, submit=submit)

    @asynccontextmanager
    async def model(self) -> AsyncIterator[Model]:
        settings, breakers = self.started.settings, self.services.breakers
        breaker = breakers.of(settings) if breakers and settings.limits.outage_seconds else None
        waits = Waits(self.journal)
        connection = self._connected(waits.on_progress)
        async with metered(connection, self.journal, self.services.settings) as model:
            yield WatchedModel(model, waits, breaker)

    def _connected(self, on_progress: OnProgress) -> AbstractAsyncContextManager[Model]:
        """Connect to the run's model, unless that is an object of the host's."""
        if self.started.own_model and self.services.model:
            return nullcontext(self.services.model)
        choice = model_choice(self.started.settings, self.services.settings)
        return connect(choice, on_progress, self.session.keep, self.journal.warn)


async def context_for(
    services: Services,
    journal: Journal,
    earlier: Sequence[Event],
    catalog: Catalog,
    sandbox: Sandbox | None,
    output_type: Any,
) -> RunContext:
    """Restore a run's workspace and skills. `output_type` is what the host gave as `schema=`."""
    started, settings = journal.started, journal.started.settings
    opened = await workspace_store(services.ledger).open(journal)
    opened.workspace.guards = await _guards(journal, catalog, services.settings)
    disclosure = Disclosure([*earlier, *journal.events])
    listed = catalog.skills if started.bot and started.bot.skills else {}
    catalog = catalog.usable([*disclosure.pinned, *listed])
    trust = RunTrust(journal, catalog, disclosure.pinned, services.ask_trust)
    skills = SessionSkills(catalog, disclosure, trust, journal, settings.limits)
    schema = started.job.schema if isinstance(started.job, Turn) else None
    session, sandboxes = services.held.open if services.held else OpenSession(), None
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
        session_events=lambda: chain(earlier, journal.events),
        open_workspace=opened,
        lock=WorkspaceLock(opened.workspace, skills, journal, opened.save),
        packages=Packages(skills, journal, settings, earlier),
        submit=None if schema is None else Submit(schema, output_type, settings.limits),
    )


async def processes_of(session: OpenSession, session_id: str) -> Processes:
    return await session.keep(f"processes of {session_id}", lambda: aclosing(Processes()))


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
    skills = [*started.skill_roots, *(entry.path for entry in catalog.skills.values())]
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
