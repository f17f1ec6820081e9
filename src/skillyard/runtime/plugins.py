"""Which plugins there are, which are enabled, and the tools that those add."""

import builtins
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import msgspec

from skillyard.core import config_file, plugins
from skillyard.core.errors import Failure, SkillyardError, bad_input, did_you_mean
from skillyard.core.plugin_manifest import Capabilities, Manifest
from skillyard.core.settings import SANDBOXES, Settings, read_toml, user_file
from skillyard.models.providers import PREFIXES
from skillyard.tools.built_in import BUILT_IN
from skillyard.tools.submit import SUBMIT
from skillyard.tools.tool import Tool

_KINDS = {"tools": "tool", "models": "model prefix", "sandboxes": "sandbox"}


class PluginInfo(msgspec.Struct, frozen=True):
    id: str
    enabled: bool
    manifest: Manifest | None
    """None if it cannot be read."""
    problem: Failure | None
    """Why it is skipped, or would be. Of one that is off, only the manifest is looked at."""

    @property
    def status(self) -> Literal["on", "off", "skipped"]:
        return "off" if not self.enabled else "skipped" if self.problem else "on"


class Plugins:
    """`enable` and `disable` edit the user's `config.toml`, and so count for the next Skillyard."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def list(self) -> builtins.list[PluginInfo]:
        """All that are installed or enabled. The code of one that is off is not imported."""
        enabled = self._settings.plugins
        off = (_examine(each, False) for each in plugins.installed() if each not in enabled)
        return sorted([*enabled_plugins(enabled), *off], key=lambda info: info.id)

    def enable(self, plugin_id: str) -> PluginInfo:
        """It is loaded first, and one that would be skipped is refused."""
        plugins.load(plugin_id)
        wanted = [*dict.fromkeys([*_in_user_file(), plugin_id])]
        info = next(each for each in enabled_plugins(wanted) if each.id == plugin_id)
        if problem := info.problem:
            raise SkillyardError(problem.code, problem.message, problem.fix)
        config_file.put("plugins", wanted)
        return info

    def disable(self, plugin_id: str) -> bool:
        """Whether it was enabled there. Nothing is deleted, and none of its code is imported."""
        before = _in_user_file()
        if plugin_id in before:
            config_file.put("plugins", [each for each in before if each != plugin_id])
        elif plugin_id not in (known := [*before, *self._settings.plugins, *plugins.installed()]):
            fix = f"{did_you_mean(plugin_id, known)}`skillyard plugin list` lists them."
            raise bad_input("plugin_not_found", f"There is no plugin {plugin_id!r}.", fix)
        return plugin_id in before


def plugin_tools(settings: Settings, taken: Collection[str]) -> tuple[list[Tool], list[str]]:
    """The tools of the enabled plugins, and a warning for each plugin that is skipped."""
    tools: list[Tool] = []
    warnings = []
    for info in enabled_plugins(settings.plugins, taken):
        if info.problem:
            warnings.append(f"{info.problem.message} It is skipped. {skipped_fix(info)}")
        else:
            tools += plugins.load(info.id).tools.values()
    return tools, warnings


def enabled_plugins(enabled: Sequence[str], taken: Collection[str] = ()) -> Iterator[PluginInfo]:
    """Loads each. A name stays with its first owner, and a later plugin that has it is skipped."""
    used = {
        "tools": {*BUILT_IN, SUBMIT, *taken},
        "models": set(PREFIXES),
        "sandboxes": set(SANDBOXES),
    }
    for plugin_id in dict.fromkeys(enabled):
        yield _examine(plugin_id, True, used)


def skipped_fix(info: PluginInfo) -> str:
    fix = info.problem.fix if info.problem else ""
    return f"{fix} `skillyard plugin disable {info.id}` turns it off."


def _examine(plugin_id: str, enabled: bool, used: dict[str, set[str]] | None = None) -> PluginInfo:
    manifest = None
    try:
        manifest = plugins.manifest_of(plugin_id)
        if used is not None:
            _claim(plugin_id, manifest.capabilities, used)
            plugins.load(plugin_id)
    except SkillyardError as error:
        return PluginInfo(plugin_id, enabled, manifest, error.failure)
    return PluginInfo(plugin_id, enabled, manifest, None)


def _claim(plugin_id: str, capabilities: Capabilities, used: dict[str, set[str]]) -> None:
    for kind, noun in _KINDS.items():
        if clash := used[kind].intersection(getattr(capabilities, kind)):
            message = f"The plugin '{plugin_id}' has a {noun} '{min(clash)}', a name that is taken."
            raise SkillyardError("plugin_conflict", message, "Do without one of the two.")
    for kind in _KINDS:
        used[kind].update(getattr(capabilities, kind))


def _in_user_file() -> list[str]:
    """Not those in force: an id from a variable or an argument must not become lasting."""
    try:
        return msgspec.convert(read_toml(user_file()).get("plugins", []), list[str])
    except msgspec.ValidationError as error:
        message = f"A bad setting in {user_file()}: plugins: {error}."
        raise bad_input("settings_invalid", message, "Correct it.") from None
