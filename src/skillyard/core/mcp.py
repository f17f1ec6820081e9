"""An MCP server, as a user or a skill describes it. `mcp_config.py` reads the files."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import bad_input

VARIABLE = r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}"
"""`${NAME}` or `${NAME:-default}`. Editors write `${env:NAME}`."""

PLUGIN_FOLDERS = (
    *("SKILL_DIR", "PLUGIN_ROOT", "CLAUDE_PLUGIN_ROOT", "CODEX_PLUGIN_ROOT"),
    *("PLUGIN_DATA", "CLAUDE_PLUGIN_DATA", "CLAUDE_PROJECT_DIR", "workspaceFolder"),
)
"""What a server may name besides the host's variables. Whoever starts it fills them in."""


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

    @property
    def variables(self) -> list[str]:
        """Name the host's variables that it is sent."""
        return list(dict.fromkeys(name for name, _ in self._uses()))

    def unset(self, values: Mapping[str, str]) -> list[str]:
        """Name the variables that it needs, and `values` lacks."""
        needed = (name for name, default in self._uses() if default is None)
        return [name for name in dict.fromkeys(needed) if not values.get(name)]

    def expanded(self, values: Mapping[str, str]) -> "Server":
        """Fill in its variables. One of `PLUGIN_FOLDERS` that `values` lacks stays as it is."""
        if unset := self.unset(values):
            message = f"The MCP server '{self.name}' needs {', '.join(unset)}, which is not set."
            raise bad_input("mcp_variable_unset", message, "Export it, and try again.")

        def value(use: re.Match[str]) -> str:
            return values.get(use[1]) or (use[0] if use[2] is None else use[2])

        filled = self._with_text(lambda text: re.sub(VARIABLE, value, text))
        return replace(filled, env=filled.env | {name: values[name] for name in self.secrets})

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
