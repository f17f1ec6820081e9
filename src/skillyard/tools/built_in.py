"""The list of the built-in tools.

To add one, write a method with `@tools.add(...)`, and put its name in `NEWER`. A new class is named
in `unbound_tools`, and made in runtime/run_tools.py. Both import it only if it is offered.
"""

from collections.abc import Collection, Iterable
from typing import Any

from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.limits import Limits
from skillyard.core.settings import Grants, Settings
from skillyard.tools.background import Background
from skillyard.tools.commands import Commands
from skillyard.tools.disclosure import DisclosureTools
from skillyard.tools.files import FileTools
from skillyard.tools.function import FunctionTool
from skillyard.tools.mcp_names import MCP_CALL, PREFIX
from skillyard.tools.packages import Packages
from skillyard.tools.submit import SUBMIT
from skillyard.tools.tool import Tool
from skillyard.tools.workspace_lock import WorkspaceLock

# Defined in bots/tools.py, which is a layer above this one, and is imported only for a bot's run.
FOR_BOTS = (
    *("memory_search", "memory_save", "memory_forget"),
    *("schedule_create", "schedule_list", "schedule_cancel"),
)

PROCESS, DELEGATE, ASK_USER, WEB_FETCH = "process", "delegate", "ask_user", "web_fetch"
MCP_TOOLS = "mcp_tools"
NEWER = (PROCESS, DELEGATE, ASK_USER, WEB_FETCH, MCP_TOOLS, MCP_CALL)
"""The tools added since release 0.1. A host's or a plugin's tool of the same name wins."""


def newer_names(
    settings: Settings, own: Collection[str], trusted: Iterable[Grants] = ()
) -> set[str]:
    """Return the `NEWER` tools to offer: those that are on, and that `own` does not replace."""
    is_wanted = {
        PROCESS: "bash" not in settings.disable_tools,
        ASK_USER: settings.questions,
        WEB_FETCH: any(each.allow_hosts for each in (settings, *trusted)),
    }
    return {name for name in NEWER if is_wanted.get(name, True)} - {*own, *settings.disable_tools}


def unbound_tools(
    *,
    with_commands: bool,
    with_background: bool = False,
    has_servers: bool = False,
    newer: Collection[str] = (),
) -> list[FunctionTool[..., Any]]:
    """Return the definitions of the tools that need no agent, before there is a run."""
    sets = [DisclosureTools.tools, FileTools.tools]
    if with_commands:
        sets += [Background.tools if with_background else Commands.tools, Packages.tools]
    if ASK_USER in newer:
        from skillyard.tools.ask_user import AskUser

        sets.append(AskUser.tools)
    if WEB_FETCH in newer:
        from skillyard.tools.web import Web

        sets.append(Web.tools)
    tools = [tool for each in sets for tool in each.unbound]
    if has_servers:
        from skillyard.tools.mcp.tools import McpTools

        tools += [tool for tool in McpTools.tools.unbound if tool.signature.name in newer]
    return tools


def bind_tools(
    disclosure: DisclosureTools,
    lock: WorkspaceLock,
    commands: Commands | None,
    background: Background | None,
    limits: Limits,
) -> list[Tool]:
    """Return the tools of one run."""
    tools = DisclosureTools.tools.bind(disclosure) + FileTools.tools.bind(FileTools(lock, limits))
    if commands:
        tools += Background.tools.bind(background) if background else Commands.tools.bind(commands)
        tools += Packages.tools.bind(commands.packages)
    return tools


def tool_names(own: Iterable[str] = ()) -> list[str]:
    """Return the name of every tool that a run can have, given the host's `own`."""
    return list(dict.fromkeys([*reserved_names(), *NEWER, *own]))


def reserved_names() -> list[str]:
    """Return the names that no tool of a host or a plugin may have."""
    built_in = (tool.signature.name for tool in unbound_tools(with_commands=True))
    return [*built_in, SUBMIT, *FOR_BOTS]


def check_names(mentioned: Iterable[str], own: Iterable[str]) -> None:
    """Raise if one of the host's `own` tools takes a used name, or a `mentioned` one is unknown."""
    names = reserved_names()
    for name in own:
        if name in names:
            raise bad_input("tool_invalid", f"Two tools are called '{name}'.", "Rename yours.")
        names.append(name)
    names = tool_names(names)
    for name in mentioned:
        if name not in names and not name.startswith(PREFIX):
            fix = f"{did_you_mean(name, names)}The tools are: {', '.join(names)}."
            raise bad_input("tool_not_found", f"There is no tool '{name}'.", fix)
