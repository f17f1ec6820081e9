"""Which plugins there are, which are enabled, and the tools that those add."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import msgspec

from skillyard.core import plugins
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.plugins import Capabilities, PluginManifest
from skillyard.core.settings import SANDBOXES, Settings
from skillyard.models.providers import PREFIXES
from skillyard.tools.built_in import reserved_names
from skillyard.tools.tool import Tool

_KINDS = {"tools": "tool", "models": "model prefix", "sandboxes": "sandbox"}
_CONFLICT = "plugin_conflict"


class PluginInfo(msgspec.Struct, frozen=True):
    id: str
    enabled: bool
    manifest: PluginManifest | None
    """None if it cannot be read."""
    problem: Failure | None
    """For a plugin that is off, only a problem with its manifest."""
    left_out: Capabilities = Capabilities()
    """Its names that have another owner. The rest of it works."""

    @property
    def status(self) -> Literal["on", "off", "skipped"]:
        if not self.enabled:
            return "off"
        return "skipped" if self.problem and self.problem.code != _CONFLICT else "on"


def plugin_tools(settings: Settings, taken: Collection[str]) -> tuple[list[Tool], list[str]]:
    """The tools of the enabled plugins, and a warning for all that is skipped or left out."""
    tools: list[Tool] = []
    warnings = []
    for info in enabled_plugins(settings.plugins, taken):
        if info.problem:
            warnings.append(" ".join(explained(info.id, info.problem)))
        if info.status == "on":
            provided = plugins.load(info.id).tools
            tools += [each for name, each in provided.items() if name not in info.left_out.tools]
    return tools, warnings


def enabled_plugins(enabled: Sequence[str], taken: Collection[str] = ()) -> Iterator[PluginInfo]:
    """Load each plugin. A name that Skillyard does not use goes to the first that declares it.

    It keeps the name even if it fails to load, or its calls would go to another plugin's code.
    """
    used = {
        "tools": {*reserved_names(), *taken},
        "models": set(PREFIXES),
        "sandboxes": set(SANDBOXES),
    }
    for plugin_id in dict.fromkeys(enabled):
        info = plugin_info(plugin_id, True)
        yield _loaded(info, _claim(info.manifest.capabilities, used)) if info.manifest else info


def explained(plugin_id: str, problem: Failure) -> tuple[str, str]:
    """What became of an enabled plugin, and what to do about it."""
    outcome = "That is left out." if problem.code == _CONFLICT else "It is skipped."
    fix = f"{problem.fix} `skillyard plugin disable {plugin_id}` turns it off."
    return f"{problem.message} {outcome}", fix


def plugin_info(plugin_id: str, enabled: bool) -> PluginInfo:
    try:
        return PluginInfo(plugin_id, enabled, plugins.manifest_of(plugin_id), None)
    except SkillyardError as error:
        return PluginInfo(plugin_id, enabled, None, error.failure)


def _claim(wanted: Capabilities, used: dict[str, set[str]]) -> Capabilities:
    """Add the `wanted` names to `used`, and return those that were taken already."""
    clashes = {}
    for kind, names in msgspec.structs.asdict(wanted).items():
        clashes[kind] = tuple(name for name in names if name in used[kind])
        used[kind].update(names)
    return Capabilities(**clashes)


def _loaded(info: PluginInfo, left_out: Capabilities) -> PluginInfo:
    try:
        plugins.load(info.id)
    except SkillyardError as error:
        return msgspec.structs.replace(info, problem=error.failure)
    clashes = [f"{noun} '{n}'" for kind, noun in _KINDS.items() for n in getattr(left_out, kind)]
    if not clashes:
        return info
    message = f"The plugin '{info.id}' wants what is taken: the {', the '.join(clashes)}."
    problem = Failure(_CONFLICT, message, "Do without one of the two owners.")
    return msgspec.structs.replace(info, problem=problem, left_out=left_out)
