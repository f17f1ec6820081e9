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
    journal: Journal
    started: RunStarted
    earlier: Sequence[Event]
    workspace: Workspace
    skills: SessionSkills
    gate: Gate
    commands: Commands | None
    toolbox: Toolbox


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
    started, workspace = journal.started, workspace_of(journal)
    job, settings, limits = started.job, started.settings, started.settings.limits
    disclosure = Disclosure([*around.earlier, *journal.events])
    skills = SessionSkills(around.catalog.bound(disclosure.pinned), disclosure, journal, limits)
    layout = Layout(workspace, skills, journal)

    arguments = job.prompt if isinstance(job, Turn | Exec) else ""
    owners: list[object] = [
        DisclosureTools(skills, limits, arguments, workspace.is_private),
        FileTools(layout, limits),
    ]
    commands = None
    if around.sandbox:
        packages = Packages(skills, journal, settings, around.earlier)
        commands = Commands(layout, packages, around.sandbox, journal, settings)
        owners += [Shell(commands, limits), packages]
    tools = [*built_in_tools(owners), *(t for t in host.tools if t.spec.name in started.tools)]
    if isinstance(job, Turn) and job.schema is not None:
        tools.append(Submit(job.schema, around.shape))

    authorize = host.authorize
    if started.authorized and not authorize:  # resumed elsewhere: a person stands in for the host
        authorize = lambda call: "ask"  # noqa: E731
    gate = Gate(journal, host.ledger.scope, authorize, settings.ask, not isinstance(job, OneCall))
    toolbox = Toolbox(tools, gate, settings)
    return Run(journal, started, around.earlier, workspace, skills, gate, commands, toolbox)
