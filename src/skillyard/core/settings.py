"""The host's choices, as values. `settings_sources.py` loads them."""

from typing import Annotated, Any, Self

import msgspec
from msgspec.structs import replace

from skillyard.core.limits import Count, Limits
from skillyard.core.mcp import Server
from skillyard.core.mounted import MountedFolder
from skillyard.core.scope import Scope

SANDBOXES = ("auto", "bubblewrap", "landlock", "seatbelt", "none")
"""The sandboxes that need no plugin."""

CLUSTER = ("database", "blobs", "temporal")

GRANT_FLAGS = {
    "allow_hosts": "--allow-host",
    "secrets": "--secret",
    "env": "--env",
    "packages": "--with",
}


class Grants(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What commands are given beyond their workspace."""

    allow_hosts: tuple[str, ...] = ()
    """Hosts that commands may reach. See docs/reference/sandbox.md#network."""
    env: tuple[str, ...] = ()
    """Variables for commands, each as `NAME=VALUE`, or as `NAME` to pass on the host's value."""
    secrets: tuple[str, ...] = ()
    """Variables for commands whose values are never stored or shown. See
    docs/reference/sandbox.md#secrets."""
    packages: tuple[str, ...] = ()
    """More packages for commands. See docs/reference/sandbox.md#packages."""

    def with_grants(self, more: "Grants") -> Self:
        added = {name: getattr(self, name) + getattr(more, name) for name in GRANT_FLAGS}
        return replace(self, **{name: tuple(dict.fromkeys(both)) for name, both in added.items()})


class Restrictions(msgspec.Struct, frozen=True, omit_defaults=True):
    """The settings that take tools and skills away, or hold them back. They add up."""

    read_only: bool = False
    ask: tuple[str, ...] = ()
    disable_tools: tuple[str, ...] = ()
    only_skills: tuple[str, ...] | None = None


Rate = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """US dollars for a million tokens. A rate of the cache that is left out is that of `input`."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None


class Settings(Grants, frozen=True, forbid_unknown_fields=True):
    """All settings. A run stores what `recorded` returns, which may hold no secret."""

    model: str = "local"
    """The model, as `PROVIDER:NAME`. See docs/reference/models.md#naming-a-model."""
    base_url: str | None = None
    """The address of the model's server."""
    api_key_env: str | None = None
    """The variable that holds the key for `base_url`."""
    model_options: dict[str, Any] = {}
    """A table of options that are sent with each request to the model."""
    headers: dict[str, str] = {}
    """A table of headers for the model's server. A run records only their names."""
    stream: bool = True
    """Whether a reply is asked for in pieces."""
    prices: dict[str, Price] = {}
    """Your own prices, by the name that `model` takes. See docs/reference/models.md#cost."""
    context_tokens: Count | None = None
    """The model's context window, so that a conversation is compacted before it is full."""
    system: str = ""
    """Text for the end of the system prompt, after a bot's prompt."""
    guided: bool = True
    """Whether the local model is led through fixed steps. See
    docs/reference/models.md#guided-mode."""
    skill_dirs: tuple[str, ...] | None = None
    """The folders in which to look for skills, in place of the usual ones."""
    only_skills: tuple[str, ...] | None = None
    """The only skills that exist for a run, each as `NAME[@DIGEST]`."""
    sandbox: str = "auto"
    """What confines commands: a built-in backend, or a plugin's."""
    mounts: tuple[str, ...] = ()
    """Folders that commands are given, each as `HOST[:INSIDE][:rw]`. See
    docs/reference/sandbox.md#mounts."""
    expose: tuple[str, ...] = ()
    """Hidden or read-only paths of a `--workspace` that are treated like any other."""
    undo: bool = True
    """Whether a `--workspace` is recorded before a run changes it. See
    docs/reference/runs.md#undo."""
    project_instructions: bool = True
    """Whether the model is given the `AGENTS.md` or `CLAUDE.md` of a `--workspace`."""
    allow_install: tuple[str, ...] = ()
    """Patterns of the packages that a model may add without asking."""
    auto_install: bool = True
    """Whether packages beyond a skill's manifests are installed unasked."""
    mcp_servers: dict[str, Server] = {}
    """A table of MCP servers by name, which `skillyard mcp add` writes. See
    docs/reference/tools.md#mcp-servers."""
    mcp_config: tuple[str, ...] = ()
    """Files of more MCP servers. These win a clash of names."""
    questions: bool | None = None
    """Whether the model may ask the user. By default it may only where a person is present."""
    allow_code: bool = False
    """Whether a workflow may have code."""
    allow_shell: bool = False
    """Whether a workflow may have shell calls."""
    rubric_sections: tuple[str, ...] = ()
    """The sections of the rubric that every agent step of a workflow must follow."""
    ask: tuple[str, ...] = ()
    """Tools whose calls need approval. See docs/reference/runs.md#approvals."""
    read_only: bool = False
    """Whether the model gets only the tools that read."""
    disable_tools: tuple[str, ...] = ()
    """Tools that the model does not get."""
    plugins: tuple[str, ...] = ()
    """The ids of the enabled plugins."""
    limits: Limits = Limits()
    """A table of limits. See docs/reference/limits.md."""
    database: str | None = None
    """A cluster's PostgreSQL, as a URL. See docs/reference/cluster.md."""
    blobs: str | None = None
    """A cluster's bucket, as `s3://BUCKET/PREFIX`."""
    temporal: str | None = None
    """A cluster's Temporal, as `HOST:PORT`."""

    def recorded(self) -> "Settings":
        """Drop the cluster's addresses, and all of a header or an MCP server but its name."""
        servers = {name: Server(name=name) for name in self.mcp_servers}
        headers = dict.fromkeys(self.headers, "")
        return replace(self, mcp_servers=servers, headers=headers, **dict.fromkeys(CLUSTER))

    def for_scope(self, scope: Scope) -> "Settings":
        """Drop the MCP servers that the user keeps to themselves, if the scope is another's."""
        shared = {name: each for name, each in self.mcp_servers.items() if each.shared}
        return self if scope == Scope() else replace(self, mcp_servers=shared)

    @property
    def mounted(self) -> list[MountedFolder]:
        """The mounts in force: with `read_only`, none is writable."""
        mounts = map(MountedFolder.parse, self.mounts)
        return [replace(each, writable=False) if self.read_only else each for each in mounts]

    @property
    def restrictions(self) -> Restrictions:
        return Restrictions(self.read_only, self.ask, self.disable_tools, self.only_skills)

    def restricted(self, more: Restrictions) -> "Settings":
        return replace(
            self,
            read_only=self.read_only or more.read_only,
            ask=tuple(dict.fromkeys(self.ask + more.ask)),
            disable_tools=tuple(dict.fromkeys(self.disable_tools + more.disable_tools)),
            only_skills=_in_both(self.only_skills, more.only_skills),
        )


def name_in(reference: str) -> str:
    """Return the NAME of `NAME[@DIGEST]`."""
    return reference.partition("@")[0]


def _in_both(one: tuple[str, ...] | None, other: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """Keep the skills that both lists name, with every digest that either gives."""
    if one is None or other is None:
        return other if one is None else one
    names = {*map(name_in, one)} & {*map(name_in, other)}
    return tuple(dict.fromkeys(each for each in one + other if name_in(each) in names))


def with_model(settings: Settings, model: str) -> Settings:
    """Change the model. A new provider drops the old server's settings, so no key is missent."""
    if settings.model.partition(":")[0] in (model.partition(":")[0], "local"):
        return replace(settings, model=model)
    unset = dict.fromkeys(("base_url", "api_key_env", "context_tokens"))
    return replace(settings, model=model, model_options={}, headers={}, **unset)


def fix_for(error: msgspec.ValidationError, otherwise: str) -> str:
    """Say what to give for a value that is missing, or of the wrong type."""
    if str(error).startswith("Object missing required field"):
        return f"Set `{str(error).split('`')[1]}` too."
    wanted = {"bool": "true or false", "int": "a whole number", "float": "a number"}
    kind, has_type, _ = str(error).removeprefix("Expected `").partition("`, got ")
    plain = wanted.get(kind.removesuffix(" | null")) if has_type else None
    return f"Give {plain}." if plain else otherwise
