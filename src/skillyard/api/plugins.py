"""`Skillyard.plugins`: lists plugins, and turns them on and off."""

import builtins

import msgspec

from skillyard.core import config_file, plugins
from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.settings import Settings
from skillyard.core.settings_sources import read_toml, user_file
from skillyard.runtime.plugins import PluginInfo, enabled_plugins, plugin_info


class Plugins:
    """Turns installed plugins on and off.

    `enable` and `disable` edit the user's `config.toml`, so they apply to the next Skillyard.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def list(self) -> builtins.list[PluginInfo]:
        """List the plugins that are installed or enabled. Those that are off are not imported."""
        enabled = self._settings.plugins
        off = (plugin_info(each, False) for each in plugins.installed() if each not in enabled)
        return sorted([*enabled_plugins(enabled), *off], key=lambda info: info.id)

    def enable(self, plugin_id: str) -> PluginInfo:
        """Turn a plugin on. It is loaded first, and refused if it has a problem."""
        plugins.load(plugin_id)
        with config_file.editing() as document:
            wanted = [*dict.fromkeys([*_in_user_file(), plugin_id])]
            info = next(each for each in enabled_plugins(wanted) if each.id == plugin_id)
            if problem := info.problem:
                raise SkillyardError(problem.code, problem.message, problem.fix)
            document["plugins"] = wanted
        return info

    def disable(self, plugin_id: str) -> bool:
        """Turn a plugin off without importing it, and return whether it was on in the file."""
        with config_file.editing() as document:
            if plugin_id in (before := _in_user_file()):
                document["plugins"] = [each for each in before if each != plugin_id]
                return True
        if plugin_id not in (known := [*before, *self._settings.plugins, *plugins.installed()]):
            fix = f"{did_you_mean(plugin_id, known)}`skillyard plugin list` lists them."
            raise bad_input("plugin_not_found", f"There is no plugin {plugin_id!r}.", fix)
        return False


def _in_user_file() -> list[str]:
    """Read the enabled ids from the file alone, so that no id from a variable is saved to it."""
    try:
        return msgspec.convert(read_toml(user_file()).get("plugins", []), list[str])
    except msgspec.ValidationError as error:
        message = f"A bad setting in {user_file()}: plugins: {error}."
        raise bad_input("settings_invalid", message, "Correct it.") from None
