"""An MCP server made with the official Python SDK. As a script, it serves over stdio."""

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from pydantic import BaseModel

PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)


class Sum(BaseModel):
    total: int


def make_server(calls, **options):
    """Adds to `calls` what its tools do. `options` go to the SDK, such as those for OAuth."""
    server = MCPServer("sums", log_level="ERROR", **options)

    @server.tool()
    def add(a: int, b: int) -> Sum:
        """Add two numbers."""
        calls.append((a, b))
        return Sum(total=a + b)

    @server.tool()
    def echo(text: str, times: int = 1) -> str:
        return text * times

    @server.tool()
    def picture() -> Image:
        return Image(data=PNG, format="png")

    @server.tool()
    async def work(seconds: float, context: Context) -> str:
        await context.report_progress(1, 2, "Half way")
        try:
            await anyio.sleep(seconds)
        except anyio.get_cancelled_exc_class():
            calls.append("cancelled")
            raise
        return "Worked."

    return server


if __name__ == "__main__":
    make_server([]).run()
