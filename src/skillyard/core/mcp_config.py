"""Reads MCP servers as the hosts in use write them: `.mcp.json`, `mcp.json`, a table of TOML."""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.json_text import load_json
from skillyard.core.limits import Limits
from skillyard.core.mcp import Server
from skillyard.core.mounted import MountedFolder
from skillyard.core.text import decode, shorten

_FORM = 'Write {"mcpServers": {"NAME": {"url": …}}}, or give a "command" and its "args".'
_NAME = r"[A-Za-z0-9][A-Za-z0-9 ._-]{0,63}"
_TRANSPORTS = {"http": "http", "streamablehttp": "http", "sse": "sse"}
_MOST_BYTES = 4_000  # for a skill's server, since a person must read it before they trust it
_TABLES = ("mcpServers", "servers", "mcp_servers")
_USERS_OWN = (
    "sandbox",
    "workspace",
    "allow_hosts",
    "secrets",
    "mounts",
    "packages",
    "repeatable",
    "shared",
)
_OTHER_SPELLINGS = {
    "type": "transport",
    "serverUrl": "url",
    "httpUrl": "url",
    "http_headers": "headers",
    "tool_timeout_sec": "timeout_s",
    "includeTools": "enabled_tools",
    "excludeTools": "disabled_tools",
    "disabledTools": "disabled_tools",
    "clientId": "client_id",
    "clientSecret": "client_secret",
    "callbackPort": "callback_port",
}
_COMMENT_OR_LAST_COMMA = r'("(?:[^"\\]++|\\.)*+"?)|//[^\n]*+|/\*.*?(?:\*/|\Z)|,(?=\s*+[}\]])'


def read_servers(path: Path, limits: Limits) -> dict[str, Server]:
    """Read a file of the user's."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.parse_bytes + 1)
    except OSError as error:
        raise _invalid(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(data) > limits.parse_bytes:
        raise limits.exceeded("parse_bytes", str(path))
    return parse_servers(entries_of(decode(data) or "", str(path), limits), str(path), path.parent)


def entries_of(text: str, source: str, limits: Limits) -> dict[str, Any]:
    """Return a file's table of servers. Editors allow comments and a last comma in it."""
    for _ in range(2):  # a comment may stand between a last comma and its bracket
        text = re.sub(_COMMENT_OR_LAST_COMMA, lambda found: found[1] or "", text, flags=re.DOTALL)
    # VS Code asks a person for `${input:api-key}`. Here that is the variable API_KEY.
    text = re.sub(r"\$\{input:([\w-]+)", lambda use: "${" + use[1].upper().replace("-", "_"), text)
    document = load_json(text, limits, source)
    if isinstance(document, dict):
        document = next((document[key] for key in _TABLES if key in document), document)
    if not isinstance(document, dict):
        raise _invalid(f"{source} has no table of MCP servers.", _FORM)
    return {name: each for name, each in document.items() if name != "$schema" and _is_on(each)}


def parse_servers(entries: Any, source: str, base: Path) -> dict[str, Server]:
    """Parse a table of the user's servers, without those that it turns off."""
    if not isinstance(entries, Mapping):
        raise _invalid(f"{source} has no table of MCP servers.", _FORM)
    servers = [parse_server(name, each, source) for name, each in entries.items() if _is_on(each)]
    return {
        each.name: replace(
            each, mounts=tuple(str(MountedFolder.parse(text, base)) for text in each.mounts)
        )
        for each in servers
    }


def _is_on(entry: Any) -> bool:
    is_table = isinstance(entry, Mapping)
    return not is_table or (entry.get("enabled", True) and not entry.get("disabled"))


def parse_server(name: str, entry: Any, source: str, *, is_users: bool = True) -> Server:
    """Parse one entry. What other hosts alone understand is passed over.

    No error quotes a value, which may be a secret.
    """

    def invalid(problem: str, fix: str = _FORM) -> SkillyardError:
        return _invalid(f"The MCP server '{shorten(str(name), 70)}' in {source} {problem}.", fix)

    if not re.fullmatch(_NAME, str(name)) or "__" in name:
        fix = "Use up to 64 letters, digits, dots, dashes and single underscores."
        raise invalid("has a bad name", fix)
    if not isinstance(entry, Mapping):
        raise invalid("is no table")
    try:
        fields = _fields(entry)
        if not is_users:
            fields = {key: each for key, each in fields.items() if key not in _USERS_OWN}
        server = msgspec.convert(fields | {"name": name, "skill": None}, Server, strict=False)
    except msgspec.ValidationError as error:
        raise invalid(f"is not valid: {str(error).replace('`$.', '`')}", "Correct it.") from None
    if bool(server.url) == bool(server.command):
        raise invalid("needs either a url or a command")
    if server.url and not re.match(r"(?i)https?://[^/\s]|\$\{", server.url):
        raise invalid("has a bad url", "Start it with https:// or http://.")
    if not is_users and len(msgspec.json.encode(server)) > _MOST_BYTES:
        raise invalid(f"is longer than {_MOST_BYTES:,} bytes", "Put the rest in a script.")
    if not is_users and re.match(r"[^/]*//[^/]*[@\\]", server.url):
        raise invalid("has a url that hides its host", "Take out what stands before the host.")
    if not all(re.fullmatch(r"(?a)[A-Za-z_]\w*", each) for each in server.secrets):
        raise invalid("has a secret that is no variable's name", "Export the value; give its name.")
    return server


class _Codex(msgspec.Struct, frozen=True):
    """The keys by which Codex names variables."""

    bearer_token_env_var: str = ""
    env_http_headers: dict[str, str] = {}
    env_vars: tuple[str, ...] = ()


def _fields(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Convert an entry from any host's spelling to the fields of `Server`."""
    fields, codex = _respelled(entry), msgspec.convert(entry, _Codex)
    kind = re.sub(r"[-_]", "", str(fields.get("transport", "http")).lower())
    fields["transport"] = _TRANSPORTS.get(kind, "http" if "command" in fields else kind)
    command = None if fields.get("args") else fields.get("command")
    if isinstance(command, str) and re.match(r"[\w.-]+ ", command):  # a whole line
        with suppress(ValueError):
            command = shlex.split(command)
    if isinstance(command, list) and command:
        fields["command"], *fields["args"] = command
    if isinstance(arguments := fields.get("args"), list | tuple):
        fields["args"] = list(map(_text, arguments))
    headers = {header: f"${{{name}}}" for header, name in codex.env_http_headers.items()}
    if codex.bearer_token_env_var:
        headers["Authorization"] = f"Bearer ${{{codex.bearer_token_env_var}}}"
    passed_on = {name: f"${{{name}:-}}" for name in codex.env_vars}
    for key, more in (("headers", headers), ("env", passed_on)):
        if isinstance(table := fields.get(key, {}), Mapping):
            fields[key] = more | {name: _text(each) for name, each in table.items()}
    if isinstance(oauth := fields.pop("oauth", None), Mapping):
        fields["oauth"] = _respelled(oauth)
        if isinstance(scopes := oauth.get("scopes"), str):
            fields["oauth"]["scopes"] = scopes.split()
    return fields


def _respelled(table: Mapping[str, Any]) -> dict[str, Any]:
    return {_OTHER_SPELLINGS.get(key, key): each for key, each in table.items() if each is not None}


def _text(value: Any) -> Any:
    """Turn a number or a boolean into text: people leave the quotes off a port or a `true`."""
    return str(value).lower() if isinstance(value, int | float) else value


def _invalid(message: str, fix: str) -> SkillyardError:
    return bad_input("mcp_config_invalid", message, fix)
