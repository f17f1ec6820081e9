"""The commands that list plugins, and turn them on and off.

None opens a Skillyard: a plugin that stops one from opening must not stop its own disabling.
"""

import click
import msgspec

from skillyard.cli import options, terminal
from skillyard.core.plugin_manifest import Manifest
from skillyard.core.settings import load_settings, user_file
from skillyard.runtime.plugins import Plugins

_COLOURS = {"on": "green", "off": "yellow", "skipped": "red"}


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
    for warning in warnings:
        terminal.warn(warning)
    return Plugins(settings)


def _adds(manifest: Manifest) -> str:
    kinds = msgspec.structs.asdict(manifest.capabilities).items()
    return "; ".join(f"{kind}: {', '.join(names)}" for kind, names in kinds if names) or "empty"


def _warn_if_overridden(plugin_id: str, wanted: bool) -> None:
    if (plugin_id in load_settings({})[0].plugins) != wanted:
        terminal.warn(f"SKILLYARD_PLUGINS keeps it {'off' if wanted else 'on'} here.")
