"""`Skillyard.mcp`: the MCP servers that runs can use, and logging in to them."""

import builtins
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from skillyard.admin.doctor.servers import check_grants
from skillyard.admin.need_state import trust_in
from skillyard.admin.review import review_skill
from skillyard.core import config_file
from skillyard.core.aio import blocking, interruptible
from skillyard.core.errors import SkillyardError, bad_input, did_you_mean, extra_missing
from skillyard.core.mcp import Server, secrets_of
from skillyard.core.mcp_config import parse_servers
from skillyard.core.needs import State
from skillyard.core.redaction import Redactor
from skillyard.core.scope import Scope
from skillyard.core.settings import Settings
from skillyard.core.settings_sources import user_file
from skillyard.core.trust import TrustKeeper
from skillyard.skills.catalog import scan
from skillyard.skills.snapshot import contents_of
from skillyard.tools.mcp import tokens
from skillyard.tools.run_secrets import GetSecret, assumed_variables, variables_of
from skillyard.tools.trust_request import granted_server


class ListedServer(msgspec.Struct, frozen=True):
    name: str
    skill: str | None
    """The skill that brings this server, or None for one of the user's own."""
    target: str
    """Its URL or its command line, without any credential."""
    variables: list[str]
    state: State
    """`needs_approval` if its skill is not trusted with it, `missing` if a variable is not set."""


class McpServers:
    """Manages the MCP servers whose tools runs can use.

    `add` and `remove` edit the user's `config.toml`, so they apply to the next Skillyard.
    """

    def __init__(
        self, settings: Settings, scope: Scope, get_secret: GetSecret | None, keeper: TrustKeeper
    ) -> None:
        self._keeper = keeper
        self._settings, self._scope, self._get_secret = settings, scope, get_secret

    def list(self) -> builtins.list[ListedServer]:
        """List the user's servers, and then those that skills bring. None is contacted."""
        return [self._listed(server, not refusal) for server, refusal in self._all()]

    def add(self, name: str, **entry: Any) -> ListedServer:
        """Add a server, with the keys of an `mcp_servers` entry, such as `url` or `command`."""
        entry = {key: value for key, value in entry.items() if value is not None}
        [server] = parse_servers({name: entry}, "the options", Path.cwd()).values()
        check_grants(server)
        server = replace(server, **_with_absolute_paths(server))
        if re.match(r"[\w.:-]+/", server.command) and not server.cwd:
            message = f"The command of the MCP server '{name}' is no file here."
            raise bad_input(
                "mcp_config_invalid", message, "If it is a URL, start it with https://."
            )
        with config_file.editing() as document:
            if name in document.get("mcp_servers", {}):
                fix = f"To replace it, first run: skillyard mcp remove {name}"
                raise bad_input("mcp_server_exists", f"You have an MCP server '{name}'.", fix)
            plain = msgspec.json.decode(msgspec.json.encode(server))
            del plain["name"]
            config_file.put_table(document, "mcp_servers", name, plain)
        return self._listed(server, is_trusted=True)

    def remove(self, name: str) -> None:
        """Take a server out of `config.toml`, and forget its logins."""
        with config_file.editing() as document:
            if name not in (table := document.get("mcp_servers", {})):
                fix = f"{did_you_mean(name, table)}For a skill's server, revoke the skill's trust."
                message = f"There is no MCP server '{name}' in {user_file()}."
                raise bad_input("mcp_server_not_found", message, fix)
            del table[name]
        tokens.forget(name)

    async def alogin(
        self, name: str, show: Callable[[str], None], paste: Callable[[], str] | None = None
    ) -> None:
        """Log in to a remote server with OAuth, for this scope.

        `show` is called with the URL that the user must open. If the browser is on another machine,
        `paste` returns the address that it was redirected to. `paste` may block.
        """
        server = self._settings.mcp_servers.get(name) or await interruptible(self._usable, name)
        try:
            from skillyard.tools.mcp.oauth import login
        except ModuleNotFoundError as error:
            raise extra_missing("MCP", "mcp") from error
        secrets, limits = self._settings.secrets, self._settings.limits
        plain, hidden = await variables_of(server, secrets, self._get_secret, self._scope, limits)
        await login(server.expanded(plain | hidden), self._scope, show, paste)

    login = blocking(alogin)

    def _usable(self, name: str) -> Server:
        """Find a server by name. Raise the error that a run would get if it may not use it."""
        found = builtins.list(self._all())
        for server, refusal in sorted(found, key=lambda each: bool(each[1])):
            if server.name == name:
                if refusal:
                    raise refusal
                return server
        names = [server.name for server, _ in found]
        fix = f"{did_you_mean(name, names)}`skillyard mcp list` lists them."
        raise bad_input("mcp_server_not_found", f"There is no MCP server '{name}'.", fix)

    def _all(self) -> Iterator[tuple[Server, SkillyardError | None]]:
        """Yield each server, with the error that a run would get if it may not use it."""
        settings = self._settings.for_scope(self._scope)
        yield from ((server, None) for server in settings.mcp_servers.values())
        store = self._keeper.read()
        trusted = {each.name for each in store.skills if each.servers}
        for entry in scan(settings.skill_dirs, settings.limits).skills.values():
            if not (entry.has_servers or entry.name in trusted):
                continue
            files = contents_of(path := Path(entry.path), settings.limits, left_out=[])
            review = review_skill(entry.name, files, settings, store, path)
            answer = trust_in(store, review.digest, path)
            given = settings.with_grants(answer)
            for each in review.needs:
                if each.server and each.value not in settings.mcp_servers:
                    try:
                        yield (
                            granted_server(entry.name, entry.path, each.need, [answer], given),
                            None,
                        )
                    except SkillyardError as refusal:
                        yield replace(each.server, skill=entry.name), refusal

    def _listed(self, server: Server, is_trusted: bool) -> ListedServer:
        values = assumed_variables(server, self._settings.secrets, self._get_secret is not None)
        state: State = "missing" if server.unset(values) else "present"
        target = Redactor(secrets_of([server])).text(server.target)
        state = state if is_trusted else "needs_approval"
        return ListedServer(server.name, server.skill, target, server.variables, state)


def _with_absolute_paths(server: Server) -> Mapping[str, Any]:
    """Make the paths in a server's command absolute, since a run may start in any folder."""

    def absolute(word: str) -> str:
        is_path = re.search(r"^\.\.?(/|$)|/.|.\.\w+$", word) and os.path.exists(word)
        return os.path.abspath(word) if is_path else word

    return {"command": absolute(server.command), "args": tuple(map(absolute, server.args))}
