"""Puts together the parts that one run works with."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from skillyard.bots.memory import Memory
from skillyard.core.events import Event, RunStarted
from skillyard.core.fs.faults import StorageFault
from skillyard.core.jobs import Exec, OneCall, Turn
from skillyard.core.settings import Restrictions
from skillyard.core.states import state_of
from skillyard.models.connect import connect, model_choice
from skillyard.models.model import Model
from skillyard.runtime.preflight import redactor_of
from skillyard.runtime.services import Services
from skillyard.runtime.session import OpenSession
from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.pool import Sandboxes
from skillyard.skills.catalog import Catalog
from skillyard.storage.append import Lease
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.storage.schedules import ScheduleRows
from skillyard.tools.background import Background
from skillyard.tools.built_in import PROCESS, bind_tools, has_background
from skillyard.tools.commands import Commands
from skillyard.tools.packages import Packages
from skillyard.tools.processes import Processes
from skillyard.tools.session_skills import Disclosure, SessionSkills
from skillyard.tools.submit import Submit
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import Gate, RunToolbox
from skillyard.tools.trust import RunTrust
from skillyard.tools.workspace_lock import WorkspaceLock
from skillyard.workspace.store import OpenWorkspace, workspace_store


@dataclass
class RunContext:
    """A run, or one agent step of a workflow, with all that it works with."""

    services: Services
    session: OpenSession
    journal: Journal
    started: RunStarted
    earlier: Sequence[Event]
    """The events of the session's earlier runs."""
    sandboxes: Sandboxes | None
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
        if self.commands and self._offers_background:
            self.background = Background(
                self.commands,
                self.processes,
                self.journal,
                self.session_events,
                self.keeps_processes,
            )
        arguments = job.prompt if isinstance(job, Turn | Exec) else ""
        tools = bind_tools(self.lock, self.commands, self.background, settings.limits, arguments)
        if bot := self.started.bot:
            self.memory = Memory(ledger.database, ledger.scope.key, bot.name, settings.limits)
            tools += _bot_tools(ledger, bot.name, self.memory)
        tools += [tool for tool in self.services.tools if tool.spec.name in self.started.tools]
        tools += [self.submit] if self.submit else []

        authorize, can_wait = self.services.authorize, not isinstance(job, OneCall)
        if self.started.authorized and not authorize:  # resumed elsewhere, so a person decides
            authorize = lambda call: "ask"  # noqa: E731
        self.gate = Gate(self.journal, ledger.scope, authorize, settings.ask, can_wait)
        self.skills.allows = self.gate.allows
        newer = tuple(t.spec.name for t in tools if t.spec.name not in self.started.offered)
        without_new_tools = settings.restricted(Restrictions(disable_tools=newer))
        self.toolbox = RunToolbox(tools, self.gate, without_new_tools)

    @property
    def keeps_processes(self) -> bool:
        """Whether background commands go on between runs."""
        return bool(self.services.held) and not self.open_workspace.is_shared

    @property
    def _offers_background(self) -> bool:
        started = self.started
        stays_open = self.sandboxes is not None and self.sandboxes.stays_open
        allowed = has_background(started.settings, started.tools) and PROCESS in started.offered
        return stays_open and allowed

    def for_step(self, path: str, started: RunStarted, submit: Submit) -> "RunContext":
        """Return the context of an agent step, which `started` describes as if it were a turn."""
        journal = self.journal.at(path)
        lock = self.lock.at(journal)
        return replace(self, journal=journal, started=started, earlier=(), lock=lock, submit=submit)

    def model(self) -> AbstractAsyncContextManager[Model]:
        """Connect to the run's model, unless that is an object of the host's."""
        if self.started.own_model and self.services.model:
            return nullcontext(self.services.model)
        choice = model_choice(self.started.settings)
        return connect(choice, self.journal.announce, self.session.keep)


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
    disclosure = Disclosure([*earlier, *journal.events])
    listed = catalog.skills if started.bot and started.bot.skills else {}
    catalog = catalog.usable([*disclosure.pinned, *listed])
    trust = RunTrust(journal, catalog, disclosure.pinned, services.ask_trust)
    skills = SessionSkills(catalog, disclosure, trust, journal, settings.limits)
    schema = started.job.schema if isinstance(started.job, Turn) else None
    session, sandboxes = services.held.open if services.held else OpenSession(), None
    if sandbox:
        sandboxes = await session.keep(sandbox.name, lambda: aclosing(Sandboxes(sandbox)))
    has_own_tmp = bool(sandboxes and sandboxes.has_own_tmp)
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


async def reopen_journal(ledger: Ledger, lease: Lease, run_id: str) -> Journal:
    """Read a run back, and tidy its workspace if its last owner died while at work."""
    events = await ledger.events(run_id)
    journal = Journal(lease, run_id, events, redactor_of(events[0].data))
    if state_of(events).status == "running":
        with suppress(OSError, StorageFault):  # a run must be cancellable whatever its folder is
            await workspace_store(ledger).recover(journal)
    return journal


def _bot_tools(ledger: Ledger, bot: str, memory: Memory) -> list[Tool]:
    from skillyard.bots.tools import MemoryTools, ScheduleTools

    schedules = ScheduleTools(ScheduleRows(ledger.database, ledger.scope), bot)
    return MemoryTools.tools.bind(MemoryTools(memory)) + ScheduleTools.tools.bind(schedules)
