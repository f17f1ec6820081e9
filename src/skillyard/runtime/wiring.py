"""Puts together the parts that one run works with."""

from collections.abc import Sequence
from typing import Any

import msgspec

from skillyard.assistant.memory import Memory
from skillyard.core.events import Event, RunStarted
from skillyard.core.jobs import Exec, OneCall, Turn
from skillyard.core.settings import Restrictions, Settings
from skillyard.runtime.host import Host
from skillyard.runtime.workspace_sync import WorkspaceSync
from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.catalog import Catalog
from skillyard.storage.journal import Journal
from skillyard.storage.schedules import ScheduleRows
from skillyard.tools.authorization import Gate
from skillyard.tools.built_in import built_in_tools
from skillyard.tools.commands import Commands
from skillyard.tools.disclosure import DisclosureTools
from skillyard.tools.files import FileTools
from skillyard.tools.layout import Layout
from skillyard.tools.packages import Packages
from skillyard.tools.session_skills import Disclosure, SessionSkills
from skillyard.tools.shell import Shell
from skillyard.tools.submit import Submit
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import RunToolbox


class Surroundings(msgspec.Struct, frozen=True):
    """What a process finds around a run: none of it is in the run's own events."""

    earlier: Sequence[Event]
    """Of the session's earlier runs."""
    catalog: Catalog
    sandbox: Sandbox | None
    output_type: Any = None
    """What the host gave as `schema=`: a type, or a JSON Schema."""


class Run(msgspec.Struct, frozen=True):
    """A run, or one agent step of a workflow, with all that it works with."""

    journal: Journal
    started: RunStarted
    around: Surroundings
    layout: Layout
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


def memory_of(host: Host, started: RunStarted) -> Memory | None:
    ledger, bot = host.ledger, started.bot
    return (
        Memory(ledger.database, ledger.scope.key, bot.name, started.settings.limits)
        if bot
        else None
    )


def wire(host: Host, sync: WorkspaceSync, around: Surroundings) -> Run:
    """A run keeps the settings and the tools that it started with."""
    journal = sync.journal
    started, settings = journal.started, journal.started.settings
    disclosure = Disclosure([*around.earlier, *journal.events])
    listed = around.catalog.skills if started.bot and started.bot.skills else {}
    catalog = around.catalog.bound([*disclosure.pinned, *listed])
    skills = SessionSkills(catalog, disclosure, journal, settings.limits)
    layout = Layout(sync.workspace, skills, journal, sync.save)
    packages = Packages(skills, journal, settings, around.earlier)
    schema = started.job.schema if isinstance(started.job, Turn) else None
    submit = None if schema is None else Submit(schema, around.output_type, settings.limits)
    return _equip(host, journal, started, around, layout, packages, submit)


def wire_step(host: Host, run: Run, path: str, started: RunStarted, submit: Submit) -> Run:
    """`started` describes the step as if it were a turn."""
    journal, around = run.journal.at(path), msgspec.structs.replace(run.around, earlier=())
    return _equip(host, journal, started, around, run.layout.at(journal), run.packages, submit)


def _equip(
    host: Host,
    journal: Journal,
    started: RunStarted,
    around: Surroundings,
    layout: Layout,
    packages: Packages,
    submit: Submit | None,
) -> Run:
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
    own = [each for each in host.tools if each.spec.name in started.tools]
    memory = memory_of(host, started)
    for_bot = _bot_tools(host, journal, started.bot.name, memory) if started.bot and memory else []
    tools = [*built_in_tools(owners), *for_bot, *own, *([submit] if submit else [])]

    authorize = host.authorize
    if started.authorized and not authorize:  # resumed elsewhere: a person stands in for the host
        authorize = lambda call: "ask"  # noqa: E731
    gate = Gate(journal, host.ledger.scope, authorize, settings.ask, not isinstance(job, OneCall))
    layout.skills.allows = gate.allows
    newer = tuple(each.spec.name for each in tools if each.spec.name not in started.offered)
    toolbox = RunToolbox(tools, gate, settings.restricted(Restrictions(disable_tools=newer)))
    return Run(journal, started, around, layout, packages, gate, commands, submit, toolbox, memory)


def _bot_tools(host: Host, journal: Journal, bot: str, memory: Memory) -> list[Tool]:
    from skillyard.assistant.memory_tools import memory_tools
    from skillyard.assistant.schedule_tools import schedule_tools

    rows = ScheduleRows(host.ledger.database, host.ledger.scope)
    return [*memory_tools(memory), *schedule_tools(rows, bot, journal)]
