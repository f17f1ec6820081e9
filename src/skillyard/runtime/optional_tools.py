"""Makes the tools that only some runs have. Each is imported only by a run that has it."""

from collections.abc import Collection
from contextlib import nullcontext
from functools import partial

from skillyard.bots.memory import Memory
from skillyard.core.settings import Settings
from skillyard.runtime.session import OpenSession
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.storage.schedules import ScheduleRows
from skillyard.tools.built_in import ASK_USER, WEB_FETCH
from skillyard.tools.guarded_sandboxes import GuardedSandboxes
from skillyard.tools.servers import RunServers, may_have_servers
from skillyard.tools.tool import Tool
from skillyard.tools.workspace_lock import WorkspaceLock


def newer_tools(
    names: Collection[str],
    journal: Journal,
    lock: WorkspaceLock,
    session: OpenSession,
    sandboxes: GuardedSandboxes | None,
    host_settings: Settings,
) -> list[Tool]:
    """Make those of `names` that reach the user, the web or an MCP server."""
    started, tools = journal.started, list[Tool]()
    if ASK_USER in names:
        from skillyard.tools.ask_user import AskUser

        tools += AskUser.tools.bind(AskUser())
    if WEB_FETCH in names:
        from skillyard.tools.web import Web

        pages = partial(session.keep, "fetched pages", lambda: nullcontext({}))
        tools += Web.tools.bind(Web(lock.skills, pages))
    if may_have_servers(started.settings, lock.skills.catalog, started.trusted):
        from skillyard.tools.mcp.tools import McpTools

        servers = RunServers(journal, host_settings, lock.skills)
        keep = partial(session.keep, f"servers of {journal.session_id}")
        mcp = McpTools(servers, keep, lock, sandboxes)
        tools += [tool for tool in mcp.bind() if tool.spec.name in names]
    return tools


def bot_tools(ledger: Ledger, bot: str, memory: Memory) -> list[Tool]:
    from skillyard.bots.tools import MemoryTools, ScheduleTools

    schedules = ScheduleTools(ScheduleRows(ledger.database, ledger.scope), bot)
    return MemoryTools.tools.bind(MemoryTools(memory)) + ScheduleTools.tools.bind(schedules)
