"""Puts together the parts that one run works with."""

from pathlib import Path

import msgspec

from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.events import RunStarted
from skillyard.core.paths import data_dir
from skillyard.core.settings import Settings
from skillyard.runtime.options import Host
from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.catalog import Catalog
from skillyard.storage.journal import Journal
from skillyard.tools.disclosure import DisclosureTools
from skillyard.tools.files import FileTools
from skillyard.tools.layout import Layout
from skillyard.tools.session_skills import Disclosure, SessionSkills
from skillyard.tools.shell import Shell
from skillyard.tools.tool import Tool, tool
from skillyard.tools.toolbox import Toolbox

_DISCLOSING = (
    "skill_catalog",
    "skill_read_manifest",
    "skill_read_instructions",
    "skill_read_resource",
)
_READING = ("list_files", "read_file")
_WRITING = ("write_file", "edit_file")
BUILT_IN = (*_DISCLOSING, *_READING, *_WRITING, "bash")


class Run(msgspec.Struct, frozen=True):
    journal: Journal
    started: RunStarted
    workspace: Workspace
    skills: SessionSkills
    toolbox: Toolbox


def check_tools(settings: Settings, own: list[Tool]) -> None:
    names = list(BUILT_IN)
    for name in (each.spec.name for each in own):
        if name in names:
            raise bad_input("tool_invalid", f"Two tools are called '{name}'.", "Rename yours.")
        names.append(name)
    for name in settings.disable_tools:
        if name not in names:
            fix = f"{did_you_mean(name, names)}The tools are: {', '.join(names)}."
            raise bad_input("tool_not_found", f"There is no tool '{name}'.", fix)


def runs_commands(settings: Settings) -> bool:
    return not settings.read_only and "bash" not in settings.disable_tools


def wire(host: Host, journal: Journal, catalog: Catalog, sandbox: Sandbox | None) -> Run:
    """A run keeps the settings that it started with."""
    started: RunStarted = journal.events[0].data
    settings, limits = started.settings, started.settings.limits
    own = Path(started.workspace) if started.workspace else None
    workspace = Workspace(data_dir() / "sessions" / journal.session_id, own, journal.blobs)
    disclosure = Disclosure(journal.events)
    skills = SessionSkills(catalog.bound(disclosure.pinned), disclosure, journal, limits)
    layout = Layout(workspace, skills)

    disclosing = DisclosureTools(skills, limits, started.job.prompt, workspace.is_private)
    files = FileTools(layout, limits)
    tools: list[Tool] = [
        *(tool(getattr(disclosing, name), read_only=True) for name in _DISCLOSING),
        *(tool(getattr(files, name), read_only=True) for name in _READING),
        *(tool(getattr(files, name)) for name in _WRITING),
        *([tool(Shell(layout, sandbox, journal, settings).bash)] if sandbox else []),
        *host.tools,
    ]
    toolbox = Toolbox(tools, journal, settings)
    return Run(journal, started, workspace, skills, toolbox)
