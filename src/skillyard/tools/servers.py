"""Finds the MCP servers that a run may use: the user's own, and those of its trusted skills."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.mcp import Server, secrets_of
from skillyard.core.settings import Settings
from skillyard.core.text import some_of
from skillyard.core.trust import Trust
from skillyard.skills.catalog import Catalog
from skillyard.storage.journal import Journal
from skillyard.tools.session_skills import SessionSkills
from skillyard.tools.trust_request import add_command

Found: TypeAlias = dict[str, Server | SkillyardError]
"""Each server by name, or why it cannot be used."""


def may_have_servers(settings: Settings, catalog: Catalog, trusted: Iterable[Trust] = ()) -> bool:
    """Whether a run is offered the MCP tools. Loading or trusting a skill does not change that."""
    return (
        bool(settings.mcp_servers)
        or any(entry.has_servers for entry in catalog.skills.values())
        or any(each.servers for each in trusted)  # the file may be newer than the catalog's entry
    )


class RunServers:
    """A run's MCP servers. It records only their names, which are looked up in `host`."""

    def __init__(self, journal: Journal, host: Settings, skills: SessionSkills) -> None:
        self._redactor, self._skills = journal.redactor, skills
        self._own = users_own(journal.started.settings, host)
        self._redact(self._own)

    async def all(self) -> Found:
        """Return the servers as they are written, with their variables not filled in.

        The user's own wins a clash of names, and then the skill that was loaded last.
        """
        found: Found = {}
        for name in self._skills.disclosure.loaded:
            for server, each in (await self._of_skill(name)).items():
                if isinstance(each, Server) or not isinstance(found.get(server), Server):
                    found[server] = each
        found = self._own | found | self._own  # also first, so that it names a shared secret
        self._redact(found)
        return found

    async def require(self, name: str) -> Server:
        found = await self.all()
        if name not in found:
            have = f"There are: {some_of(list(found))}. " if found else ""
            fix = f"{did_you_mean(name, found)}{have}A skill's server comes when it is loaded."
            raise bad_input("mcp_server_not_found", f"There is no MCP server '{name}'.", fix)
        if isinstance(server := found[name], SkillyardError):
            raise server
        return server

    async def _of_skill(self, name: str) -> Found:
        pinned = await self._skills.open(name)
        found: Found = {}
        for need in await asyncio.to_thread(lambda: pinned.analysis.needs):
            if need.kind == "mcp":
                try:
                    found[need.value] = await self._skills.trust.server_of(name, need)
                except SkillyardError as error:
                    if not error.bad_input:
                        raise
                    found[need.value] = error
        return found

    def _redact(self, found: Found) -> None:
        servers = (each for each in found.values() if isinstance(each, Server))
        self._redactor.add(secrets_of(servers))


def users_own(recorded: Settings, host: Settings) -> Found:
    """Find the user's servers that a run names, in `host` and in the run's `mcp_config` files."""
    known = dict(host.mcp_servers)
    if not set(recorded.mcp_config) <= set(host.mcp_config):
        from skillyard.core.mcp_config import read_servers

        try:
            for file in recorded.mcp_config:
                known |= read_servers(Path(file), recorded.limits)
        except SkillyardError as error:  # any of the names may have been that file's
            return dict.fromkeys(recorded.mcp_servers, error)
    return {name: known.get(name) or _gone(name) for name in recorded.mcp_servers}


def _gone(name: str) -> SkillyardError:
    message = f"The run was started with the MCP server '{name}', which is not set here."
    return bad_input("mcp_server_not_found", message, f"The user can add it: {add_command(name)}")
