"""Makes a run's tools, and their gate. A tool that few runs have is imported only by those."""

from collections.abc import Collection
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING

from skillyard.core.jobs import Exec, OneCall, Turn
from skillyard.core.settings import Restrictions
from skillyard.runtime.resources import RunResources
from skillyard.storage.ledger import Ledger
from skillyard.storage.schedules import ScheduleRows
from skillyard.tools.background import Background
from skillyard.tools.built_in import ASK_USER, DELEGATE, PROCESS, WEB_FETCH, bind_tools, newer_names
from skillyard.tools.commands import Commands
from skillyard.tools.delegate import Delegation
from skillyard.tools.disclosure import DisclosureTools
from skillyard.tools.preview import with_preview
from skillyard.tools.servers import RunServers, may_have_servers
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import Gate, RunToolbox

if TYPE_CHECKING:
    from skillyard.bots.memory import Memory


class RunTools:
    """The toolbox, and the objects behind it. A run keeps the tools that it started with."""

    def __init__(self, run: RunResources, memory: "Memory | None", is_guided: bool) -> None:
        started, lock = run.started, run.lock
        job, settings, limits = started.job, started.settings, started.settings.limits
        self.newer = newer_names(settings, started.tools, started.trusted) & set(started.offered)
        self.newer -= {ASK_USER} if started.ephemeral else set()
        self.commands = _commands(run)
        self.background = _background(run, self.commands) if PROCESS in self.newer else None
        self.arguments = job.prompt if isinstance(job, Turn | Exec) else ""
        self.disclosure = DisclosureTools(lock.skills, lock.workspace, limits, self.arguments)
        can_delegate = DELEGATE in self.newer and isinstance(job, Turn) and not is_guided
        self.delegation = Delegation() if can_delegate else None

        tools = bind_tools(self.disclosure, lock, self.commands, self.background, limits)
        tools += Delegation.tools.bind(self.delegation) if self.delegation else []
        tools += _outward_tools(run, self.newer)
        if started.bot and memory:
            tools += _bot_tools(run.services.ledger, started.bot.name, memory)
        tools += [tool for tool in run.services.tools if tool.spec.name in started.tools]
        tools += [run.submit] if run.submit else []

        self.gate = _gate(run)
        lock.skills.allows = self.gate.allows
        added = tuple(tool.spec.name for tool in tools if tool.spec.name not in started.offered)
        without_new_tools = settings.restricted(Restrictions(disable_tools=added))
        self.toolbox = RunToolbox(tools, self.gate, without_new_tools, lock.workspace.files.root)
        self.disclosure.offered = self.toolbox.offered


def _commands(run: RunResources) -> Commands | None:
    if not run.sandboxes:
        return None
    return Commands(
        run.lock,
        run.packages,
        run.sandboxes,
        run.journal,
        run.started.settings,
        for_model=isinstance(run.started.job, Turn | OneCall),
        in_background=run.processes,
    )


def _background(run: RunResources, commands: Commands | None) -> Background | None:
    if not (commands and run.sandboxes and run.sandboxes.stays_open):
        return None
    return Background(commands, run.processes, run.journal, run.session_events, run.keeps_processes)


def _outward_tools(run: RunResources, names: Collection[str]) -> list[Tool]:
    """Make those of `names` that reach the user, the web or an MCP server."""
    journal, skills, tools = run.journal, run.lock.skills, list[Tool]()
    if ASK_USER in names:
        from skillyard.tools.ask_user import AskUser

        tools += AskUser.tools.bind(AskUser())
    if WEB_FETCH in names:
        from skillyard.tools.web import Web

        pages = partial(run.session.keep, "fetched pages", lambda: nullcontext({}))
        tools += Web.tools.bind(Web(skills, pages))
    if may_have_servers(journal.started.settings, skills.catalog, journal.started.trusted):
        from skillyard.tools.mcp.tools import McpTools

        servers = RunServers(journal, run.services.settings, skills)
        keep = partial(run.session.keep, f"servers of {journal.session_id}")
        mcp = McpTools(servers, keep, run.lock, run.sandboxes)
        tools += [tool for tool in mcp.bind() if tool.spec.name in names]
    return tools


def _bot_tools(ledger: Ledger, bot: str, memory: "Memory") -> list[Tool]:
    from skillyard.bots.tools import MemoryTools, ScheduleTools

    schedules = ScheduleTools(ScheduleRows(ledger.database, ledger.scope), bot)
    return MemoryTools.tools.bind(MemoryTools(memory)) + ScheduleTools.tools.bind(schedules)


def _gate(run: RunResources) -> Gate:
    started, authorize = run.started, run.services.authorize
    if started.authorized and not authorize:  # resumed elsewhere, so a person decides
        authorize = lambda call: "ask"  # noqa: E731
    settings = started.settings
    can_wait = not (isinstance(started.job, OneCall) or started.ephemeral)
    preview = partial(with_preview, run.lock, settings.limits)
    return Gate(run.journal, run.services.ledger.scope, authorize, settings.ask, can_wait, preview)
