"""`skillyard mcp`: runs an MCP server. Its subcommands manage the servers that runs use."""

import asyncio
import os
import re
import signal
from typing import Any

import click

from skillyard.cli import options, terminal
from skillyard.cli.serve import log_to_stderr
from skillyard.core.errors import extra_missing

_STATES = {"present": "ready", "missing": "variable unset", "needs_approval": "not trusted"}


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND [ARGS]...]")
@options.SKILLS
@options.FILES
@click.option("--read-only", is_flag=True, help="Offer only the tools that read.")
@options.DISABLE_TOOL
@options.ONLY_SKILL
@options.QUESTIONS
@options.SANDBOX
def mcp(**given: Any) -> None:
    """Run an MCP server, or manage the servers that runs use.

    With no COMMAND, it offers your skills and the sandbox to an MCP client, over stdin and stdout.
    """
    if command := click.get_current_context().invoked_subcommand:
        if any(given.values()):
            raise click.UsageError(f"Put the options of `{command}` after that word.")
        return
    try:
        from skillyard.api.mcp_toolbox import McpToolbox
        from skillyard.mcp_server.server import serve_stdio
    except ModuleNotFoundError as error:
        raise extra_missing("MCP", "mcp") from error

    task: Any = options.take(given, "files", "out", "workspace")
    yard = options.open_yard(**given)
    log_to_stderr()
    # The SDK reads stdin on a thread that cannot be cancelled, and Python would wait for that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve_stdio(McpToolbox(yard, task, is_local=True)))


def _headers(_: click.Context, __: click.Parameter, items: tuple[str, ...]) -> dict[str, str]:
    found = [re.fullmatch(r"\s*([\w-]+)\s*[:=]\s*(.*)", item) for item in items]
    if not all(found):  # the item is not repeated: it may be a token
        raise click.BadParameter("Write it as 'NAME: VALUE'.")
    return {each[1]: each[2] for each in found if each}


def _variables(_: click.Context, __: click.Parameter, items: tuple[str, ...]) -> dict[str, str]:
    parts = (item.partition("=") for item in items)
    return {name: value if has_value else f"${{{name}}}" for name, has_value, value in parts}


@mcp.command()
@click.argument("name")
@click.argument("argv", nargs=-1, required=True, metavar="(URL | -- COMMAND...)")
@options.many(
    "-H",
    "--header",
    "headers",
    metavar="'NAME: VALUE'",
    callback=_headers,
    help="Send this header to a remote server. VALUE may hold ${VARIABLE}.",
)
@click.option("--sse", is_flag=True, help="Connect with the older SSE transport.")
@options.many(
    "-e", "--env", metavar="NAME[=VALUE]", callback=_variables, help="Give it this variable."
)
@options.many("--secret", "secrets", metavar="NAME", help="Give it this variable, and redact it.")
@options.many("--allow-host", "allow_hosts", metavar="HOST", help="Let it reach this host.")
@options.many("--mount", "mounts", metavar="HOST[:INSIDE][:rw]", help="Let it use this folder.")
@options.many("--with", "packages", metavar="PACKAGE", help="Give it this package.")
@click.option("--no-sandbox", is_flag=True, help="Run it unconfined, with your own rights.")
@click.option("--shared", is_flag=True, help="Let runs of every scope use it, as you.")
@options.many("--repeatable", metavar="TOOL", help="This tool is safe to call again after a crash.")
@click.option(
    "--timeout", "timeout_s", type=float, metavar="S", help="The most seconds for one call."
)
@options.JSON
def add(
    name: str, argv: tuple[str, ...], sse: bool, no_sandbox: bool, as_json: bool, **entry: Any
) -> None:
    """Add a server to your config.toml.

    A local server runs in its own sandbox, with only the hosts, secrets and folders given here.

    \b
      skillyard mcp add crm https://crm.example.com/mcp -H 'Authorization: Bearer ${CRM_TOKEN}'
      skillyard mcp add notes --mount ~/notes -- python notes_server.py
    """
    if re.match(r"\w+://", argv[0]):
        local = ("env", "secrets", "allow_hosts", "mounts", "packages")
        if argv[1:] or no_sandbox or any(map(entry.get, local)):
            raise click.UsageError(
                "A remote server takes only a URL and headers. For a secret, write"
                " --header 'Authorization: Bearer ${NAME}'."
            )
        entry |= {"url": argv[0], "transport": "sse" if sse else "http"}
    elif sse or entry["headers"]:
        raise click.UsageError("--header and --sse are for a URL, which starts with https://.")
    else:
        entry |= {"command": argv[0], "args": argv[1:], "sandbox": not no_sandbox}
    added = options.open_yard().mcp.add(name, **entry)
    terminal.report(as_json, added, f"Added {name}: {added.target}")
    terminal.warn(
        *(f"{each} is not set here." for each in added.variables if each not in os.environ)
    )


@mcp.command("list")
@options.SKILLS
@options.MCP_CONFIG
@options.JSON
def list_servers(as_json: bool, **given: Any) -> None:
    """List your servers, and those that your skills bring. None is contacted."""
    servers = options.open_yard(**given).mcp.list()
    if as_json:
        return terminal.out_json({"servers": servers})
    rows = [
        (s.name, f"skill {s.skill}" if s.skill else "yours", _STATES[s.state], s.target)
        for s in servers
    ]
    return terminal.table(rows, "No servers. `skillyard mcp add` adds one.")


@mcp.command()
@click.argument("name")
@options.JSON
def remove(name: str, as_json: bool) -> None:
    """Remove a server from your config.toml, and forget its logins."""
    options.open_yard().mcp.remove(name)
    terminal.report(as_json, {"removed": name}, f"Removed {name}.")


@mcp.command()
@click.argument("name")
@options.SKILLS
@options.MCP_CONFIG
@options.JSON
def login(name: str, as_json: bool, **given: Any) -> None:
    """Log in to a remote server, in your browser.

    If the browser is on another machine, paste the address that it is redirected to.
    """

    def show(url: str) -> None:
        terminal.note(f"Open this, if your browser has not:\n\n  {url}\n")
        terminal.note("If it is on another machine, paste here the address at which it ends.")

    # Not sys.stdin: a thread that holds its lock can abort Python as it exits.
    options.open_yard(**given).mcp.login(name, show, lambda: os.fsdecode(os.read(0, 1 << 16)))
    terminal.report(as_json, {"logged_in": name}, f"Logged in to {name}.")
