"""Finds what is wrong with the set-up of MCP servers, without starting any."""

import os
import shutil
from collections.abc import Collection, Iterator
from importlib.util import find_spec

from skillyard.admin.doctor.check import Check, problem
from skillyard.core.errors import SkillyardError, bad_input, extra_missing
from skillyard.core.mcp import Server
from skillyard.core.mounted import MountedFolder
from skillyard.packages.names import check_packages
from skillyard.runtime.mounts import check_mounts
from skillyard.sandbox.proxy.hosts import check_hosts
from skillyard.tools.run_secrets import assumed_variables

_PROVIDED = ("python", "uv", "uvx", "npx")


def examine_servers(
    servers: Collection[Server], secrets: Collection[str], has_get_secret: bool
) -> Iterator[Check]:
    if servers and not find_spec("mcp"):
        yield problem("mcp", extra_missing("An MCP server", "mcp"))
    for server in servers:
        try:
            check_grants(server)
            _check_command(server.expanded(assumed_variables(server, secrets, has_get_secret)))
        except SkillyardError as error:
            yield problem("mcp", error)
            continue
        if server.sandbox or server.url:
            yield Check("mcp", "ok", f"{server.name} is set up. It was not contacted.")
        else:
            yield Check("mcp", "advice", f"{server.name} runs unconfined.", "Unset its `sandbox`.")


def check_grants(server: Server) -> None:
    try:
        check_hosts(server.allow_hosts)
        check_packages(server.packages)
        check_mounts([MountedFolder.parse(each).resolved() for each in server.mounts], None)
    except SkillyardError as error:
        message = f"In the MCP server '{server.name}': {error.message}"
        raise bad_input(error.code, message, error.fix) from None


def _check_command(server: Server) -> None:
    is_provided = server.sandbox and (server.packages or server.command in _PROVIDED)
    command = os.path.expanduser(server.command)
    is_placed_later = "/" in command and not os.path.isabs(command)  # as in a skill's folder
    if command and not (is_provided or is_placed_later or shutil.which(command)):
        message = f"The program of the MCP server '{server.name}' is not here, or cannot be run."
        raise bad_input("mcp_server_failed", message, "Install it, or name its package.")
