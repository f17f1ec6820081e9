"""Puts together the parts that one run works with."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.events import Event, RunStarted
from skillyard.core.jobs import Exec, OneCall, Turn
from skillyard.core.paths import data_dir
from skillyard.core.settings import Settings
from skillyard.runtime.options import Host
from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.catalog import Catalog
from skillyard.storage.journal import Journal
from skillyard.tools.authorization import Gate
from skillyard.tools.built_in import BUILT_IN, built_in_tools
from skillyard.tools.commands import Commands
from skillyard.tools.disclosure import DisclosureTools
from skillyard.tools.files import FileTools
from skillyard.tools.layout import Layout
from skillyard.tools.packages import Packages
from skillyard.tools.session_skills import Disclosure, SessionSkills
from skillyard.tools.shell import Shell
from skillyard.tools.submit import SUBMIT, Submit
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import Toolbox


class Surroundings(msgspec.Struct, frozen=True):
    """What a process finds around a run: none of it is in the run's own events."""

    earlier: Sequence[Event]
    """Of the session's earlier runs."""
    catalog: Catalog
    sandbox: Sandbox | None
    shape: Any = None
    """The host's type for the output."""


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
    toolbox: Toolbox

    @property
    def workspace(self) -> Workspace:
        return self.layout.workspace

    @property
    def skills(self) -> SessionSkills:
        return self.layout.skills


def check_tools(settings: Settings, own: Sequence[Tool]) -> None:
    names = [*BUILT_IN, SUBMIT]
    for name in (each.spec.name for each in own):
        if name in names:
            raise bad_input("tool_invalid", f"Two tools are called '{name}'.", "Rename yours.")
        names.append(name)
    for name in (*settings.disable_tools, *settings.ask):
        if name not in names:
            fix = f"{did_you_mean(name, names)}The tools are: {', '.join(names)}."
            raise bad_input("tool_not_found", f"There is no tool '{name}'.", fix)


def runs_commands(settings: Settings) -> bool:
    return not settings.read_only and "bash" not in settings.disable_tools


def session_folder(session_id: str) -> Path:
    return data_dir() / "sessions" / session_id


def workspace_of(journal: Journal) -> Workspace:
    own = Path(journal.started.workspace) if journal.started.workspace else None
    return Workspace(session_folder(journal.session_id), own, journal.blobs)


def wire(host: Host, journal: Journal, around: Surroundings) -> Run:
    """A run keeps the settings and the tools that it started with."""
    started, settings = journal.started, journal.started.settings
    disclosure = Disclosure([*around.earlier, *journal.events])
    catalog = around.catalog.bound(disclosure.pinned)
    skills = SessionSkills(catalog, disclosure, journal, settings.limits)
    layout = Layout(workspace_of(journal), skills, journal)
    packages = Packages(skills, journal, settings, around.earlier)
    schema = started.job.schema if isinstance(started.job, Turn) else None
    submit = None if schema is None else Submit(schema, around.shape)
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
        commands = Commands(layout, packages, around.sandbox, journal, settings)
        owners += [Shell(commands, limits), packages]
    own = [each for each in host.tools if each.spec.name in started.tools]
    tools = [*built_in_tools(owners), *own, *([submit] if submit else [])]

    authorize = host.authorize
    if started.authorized and not authorize:  # resumed elsewhere: a person stands in for the host
        authorize = lambda call: "ask"  # noqa: E731
    gate = Gate(journal, host.ledger.scope, authorize, settings.ask, not isinstance(job, OneCall))
    toolbox = Toolbox(tools, gate, settings)
    return Run(journal, started, around, layout, packages, gate, commands, submit, toolbox)
