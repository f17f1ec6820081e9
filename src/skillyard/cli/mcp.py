"""`skillyard mcp`."""

import asyncio
import signal
from typing import Any

import click

from skillyard.cli import options
from skillyard.cli.worker import log_to_stderr
from skillyard.core.errors import extra_missing


@click.command()
@options.SKILLS
@options.FILES
@click.option("--read-only", is_flag=True, help="Offer only the tools that read.")
@options.many("--disable-tool", "disable_tools", metavar="TOOL", help="Take this tool away.")
@options.SANDBOX
def mcp(files: tuple[str, ...], out: str | None, workspace: str | None, **settings: Any) -> None:
    """Lend your skills and the sandbox to an MCP client.

    It speaks the protocol over stdin and stdout.
    """
    try:
        from skillyard.mcp.stdio import serve
    except ModuleNotFoundError as error:
        raise extra_missing("MCP", "mcp") from error

    yard = options.open_yard(settings)
    log_to_stderr()
    # The SDK reads stdin on a thread that cannot be cancelled, and Python would wait for that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve(yard, {"files": files, "out": out, "workspace": workspace}))
