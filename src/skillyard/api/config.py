"""`Skillyard.config`: settings by dotted key, and the checks before one is written."""

from collections.abc import Sequence
from typing import Any

from skillyard.core import config_file
from skillyard.core.errors import SkillyardError
from skillyard.core.settings import load_settings
from skillyard.sandbox.select import check_sandbox


class Config:
    """It edits the user's `config.toml`, and so counts for the next Skillyard."""

    def get(self, key: str | None = None) -> Any:
        """What the files and variables make of one setting now, or of all. It is plain data."""
        return config_file.shown(key, config_file.in_force(load_settings({})[0], key))

    def set(self, key: str, value: Any) -> None:
        """A list is replaced whole."""
        write(key, config_file.words_for(key, value))

    def unset(self, key: str) -> bool:
        """Whether it was there."""
        return config_file.remove(key)


def write(key: str, words: Sequence[str]) -> Any:
    """Check and write the value that `words` spell, and return it."""
    _check_grants(key.rpartition(".")[2], words)
    if key in ("model", "base_url") and len(words) == 1:
        _check_model(key, words[0])
    if key == "sandbox" and len(words) == 1:
        check_sandbox(words[0], _enabled_plugins())
    return config_file.put(key, words)


def _check_grants(name: str, words: Sequence[str]) -> None:
    """To the settings these are any text. The sandbox has their grammar."""
    from skillyard.packages.names import check_packages
    from skillyard.sandbox.proxy.hosts import check_hosts

    if check := {"allow_hosts": check_hosts, "packages": check_packages}.get(name):
        check(words)


def _check_model(key: str, value: str) -> None:
    """The value alone: a key, an extra or the other of the two settings may come later."""
    from skillyard.models import connect

    if key == "model":
        choice, at_fault = connect.ModelChoice(value, plugins=_enabled_plugins()), "model_not_found"
    else:
        choice, at_fault = connect.ModelChoice("openai-chat:any", value), "base_url_invalid"
    try:
        connect.check(choice)
    except SkillyardError as error:
        if error.code == at_fault:
            raise


def _enabled_plugins() -> tuple[str, ...]:
    try:
        return load_settings({})[0].plugins
    except SkillyardError:  # a bad setting must not stand in the way of mending one
        return ()
