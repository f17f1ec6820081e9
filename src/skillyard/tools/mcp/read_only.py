"""Finds the files of the user's servers, for the guard to keep read-only."""

import os
from contextlib import suppress
from pathlib import Path

from skillyard.core.errors import SkillyardError
from skillyard.core.events import RunStarted
from skillyard.core.mcp import Server
from skillyard.core.settings import Settings
from skillyard.tools.mcp.program import WORKSPACE_VARIABLES, start_of, users_program
from skillyard.tools.servers import users_own


def files_of_servers(started: RunStarted, host: Settings) -> list[Path]:
    """List the paths that decide what the user's servers run, which no command may change."""
    settings = started.settings
    paths = list(map(Path, (*settings.mcp_config, *host.mcp_config)))
    own = [Path(started.workspace)] if started.workspace else []
    writable = [*own, *(mount.host for mount in settings.mounted if mount.writable)]
    for server in (host.mcp_servers | users_own(settings, host)).values():
        if isinstance(server, Server) and server.command:
            values = os.environ | {name: str(each) for name in WORKSPACE_VARIABLES for each in own}
            # It is guarded even while a variable is unset, since a later run may have that.
            server = server.expanded(values | dict.fromkeys(server.unset(values), "-"))
            with suppress(OSError, SkillyardError):  # then it does not start either
                start = start_of(server, Path(started.project), writable)
                paths += users_program(server, start, writable).sought
    return paths
