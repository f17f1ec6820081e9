"""Lists or calls the tools of one MCP server for a run, and connects first if it must."""

import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

import msgspec
from mcp.shared.dispatcher import ProgressFnT
from mcp_types import Tool
from msgspec.structs import replace

from skillyard.core.errors import NotStarted, SkillyardError, did_you_mean
from skillyard.core.events import ToolProgress, Warned
from skillyard.core.fs.faults import StorageFault
from skillyard.core.mcp import Server
from skillyard.core.messages import ToolCall
from skillyard.core.text import shorten
from skillyard.sandbox.hints import SIGNS_OF_NETWORK
from skillyard.sandbox.proxy.hosts import HostGuard
from skillyard.storage.journal import begin_effect
from skillyard.tools.guarded_sandboxes import GuardedSandboxes
from skillyard.tools.mcp.connection import Connection, Rejected
from skillyard.tools.mcp.connections import Connections
from skillyard.tools.mcp.launch import Launcher
from skillyard.tools.mcp.link import Link
from skillyard.tools.mcp.listing import listing
from skillyard.tools.mcp.local import local
from skillyard.tools.mcp.remote import remote
from skillyard.tools.mcp.results import Results
from skillyard.tools.mcp_names import MCP_CALL, names_of
from skillyard.tools.mending import Mender, name_meant
from skillyard.tools.tool import CallContext, Output
from skillyard.tools.workspace_lock import WorkspaceLock

T = TypeVar("T")
_PROGRESS_S = 0.1
_UNKNOWN = "The call may have taken effect wholly, partly or not at all: check before repeating it."


class ServerClient(msgspec.Struct, frozen=True):
    server: Server
    connections: Connections
    lock: WorkspaceLock
    sandboxes: GuardedSandboxes | None
    context: CallContext

    async def listing(self, query: str, room: int) -> Output:
        async with self._in_use():
            try:
                connection, tools = await _again_if_stale(lambda: self._tools(None))
            except SkillyardError as error:
                return self._failure(error)
        return Output(listing(self.server.name, tools, connection.instructions, query, room))

    async def call(self, tool: str, arguments: dict[str, Any]) -> Output:
        if self._is_disabled(tool):
            return Output("The user has turned this tool off, so it did not run.", is_error=True)
        async with self._in_use():
            try:
                return await _again_if_stale(lambda: self._call(tool, arguments))
            except SkillyardError as error:
                return replace(self._failure(error, "The call was not sent."), failure="connection")

    async def _call(self, tool: str, arguments: dict[str, Any]) -> Output:
        """Make the call. It raises only if the call has not reached the server."""
        connection, tools = await self._tools(tool)
        if meant := self._meant(tool, arguments, tools):
            return Output(f"Nothing ran. Did you mean {meant.arguments}?", True, meant=meant)
        if tool not in tools:
            fix = f"{did_you_mean(tool, tools)}mcp_tools lists them."
            return Output(f"'{self.server.name}' has no tool '{tool}'. {fix}", is_error=True)
        journal, limits = self.context.journal, self.context.settings.limits
        seconds = self.server.timeout_s or limits.mcp_seconds
        await begin_effect()
        try:
            with self._hiding_token(connection):
                result = await connection.call(tool, arguments, seconds, self._on_progress())
        except NotStarted:
            raise
        except Rejected as error:
            return self._failure(error)
        except SkillyardError as error:
            return self._cut_short(error)
        except TimeoutError:
            limit = "its time-out" if self.server.timeout_s else "mcp_seconds"
            late = f"It did not answer within {seconds:g} s ({limit}), and the call was cancelled."
            return self._cut_short(SkillyardError("limit", late))
        output = Results(self.lock.workspace.tmp, journal.redactor, limits).output(result)
        return self._with_network_hint(output) if output.is_error else output

    def _meant(self, tool: str, given: dict[str, Any], tools: dict[str, Tool]) -> ToolCall | None:
        """Return the `mcp_call` that is meant, if this one is misspelled."""
        if (name := name_meant(tool, tools)) not in tools:
            return None
        arguments = Mender(tools[name].input_schema, self.context.settings.limits).arguments(given)
        if (name, arguments) == (tool, given):
            return None
        meant = {"server": self.server.name, "tool": name, "arguments": arguments}
        return ToolCall("", MCP_CALL, msgspec.json.encode(meant).decode())

    def _with_network_hint(self, output: Output) -> Output:
        server = self.server
        if server.url or not server.sandbox or not re.search(SIGNS_OF_NETWORK, output.text, re.I):
            return output
        how = f"skillyard trust {server.skill} --allow-host" if server.skill else "its allow_hosts"
        hint = f"The MCP server '{server.name}' reaches only the hosts that it is given, by {how}."
        return replace(output, text=f"{output.text}\n[{hint}]", facts=(Warned(hint),))

    @asynccontextmanager
    async def _in_use(self) -> AsyncIterator[None]:
        """Lock the workspace while a local server starts or works, as for a command."""
        if self.server.url:
            yield
            return
        if self.lock.journal.before_write:
            await self.lock.journal.before_write()
        async with self.lock.locked(self.server.skill):
            yield
            for note in await self._launcher().conclude():
                await self.context.journal.warn(note)

    async def _tools(self, wanted: str | None) -> tuple[Connection, dict[str, Tool]]:
        server, journal, launcher = self.server, self.context.journal, self._launcher()
        values = await self.lock.skills.trust.secrets.for_server(server)

        async def connect() -> Connection:
            link = Link(self.context.settings.limits)
            if server.url:
                guard = HostGuard(server.allow_hosts) if server.skill else None
                transport = remote(server.expanded(values), journal.scope, guard, link)
                return Connection(server, transport, link)
            return Connection(server, local(await launcher.prepare(values), link), link)

        terms = (server, values, None if server.url else launcher.terms())
        connection = await self.connections.get(server.name, terms, connect)
        with self._hiding_token(connection):
            tools = await connection.tools(wanted)
        return connection, {name: it for name, it in tools.items() if not self._is_disabled(name)}

    @contextmanager
    def _hiding_token(self, connection: Connection) -> Iterator[None]:
        """After the block, redact the login's current token. Any request may have renewed it."""
        try:
            yield
        finally:
            if token := connection.link.token:
                name = re.sub(r"\W", "_", f"{self.server.name}_token").upper()
                self.context.journal.redactor.add({name: token})

    def _launcher(self) -> Launcher:
        own = {name: getattr(self.server, name) for name in ("allow_hosts", "packages", "mounts")}
        settings = replace(self.context.settings, env=(), secrets=(), expose=(), **own)
        return Launcher(self.server, settings, self.lock, self.context.journal, self.sandboxes)

    def _is_disabled(self, tool: str) -> bool:
        server, disabled = self.server, self.context.settings.disable_tools
        return (
            tool in server.disabled_tools
            or (server.enabled_tools is not None and tool not in server.enabled_tools)
            or any(name in disabled for name in names_of(server.name, tool))
        )

    def _on_progress(self) -> ProgressFnT:
        journal, told_at = self.context.journal, 0.0

        async def tell(progress: float, total: float | None, message: str | None) -> None:
            nonlocal told_at
            if progress == total or time.monotonic() > told_at + _PROGRESS_S:
                told_at, text = time.monotonic(), journal.redactor.text(message or "")
                journal.announce(
                    ToolProgress(self.context.key, progress, total, shorten(text, 200))
                )

        return tell

    def _cut_short(self, error: SkillyardError) -> Output:
        return replace(self._failure(error, _UNKNOWN), failure="cut_short")

    def _failure(self, error: SkillyardError, outcome: str = "") -> Output:
        """Report a server's failure to the model, and warn the user: only they can fix it."""
        if isinstance(error, StorageFault):
            raise error
        text = f"The MCP server '{self.server.name}' failed. {error} {outcome}".strip()
        facts = () if isinstance(error, Rejected) and not error.fix else (Warned(text),)
        return Output(text, is_error=True, facts=facts)


async def _again_if_stale(attempt: Callable[[], Awaitable[T]]) -> T:
    """Try once more if the request never arrived: the kept connection may have gone stale."""
    try:
        return await attempt()
    except NotStarted:
        return await attempt()
