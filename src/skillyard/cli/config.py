"""`skillyard config` and `skillyard plugin`: the commands that edit the user's `config.toml`.

None opens a Skillyard, so that a plugin which keeps one from opening can still be disabled.
"""

from collections.abc import Iterator
from typing import Any

import click
import msgspec

from skillyard.api.config import Config, write
from skillyard.api.plugins import Plugins
from skillyard.cli import options, terminal
from skillyard.core import config_file
from skillyard.core.errors import SkillyardError
from skillyard.core.plugins import PluginManifest
from skillyard.core.settings_sources import load_settings, user_file

_COLOURS = {"on": "green", "off": "yellow", "skipped": "red"}


@click.group()
def config() -> None:
    """Read and change your settings."""


@config.command()
@click.argument("key", required=False)
@options.JSON
def get(key: str | None, as_json: bool) -> None:
    """Print the current value of the setting KEY, or of every setting."""
    terminal.warn(*load_settings({})[1])
    value = Config().get(key)
    if as_json:
        terminal.out_json({"key": key, "value": value})
    elif isinstance(value, dict):
        for line in _assignments(value, f"{key}." if key else ""):
            terminal.out(line)
    elif value is not None:
        for item in value if isinstance(value, list) else [value]:
            terminal.out(item if isinstance(item, str) else _json(item))


@config.command("set", context_settings={"ignore_unknown_options": True})  # as -1 is a value
@click.argument("key")
@click.argument("words", metavar="VALUE...", nargs=-1, required=True)
@options.JSON
def set_(key: str, words: tuple[str, ...], as_json: bool) -> None:
    """Set KEY in your config.toml.

    A KEY has dots between its parts: limits.rounds, model_options.seed. A list takes a VALUE for
    each item, and is replaced whole.
    """
    value = write(key, words)
    said = config_file.shown(key, value)
    if as_json:
        terminal.out_json({"key": key, "value": said, "path": str(user_file())})
    else:
        terminal.note(f"Set {key} = {_json(said)} in {user_file()}.")
    try:
        now = config_file.in_force(load_settings({})[0], key)
    except SkillyardError as error:  # another setting is bad; this one was written
        return terminal.warn(str(error))
    if now != value and not key.startswith("skill_dirs"):  # those differ once `~` is expanded
        instead = _json(config_file.shown(key, now))
        terminal.warn(f"A SKILLYARD_ variable or skillyard.toml makes it {instead} here.")
    return None


@config.command()
@click.argument("key")
@options.JSON
def unset(key: str, as_json: bool) -> None:
    """Remove KEY from your config.toml."""
    removed = Config().unset(key)
    if as_json:
        terminal.out_json({"key": key, "removed": removed, "path": str(user_file())})
    elif removed:
        terminal.note(f"Removed {key} from {user_file()}.")
    else:
        terminal.note(f"{key} is not set in {user_file()}.")


def _assignments(table: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, value in table.items():
        if value and isinstance(value, dict):
            yield from _assignments(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name} = {_json(value)}"


def _json(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


@click.group()
def plugin() -> None:
    """Turn installed plugins on and off."""


@plugin.command("list")
@options.JSON
def list_(as_json: bool) -> None:
    """List the plugins that are installed or enabled."""
    found = _plugins().list()
    if as_json:
        rows = [msgspec.structs.asdict(info) | {"status": info.status} for info in found]
        return terminal.out_json({"plugins": rows})
    if not found:
        return terminal.note("No plugins are installed.")
    for info in found:
        terminal.out(f"{info.status:9}", end="", fg=_COLOURS[info.status])
        terminal.out(f"{info.id} {info.manifest.version}" if info.manifest else info.id, bold=True)
        if info.manifest:
            for line in filter(None, [info.manifest.description, _adds(info.manifest)]):
                terminal.out(f"{'':9}{' '.join(line.split())}")
        if info.problem:
            terminal.out(f"{'':9}{info.problem.message}")
            terminal.out(f"{'':9}fix: {info.problem.fix}", dim=True)
    return None


@plugin.command()
@click.argument("plugin_id", metavar="ID")
@options.JSON
def enable(plugin_id: str, as_json: bool) -> None:
    """Turn a plugin on. Its code runs with all your rights, outside the sandbox."""
    info = _plugins().enable(plugin_id)
    if as_json:
        terminal.out_json(info)
    elif info.manifest:
        terminal.note(f"Enabled {info.id} {info.manifest.version} ({_adds(info.manifest)}).")
    _warn_if_overridden(plugin_id, True)


@plugin.command()
@click.argument("plugin_id", metavar="ID")
@options.JSON
def disable(plugin_id: str, as_json: bool) -> None:
    """Turn a plugin off. Its package and all data stay."""
    changed = _plugins().disable(plugin_id)
    if as_json:
        terminal.out_json({"id": plugin_id, "enabled": False, "changed": changed})
    elif changed:
        terminal.note(f"Disabled {plugin_id}. Nothing was deleted.")
    else:
        terminal.note(f"{plugin_id} is not enabled in {user_file()}.")
    _warn_if_overridden(plugin_id, False)


def _plugins() -> Plugins:
    settings, warnings = load_settings({})
    terminal.warn(*warnings)
    return Plugins(settings)


def _adds(manifest: PluginManifest) -> str:
    kinds = msgspec.structs.asdict(manifest.capabilities).items()
    return "; ".join(f"{kind}: {', '.join(names)}" for kind, names in kinds if names) or "empty"


def _warn_if_overridden(plugin_id: str, wanted: bool) -> None:
    if (plugin_id in load_settings({})[0].plugins) != wanted:
        terminal.warn(f"SKILLYARD_PLUGINS keeps it {'off' if wanted else 'on'} here.")
