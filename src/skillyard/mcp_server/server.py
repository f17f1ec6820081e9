"""Puts the MCP methods together, for either transport.

MCP on stdin and stdout, for one client.
"""

import asyncio
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, TypeAlias, TypeVar

import anyio
from mcp import MCPError, types
from mcp.extensions.skills.server import Skills
from mcp.server import CallNext, HandlerResult, Server, ServerRequestContext, apply_extensions
from mcp.server.stdio import stdio_server

from skillyard.api.mcp_toolbox import McpToolbox
from skillyard.api.yard import Skillyard
from skillyard.core.errors import SkillyardError
from skillyard.mcp_server import prompts, resources, skills, tools
from skillyard.mcp_server import tools as briefing
from skillyard.mcp_server.tools import told
from skillyard.runtime.request import ExecOptions

Context: TypeAlias = ServerRequestContext[Any, Any]
P = TypeVar("P")
R = TypeVar("R")
_HEARTBEAT_S = 10
# Before this revision a client refuses a result that has one.
_HAS_LINKS = "2025-06-18"


def create_server(toolbox_of: Callable[[Context], McpToolbox]) -> Server[Any]:
    def handler(
        method: Callable[[McpToolbox, P], Awaitable[R]],
    ) -> Callable[[Context, P], Awaitable[R]]:
        async def handle(ctx: Context, params: P) -> R:
            toolbox = toolbox_of(ctx)
            try:
                return await _apart(ctx, method(toolbox, params))
            except SkillyardError as error:
                code = types.INVALID_PARAMS if error.bad_input else types.INTERNAL_ERROR
                raise MCPError(code, told(toolbox, str(error)), {"code": error.code}) from None

        return handle

    async def call_tool(ctx: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        result = await handler(tools.call)(ctx, params)
        if ctx.protocol_version < _HAS_LINKS:
            result.content = [each for each in result.content if each.type != "resource_link"]
        return result

    async def instruct(ctx: Context, call_next: CallNext) -> HandlerResult:
        """The SDK's own instructions are fixed, and ours list the skills of this moment."""
        result = await call_next(ctx)
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            result["instructions"] = await asyncio.to_thread(briefing.instructions, toolbox_of(ctx))
        return result

    server: Server[Any] = Server(
        "skillyard",
        version=version("skillyard"),
        title="Skillyard",
        # No tool has a parameter that travels as a header, so no call need list the tools first.
        get_tool_input_schema=lambda name: None,
        on_list_tools=handler(tools.listing),
        on_call_tool=call_tool,
        on_list_prompts=handler(prompts.listing),
        on_get_prompt=handler(prompts.get),
        on_list_resources=handler(resources.listing),
        on_list_resource_templates=handler(resources.templates),
        on_read_resource=handler(resources.read),
    )
    server.middleware.append(instruct)
    extension = Skills(list_skills=handler(skills.listing), get_skill=handler(skills.get))
    apply_extensions(server, [extension])
    return server


async def _apart(ctx: Context, work: Awaitable[R]) -> R:
    """In a task of its own: the SDK cancels again at each await, and a run must wind up."""
    task = asyncio.ensure_future(work)
    try:
        waited = 0
        while not (await asyncio.wait([task], timeout=_HEARTBEAT_S))[0]:
            waited += _HEARTBEAT_S
            await ctx.session.report_progress(waited, message=f"Still at work after {waited} s.")
        return task.result()
    finally:
        if task.cancel():
            with anyio.CancelScope(shield=True):
                await asyncio.wait([task])


async def serve(yard: Skillyard, options: ExecOptions) -> None:
    """Until the client hangs up. Meanwhile the SDK turns anything else for stdout to stderr."""
    toolbox = McpToolbox(yard, options, is_local=True)
    await toolbox.prepare()
    server = create_server(lambda _: toolbox)
    try:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    except* BrokenPipeError:
        pass
