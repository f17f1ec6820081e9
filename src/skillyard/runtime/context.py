"""Puts together the parts that one run works with."""

from collections.abc import Sequence
from typing import Any

import msgspec

from skillyard.bots.memory import Memory
from skillyard.core.events import Event, RunStarted
from skillyard.core.jobs import Exec, OneCall, Turn
from skillyard.core.settings import Restrictions, Settings
from skillyard.runtime.services import Services
from skillyard.sandbox.policy import Sandbox
from skillyard.skills.catalog import Catalog
from skillyard.storage.journal import Journal
from skillyard.storage.schedules import ScheduleRows
from skillyard.tools.built_in import built_in_tools
from skillyard.tools.commands import Commands, Shell
from skillyard.tools.disclosure import DisclosureTools
from skillyard.tools.files import FileTools
from skillyard.tools.gate import Gate
from skillyard.tools.packages import Packages
from skillyard.tools.session_skills import Disclosure, SessionSkills
from skillyard.tools.submit import Submit
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import RunToolbox
from skillyard.tools.workspace_lock import WorkspaceLock
from skillyard.workspace.store import WorkspaceSync
from skillyard.workspace.workspace import Workspace


class Surroundings(msgspec.Struct, frozen=True):
    """What a process finds around a run: none of it is in the run's own events."""

    earlier: Sequence[Event]
    """Of the session's earlier runs."""
    catalog: Catalog
    sandbox: Sandbox | None
    output_type: Any = None
    """What the host gave as `schema=`: a type, or a JSON Schema."""


class RunContext(msgspec.Struct, frozen=True):
    """A run, or one agent step of a workflow, with all that it works with."""

    journal: Journal
    started: RunStarted
    around: Surroundings
    layout: WorkspaceLock
    packages: Packages
    gate: Gate
    commands: Commands | None
    submit: Submit | None
    toolbox: RunToolbox
    memory: Memory | None

    @property
    def workspace(self) -> Workspace:
        return self.layout.workspace

    @property
    def skills(self) -> SessionSkills:
        return self.layout.skills


def runs_commands(settings: Settings) -> bool:
    return not settings.read_only and "bash" not in settings.disable_tools


def memory_of(services: Services, started: RunStarted) -> Memory | None:
    ledger, bot = services.ledger, started.bot
    return (
        Memory(ledger.database, ledger.scope.key, bot.name, started.settings.limits)
        if bot
        else None
    )


def wire(services: Services, sync: WorkspaceSync, around: Surroundings) -> RunContext:
    """A run keeps the settings and the tools that it started with."""
    journal = sync.journal
    started, settings = journal.started, journal.started.settings
    disclosure = Disclosure([*around.earlier, *journal.events])
    listed = around.catalog.skills if started.bot and started.bot.skills else {}
    catalog = around.catalog.usable([*disclosure.pinned, *listed])
    skills = SessionSkills(catalog, disclosure, journal, settings.limits)
    layout = WorkspaceLock(sync.workspace, skills, journal, sync.save)
    packages = Packages(skills, journal, settings, around.earlier)
    schema = started.job.schema if isinstance(started.job, Turn) else None
    submit = None if schema is None else Submit(schema, around.output_type, settings.limits)
    return _equip(services, journal, started, around, layout, packages, submit)


def wire_step(
    services: Services, run: RunContext, path: str, started: RunStarted, submit: Submit
) -> RunContext:
    """`started` describes the step as if it were a turn."""
    journal, around = run.journal.at(path), msgspec.structs.replace(run.around, earlier=())
    return _equip(services, journal, started, around, run.layout.at(journal), run.packages, submit)


def _equip(
    services: Services,
    journal: Journal,
    started: RunStarted,
    around: Surroundings,
    layout: WorkspaceLock,
    packages: Packages,
    submit: Submit | None,
) -> RunContext:
    job, settings, limits = started.job, started.settings, started.settings.limits
    arguments = job.prompt if isinstance(job, Turn | Exec) else ""
    owners: list[object] = [
        DisclosureTools(layout.skills, limits, arguments, layout.workspace.is_private),
        FileTools(layout, limits),
    ]
    commands = None
    if around.sandbox:
        for_model = isinstance(job, Turn | OneCall)
        commands = Commands(
            layout, packages, around.sandbox, journal, settings, for_model=for_model
        )
        owners += [Shell(commands, limits), packages]
    own = [each for each in services.tools if each.spec.name in started.tools]
    memory = memory_of(services, started)
    for_bot = (
        _bot_tools(services, journal, started.bot.name, memory) if started.bot and memory else []
    )
    tools = [*built_in_tools(owners), *for_bot, *own, *([submit] if submit else [])]

    authorize = services.authorize
    if started.authorized and not authorize:  # resumed elsewhere: a person stands in for the host
        authorize = lambda call: "ask"  # noqa: E731
    gate = Gate(
        journal, services.ledger.scope, authorize, settings.ask, not isinstance(job, OneCall)
    )
    layout.skills.allows = gate.allows
    newer = tuple(each.spec.name for each in tools if each.spec.name not in started.offered)
    toolbox = RunToolbox(tools, gate, settings.restricted(Restrictions(disable_tools=newer)))
    return RunContext(
        journal, started, around, layout, packages, gate, commands, submit, toolbox, memory
    )


def _bot_tools(services: Services, journal: Journal, bot: str, memory: Memory) -> list[Tool]:
    from skillyard.bots.tools import memory_tools, schedule_tools

    rows = ScheduleRows(services.ledger.database, services.ledger.scope)
    return [*memory_tools(memory), *schedule_tools(rows, bot, journal)]
