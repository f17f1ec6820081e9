"""An MCP server, as a user or a skill describes it. `mcp_config.py` reads the files."""

import hashlib
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import bad_input

VARIABLE = r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^{}]*))?\}"
"""`${NAME}` or `${NAME:-default}`. Editors write `${env:NAME}`."""

PLUGIN_FOLDERS = (
    *("SKILL_DIR", "PLUGIN_ROOT", "CLAUDE_PLUGIN_ROOT", "CODEX_PLUGIN_ROOT"),
    *("PLUGIN_DATA", "CLAUDE_PLUGIN_DATA", "CLAUDE_PROJECT_DIR", "workspaceFolder"),
)
"""Variables for folders, which are filled in when the server starts and not by the host."""

DECLARING_FILES = (".mcp.json", "mcp.json", ".plugin/.mcp.json", "agents/openai.yaml")
"""Where a skill describes servers."""

_CREDENTIAL = r"(?:key|token|secret|password|authorization|cookie|credentials?|[_-]pat)"
# A value under a credential's name, as a header, a variable, an option or a query has it.
_NAMED_SECRET = rf"(?i){_CREDENTIAL}(?:=|: ?| )(?:bearer |basic |token )?([^\s&]+)"
_PASSWORD_IN_URL = r"://[^:@/\s]*:([^@/\s]+)@"
_LIKE_A_TOKEN = r"(?<![^/ =])(?=[\w+-]*\d)(\w[\w+-]{19,}=*)(?![^/?&])"
_PATH = r"(?:[\w-]+=)?[/.~$]"
_SHORTEST_SECRET = 8  # anything shorter may be an ordinary word


class OAuth(msgspec.Struct, frozen=True, omit_defaults=True):
    """For a server that does not register clients by itself."""

    client_id: str = ""
    client_secret: str = ""
    callback_port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 0
    scopes: tuple[str, ...] = ()


class Server(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A remote server has a `url`, and a local one a `command`.

    Its text may hold `${NAME}`, or a secret itself. So a run records nothing but its name.
    """

    name: str
    skill: str | None = None
    """The skill that declares it. None for the user's own."""
    timeout_s: Annotated[float, msgspec.Meta(gt=0)] | None = None
    """For one call, in place of the limit."""
    enabled_tools: tuple[str, ...] | None = None
    """The only tools of the server that a run gets, or None for all."""
    disabled_tools: tuple[str, ...] = ()

    url: str = ""
    transport: Literal["http", "sse"] = "http"
    headers: dict[str, str] = {}
    oauth: OAuth = OAuth()

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""

    # Only the user can set the rest. A skill's server gets its hosts from the user's trust.
    sandbox: bool = True
    workspace: bool = True
    """Whether a local server is given the run's workspace."""
    allow_hosts: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    """The host's variables that a local server is given. `expanded` moves them to `env`."""
    mounts: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    repeatable: tuple[str, ...] = ()
    """The tools that may be called again after a crash, or `*`."""
    shared: bool = False
    """Whether runs that have a scope may use it. Only one from `config.toml` can be private."""

    @property
    def variables(self) -> list[str]:
        """Name the host's variables that it is sent."""
        return list(dict.fromkeys(name for name, _ in self._uses()))

    @property
    def credentials(self) -> list[str]:
        """Name those of its variables that are secret: by their place, or by their name."""
        in_headers = {use[0] for use in re.findall(VARIABLE, " ".join(self.headers.values()))}
        return [
            name
            for name in self.variables
            if name in (*self.secrets, *in_headers) or re.search(f"(?i){_CREDENTIAL}", name)
        ]

    @property
    def target(self) -> str:
        """Its URL or its command line, as written."""
        return self.url or shlex.join([self.command, *self.args])

    @property
    def fingerprint(self) -> str:
        """What trust in a skill's server is bound to."""
        return hashlib.sha256(msgspec.json.encode(replace(self, skill=None))).hexdigest()

    def unset(self, values: Mapping[str, str]) -> list[str]:
        """Name the variables that it needs, and `values` lacks."""
        needed = (name for name, default in self._uses() if default is None)
        return [name for name in dict.fromkeys(needed) if not values.get(name)]

    def expanded(self, values: Mapping[str, str]) -> "Server":
        """Fill in its variables. One of `PLUGIN_FOLDERS` that `values` lacks stays as it is."""
        if unset := self.unset(values):
            message = f"The MCP server '{self.name}' needs {', '.join(unset)}, which is not set."
            raise bad_input("mcp_variable_unset", message, "Export it, and try again.")
        server = self._with_text(lambda text: filled(text, values))
        return replace(server, env=server.env | {name: values[name] for name in self.secrets})

    def _secret_values(self) -> Iterator[tuple[str, str]]:
        """Yield its credentials, each with a name to stand for it: in variables, or written out."""
        yield from ((name, os.environ.get(name, "")) for name in self.credentials)
        own = self._with_text(lambda text: filled(text, os.environ))
        pairs = [f"{name}={text}" for name, text in (*own.headers.items(), *own.env.items())]
        texts = (own.url, " ".join(own.args), f"secret={own.oauth.client_secret}", *pairs)
        words = (own.url, *own.headers.values(), *own.args, *own.env.values())
        places = [(_LIKE_A_TOKEN, word) for word in words if not re.match(_PATH, word)]
        places += [(form, text) for text in texts for form in (_NAMED_SECRET, _PASSWORD_IN_URL)]
        found = (each for form, text in places for each in re.findall(form, text))
        label = "MCP_" + re.sub(r"\W", "_", self.name).upper()
        yield from ((label, value) for value in found if "${" not in value)

    def _uses(self) -> Iterator[tuple[str, str | None]]:
        """Yield each variable with its default."""
        texts = [self.url, *self.headers.values(), self.oauth.client_id, self.oauth.client_secret]
        for text in (*texts, self.command, *self.args, *self.env.values(), self.cwd):
            uses = re.finditer(VARIABLE, text)
            yield from ((use[1], use[2]) for use in uses if use[1] not in PLUGIN_FOLDERS)
        yield from ((name, None) for name in self.secrets)

    def _with_text(self, change: Callable[[str], str]) -> "Server":
        client_id, client_secret = map(change, (self.oauth.client_id, self.oauth.client_secret))
        return replace(
            self,
            url=change(self.url),
            headers={name: change(text) for name, text in self.headers.items()},
            oauth=replace(self.oauth, client_id=client_id, client_secret=client_secret),
            command=change(self.command),
            args=tuple(map(change, self.args)),
            env={name: change(text) for name, text in self.env.items()},
            cwd=change(self.cwd),
        )


def filled(text: str, values: Mapping[str, str]) -> str:
    """Replace each variable that has a value or a default."""
    return re.sub(
        VARIABLE, lambda use: values.get(use[1]) or (use[0] if use[2] is None else use[2]), text
    )


def secrets_of(servers: Iterable[Server]) -> dict[str, str]:
    """Return what a redactor must take out of a run that has these servers."""
    found: dict[str, str] = {}
    for name, value in (pair for server in servers for pair in server._secret_values()):
        if len(value) >= _SHORTEST_SECRET and value not in found.values():
            found[f"{name}_{len(found)}" if name in found else name] = value
    return found
