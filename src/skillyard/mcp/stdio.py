"""MCP on stdin and stdout, for one client."""

from mcp.server.stdio import stdio_server

from skillyard.mcp.server import create_server
from skillyard.runtime.api import Skillyard
from skillyard.runtime.mcp_toolbox import McpToolbox
from skillyard.runtime.options import ExecOptions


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
