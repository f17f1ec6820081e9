"""Builds the MCP server for either transport, and serves it on stdin and stdout."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from typing import Any, TypeAlias, TypeVar

import anyio
from mcp import MCPError, types
from mcp.extensions.skills.server import Skills
from mcp.server import CallNext, HandlerResult, Server, ServerRequestContext, apply_extensions
from mcp.server.stdio import stdio_server

from skillyard.api.mcp_toolbox import McpToolbox
from skillyard.core.errors import SkillyardError
from skillyard.mcp_server import progress, questions, resources, skills, tools
from skillyard.mcp_server.catalog import instructions
from skillyard.mcp_server.tools import without_host_paths

Context: TypeAlias = ServerRequestContext[Any, Any]
P = TypeVar("P")
R = TypeVar("R")
# A client of an earlier revision of MCP refuses a result that has a resource link.
_HAS_LINKS = "2025-06-18"


def create_server(toolbox_of: Callable[[Context], McpToolbox]) -> Server[Any]:
    """Build the server. `toolbox_of` finds the toolbox of the session that a request is in."""

    def handler(
        method: Callable[[McpToolbox, P], Awaitable[R]],
    ) -> Callable[[Context, P], Awaitable[R]]:
        async def handle(ctx: Context, params: P) -> R:
            toolbox = toolbox_of(ctx)
            try:
                return await _in_own_task(ctx, method(toolbox, params))
            except SkillyardError as error:
                code = types.INVALID_PARAMS if error.bad_input else types.INTERNAL_ERROR
                raise MCPError(
                    code, without_host_paths(toolbox, str(error)), {"code": error.code}
                ) from None

        return handle

    async def list_tools(ctx: Context, params: object) -> types.ListToolsResult:
        return await handler(partial(tools.listing, session=ctx.session))(ctx, params)

    async def call_tool(
        ctx: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        result = await handler(partial(tools.call, session=ctx.session))(ctx, params)
        if ctx.protocol_version < _HAS_LINKS and isinstance(result, types.CallToolResult):
            result.content = [each for each in result.content if each.type != "resource_link"]
        return result

    async def add_instructions(ctx: Context, call_next: CallNext) -> HandlerResult:
        """List the skills as they are now. The SDK's own instructions are fixed."""
        result = await call_next(ctx)
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            result["instructions"] = await asyncio.to_thread(instructions, toolbox_of(ctx))
        return result

    async def note_forms(ctx: Context, call_next: CallNext) -> HandlerResult:
        result = await call_next(ctx)
        if ctx.method == "initialize":
            given = types.InitializeRequestParams.model_validate(ctx.params)
            toolbox_of(ctx).has_forms |= questions.has_forms(given.capabilities)
        return result

    server: Server[Any] = Server(
        "skillyard",
        version=version("skillyard"),
        title="Skillyard",
        # No tool has a parameter that travels as a header, so no call need list the tools first.
        get_tool_input_schema=lambda name: None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=handler(skills.list_prompts),
        on_get_prompt=handler(skills.get_prompt),
        on_list_resources=handler(resources.listing),
        on_list_resource_templates=handler(resources.templates),
        on_read_resource=handler(resources.read),
    )
    server.middleware.extend([add_instructions, note_forms])
    extension = Skills(list_skills=handler(skills.list_skills), get_skill=handler(skills.get_skill))
    apply_extensions(server, [extension])
    return server


async def _in_own_task(ctx: Context, work: Awaitable[R]) -> R:
    """Do `work` in a task of its own, reporting progress while it lasts.

    The SDK cancels a handler again at each await, which would keep a run from cleaning up.
    """
    task = asyncio.ensure_future(work)
    try:
        waited = 0.0
        while not (await asyncio.wait([task], timeout=progress.HEARTBEAT_S))[0]:
            waited += progress.HEARTBEAT_S
            await ctx.session.report_progress(waited, message=progress.still_at_work(waited))
        return task.result()
    finally:
        if task.cancel():
            with anyio.CancelScope(shield=True):
                await asyncio.wait([task])


async def serve_stdio(toolbox: McpToolbox) -> None:
    """Serve one client until it hangs up. Meanwhile the SDK redirects other output to stderr."""
    await toolbox.prepare()
    server = create_server(lambda _: toolbox)
    try:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    except* BrokenPipeError:
        pass
    await toolbox.withdraw_question()
