"""The two tools by which a model uses every MCP server, so that its list of tools never changes."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, aclosing
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, extra_missing
from skillyard.core.mcp import Server
from skillyard.core.messages import ToolCall
from skillyard.tools.function import ToolSet
from skillyard.tools.guarded_sandboxes import GuardedSandboxes
from skillyard.tools.mcp.connections import Connections
from skillyard.tools.mcp_names import names_of
from skillyard.tools.servers import RunServers
from skillyard.tools.tool import CallContext, Output, Target, Tool, Traits
from skillyard.tools.workspace_lock import WorkspaceLock

if TYPE_CHECKING:
    from skillyard.tools.mcp.client import ServerClient


class McpTools(msgspec.Struct, frozen=True):
    tools = ToolSet()

    servers: RunServers
    keep: Callable[[Callable[[], AbstractAsyncContextManager[Connections]]], Awaitable[Connections]]
    """Keeps the connections in the open session."""
    lock: WorkspaceLock
    sandboxes: GuardedSandboxes | None

    @tools.add(Traits(repeatable=True))
    async def mcp_tools(self, context: CallContext, server: str = "", query: str = "") -> Output:
        """List the tools of MCP servers, with their arguments. query is a name or keywords."""
        names = [server] if server else list(await self.servers.all())
        room = context.settings.limits.shown_bytes // max(1, len(names)) - 2

        async def listed(name: str) -> Output:
            try:
                return await (await self._client(name, context)).listing(query, room)
            except SkillyardError as error:
                if server:
                    raise
                return Output(str(error), is_error=True)

        outputs = await asyncio.gather(*map(listed, names))
        return Output(
            "\n\n".join(each.text for each in outputs) or "There are none. A skill's come with it.",
            is_error=all(each.is_error for each in outputs),
            facts=tuple(fact for each in outputs for fact in each.facts),
        )

    @tools.add(Traits(begins_itself=True))
    async def mcp_call(
        self, context: CallContext, server: str, tool: str, arguments: dict[str, Any] | None = None
    ) -> Output:
        """Call a tool of an MCP server. Look it up with mcp_tools first."""
        return await (await self._client(server, context)).call(tool, arguments or {})

    def bind(self) -> list[Tool]:
        listing, calling = self.tools.bind(self)
        calling.traits = replace(calling.traits, target=self._target)
        return [listing, calling]

    async def _target(self, call: ToolCall) -> Target:
        named = msgspec.json.decode(call.arguments)
        server, tool = str(named.get("server")), str(named.get("tool"))
        arguments = msgspec.json.encode(named.get("arguments") or {}).decode()
        found, names = (await self.servers.all()).get(server), names_of(server, tool)
        is_repeatable = isinstance(found, Server) and bool({tool, "*"} & set(found.repeatable))
        return Target(ToolCall(call.id, names[0], arguments), names, is_repeatable)

    async def _client(self, name: str, context: CallContext) -> "ServerClient":
        server = await self.servers.require(name)
        if not find_spec("mcp"):
            error = extra_missing("Using an MCP server", "mcp")
            await context.journal.warn(str(error))
            raise error
        await asyncio.to_thread(import_module, "skillyard.tools.mcp.client")  # it takes a second
        from skillyard.tools.mcp.client import ServerClient

        connections = await self.keep(lambda: aclosing(Connections()))
        return ServerClient(server, connections, self.lock, self.sandboxes, context)
