"""The commands that read and change settings."""

from collections.abc import Iterator
from typing import Any

import click
import msgspec

from skillyard.cli import options, terminal
from skillyard.core import config_file
from skillyard.core.errors import SkillyardError
from skillyard.core.settings import load_settings, user_file
from skillyard.runtime.config import Config, write


@click.group()
def config() -> None:
    """Read and change your settings."""


@config.command()
@click.argument("key", required=False)
@options.JSON
def get(key: str | None, as_json: bool) -> None:
    """Print the value of KEY that is in force here, or every setting."""
    for warning in load_settings({})[1]:
        terminal.warn(warning)
    value = Config().get(key)
    if as_json:
        terminal.out_json({"key": key, "value": value})
    elif isinstance(value, dict):
        for line in _assignments(value, f"{key}." if key else ""):
            terminal.out(line)
    elif value is not None:
        for item in value if isinstance(value, list) else [value]:
            terminal.out(item if isinstance(item, str) else _spelled(item))


@config.command("set", context_settings={"ignore_unknown_options": True})  # as -1 is a value
@click.argument("key")
@click.argument("words", metavar="VALUE...", nargs=-1, required=True)
@options.JSON
def set_(key: str, words: tuple[str, ...], as_json: bool) -> None:
    """Set KEY in your config.toml.

    A KEY has dots between its parts: limits.rounds, grants.pdf.secrets. A list takes a VALUE for
    each item, and is replaced whole.
    """
    value = write(key, words)
    said = config_file.shown(key, value)
    if as_json:
        terminal.out_json({"key": key, "value": said, "path": str(user_file())})
    else:
        terminal.note(f"Set {key} = {_spelled(said)} in {user_file()}.")
    try:
        now = config_file.in_force(load_settings({})[0], key)
    except SkillyardError as error:  # about another setting: this one is written
        return terminal.warn(str(error))
    if now != value and not key.startswith("skill_dirs"):  # whose `~` is expanded by now
        instead = _spelled(config_file.shown(key, now))
        terminal.warn(f"A SKILLYARD_ variable or skillyard.toml makes it {instead} here.")
    return None


@config.command()
@click.argument("key")
@options.JSON
def unset(key: str, as_json: bool) -> None:
    """Take KEY out of your config.toml."""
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
            yield f"{prefix}{name} = {_spelled(value)}"


def _spelled(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
