"""Finds the agent plugins in a source: their skills, servers and shared files.

These are Claude Code's, Codex's and those of Agent Plugins 1.0, not Skillyard's Python extensions.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import msgspec

from skillyard.core.text import shorten
from skillyard.skills.agent_plugin import HOST_MANIFESTS, MANIFEST, SHARED
from skillyard.skills.front_matter import as_list
from skillyard.skills.install.marketplace import MARKETPLACES, Listing, inside, listings
from skillyard.skills.lock import AgentPlugin, Source

ReadJson = Callable[[str], dict[str, Any]]
"""Gives the object in a file of the source, or an empty one."""

# Each part that only another host runs: its key in a manifest, and its usual files.
_NOT_RUN = {
    "hooks": ("hooks", r"(hooks/)?hooks\.json"),
    "commands": ("commands", r"commands/.+\.md"),
    "agents": ("agents", r"agents/.+\.md"),
    "LSP servers": ("lspServers", r"\.lsp\.json"),
    "output styles": ("outputStyles", r"output-styles/.+"),
    "monitors": ("monitors", r"monitors/.+"),
    "workflows": ("workflows", r"workflows/.+\.js"),
    "apps": ("apps", r"\.app\.json"),
    "settings": ("userConfig", r"settings\.json"),
    "extensions": ("extensions", r"(com|dev|io|org)\.[\w.-]+/.+"),
}
# Files that no skill uses. If skills carried them, a change to one would end the user's trust.
_NOT_SHARED = re.compile(
    r"(?i)(readme|changelog)[^/]*|skillyard\.lock|\.(?!(claude|codex)-plugin/plugin\.json).*"
)
_REACHED_FROM_ABOVE = re.compile(r"(?:\.\.|parents?(?:\[\d\])?|(?i:root))\W{1,16}(\w[\w./-]*)")


class Plugin(msgspec.Struct, frozen=True):
    origin: AgentPlugin
    skills: tuple[str, ...]
    """The folders of the source that are its skills, or hold them."""
    servers: dict[str, Any]
    not_run: tuple[str, ...]

    @property
    def warnings(self) -> list[str]:
        text = f"Skillyard does not run these parts of the plugin '{self.origin.name}': "
        return [f"{text}{', '.join(self.not_run)}."] if self.not_run else []

    @property
    def without_skills(self) -> list[str]:
        """Notes for a plugin that has no skill, with the commands that add its MCP servers."""
        notes = [f"The plugin '{self.origin.name}' has no skill."]
        for name, server in list(self.servers.items())[:20]:
            if words := _add_arguments(server):
                line = shorten(shlex.join(["skillyard", "mcp", "add", name, *words]), 1000)
                notes.append(f"For its server, run `{line}`.")
        if any("PLUGIN_ROOT" in note for note in notes):
            notes.append("Clone the plugin first, and write its folder in place of the variable.")
        return [*notes, *self.warnings]


class Plugins:
    """The plugins whose files are in one source, and those that its marketplaces list."""

    def __init__(self, source: Source, paths: Collection[str], read: ReadJson) -> None:
        self._paths, self._read = paths, read
        self.listed: dict[str, Listing] = {}
        for folder, path in _named(paths, MARKETPLACES):
            for each in listings(read(path), folder, source):
                self.listed.setdefault(each.name, each)
        here = [each for each in self.listed.values() if not (each.repository or each.refusal)]
        roots = {folder for folder, _ in _named(paths, HOST_MANIFESTS)}
        roots |= {folder for folder, path in _named(paths, [MANIFEST]) if _is_portable(read(path))}
        unlisted = sorted(roots - {each.path for each in here})
        self.all = [self._plugin(each) for each in (*here, *(Listing("", at) for at in unlisted))]

    def adopt(self, listing: Listing, marketplace: Source | None) -> Plugin:
        """Register a folder as the plugin that another source's marketplace lists there."""
        fields = {key: listing.fields[key] for key in listing.fields if key != "mcpServers"}
        plugin = self._plugin(Listing(listing.name, listing.path, fields), marketplace)
        if "mcpServers" in listing.fields:  # `sync` does not read the marketplace
            not_run = (*plugin.not_run, "servers that only the marketplace declares")
            plugin = msgspec.structs.replace(plugin, not_run=not_run)
        self.all.insert(0, plugin)
        return plugin

    def named(self, name: str) -> Plugin | None:
        return next((each for each in self.all if each.origin.name == name), None)

    def _manifest(self, root: str) -> dict[str, Any]:
        """Merge a plugin's manifests: it may have one for each host."""
        *hosts, portable = (
            self._read(posixpath.join(root, n)) for n in (*HOST_MANIFESTS, MANIFEST)
        )
        found = [*hosts, portable] if _is_portable(portable) else hosts
        return {key: value for each in reversed(found) for key, value in each.items()}

    def _plugin(self, listing: Listing, marketplace: Source | None = None) -> Plugin:
        root, manifest = listing.path, self._manifest(listing.path)
        name = listing.name or shorten(str(manifest.get("name") or root or "plugin"), 80)
        skills = _folders(root, listing.fields.get("skills")) or _folders(
            root, ["skills", *as_list(manifest.get("skills"))]
        )
        servers: dict[str, Any] = {}
        declared = (as_list(each.get("mcpServers")) for each in (manifest, listing.fields))
        for item in ("mcp.json", ".mcp.json", *(item for items in declared for item in items)):
            path = inside(root, item) if isinstance(item, str) else None
            match self._read(path) if path else item:
                case {"mcpServers": dict(found)} | dict(found):
                    servers |= {key: found[key] for key in found if isinstance(found[key], dict)}
        own = list(relative_to(root, self._paths))
        not_run = tuple(
            part
            for part, (key, files) in _NOT_RUN.items()
            if manifest.get(key)
            or listing.fields.get(key)
            or any(map(re.compile(files).fullmatch, own))
        )
        return Plugin(AgentPlugin(name, root, marketplace), skills, servers, not_run)


def shared_paths(paths: Collection[str], skill_folders: Collection[str], root: str) -> list[str]:
    """List what the skills of the plugin in `root` share, by its paths from there."""
    plugins = (folder for folder, _ in _named(paths, HOST_MANIFESTS))
    apart = tuple(f"{at}/" for at in relative_to(root, {*skill_folders, *plugins}))
    return [
        path
        for path in relative_to(root, paths)
        if not (path.startswith(apart) or path.lower() == "skill.md" or _NOT_SHARED.fullmatch(path))
    ]


def uses_shared(plugin: Plugin, files: Mapping[str, bytes], shared: Collection[str]) -> bool:
    """Whether a skill's files name its plugin's, or the plugin starts a server from them."""
    if any("command" in server for server in plugin.servers.values()):
        return True
    text = b"\n".join(data for data in files.values() if b"\0" not in data).decode(errors="replace")
    known = {*shared, *map(posixpath.dirname, shared)}
    reached = (path.rstrip("./") for path in _REACHED_FROM_ABOVE.findall(text))
    if re.search("PLUGIN_(ROOT|DATA)", text) or any({p, f"skills/{p}"} & known for p in reached):
        return True
    named = {word.removeprefix("./").rstrip(".") for word in re.findall(r"[\w./-]+", text)}
    return any("/" in path and path not in files for path in named.intersection(shared))


def relative_to(folder: str, paths: Collection[str]) -> Iterator[str]:
    prefix = posixpath.join(folder, "")
    return (path.removeprefix(prefix) for path in paths if path.startswith(prefix) and path)


def _named(paths: Collection[str], names: Collection[str]) -> list[tuple[str, str]]:
    """Find each file of these names, and the folder that it describes. Shallowest first."""
    found = (
        (path.removesuffix(name).rstrip("/"), path)
        for name in names
        for path in paths
        if f"/{path}".endswith(f"/{name}") and f"/{SHARED}" not in f"/{path}"
    )
    return sorted(found, key=lambda each: len(each[0]))


def _is_portable(manifest: dict[str, Any]) -> bool:
    """Whether a `plugin.json` is of Agent Plugins 1.0. Many other programs use that name too."""
    return "agent-plugins" in str(manifest.get("$schema"))


def _folders(root: str, given: object) -> tuple[str, ...]:
    found = (inside(root, each) for each in as_list(given) if isinstance(each, str))
    return tuple(folder for folder in found if folder is not None)


def _add_arguments(server: dict[str, Any]) -> list[str]:
    """Spell a server as `mcp add` takes it."""

    def flags(flag: str, key: str, between: str) -> list[str]:
        pairs = server[key].items() if isinstance(server.get(key), dict) else ()
        return [word for name, value in pairs for word in (flag, f"{name}{between}{value}")]

    match server:
        case {"url": str(url)}:
            older = ["--sse"] if server.get("type") == "sse" else []
            return [url, *older, *flags("--header", "headers", ": ")]
        case {"command": str(command)}:
            arguments = map(str, as_list(server.get("args", [])))
            return [*flags("--env", "env", "="), "--", command, *arguments]
    return []
