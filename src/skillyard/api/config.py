"""`Skillyard.config`: reads and writes settings by dotted key."""

from collections.abc import Sequence
from typing import Any

from skillyard.core import config_file
from skillyard.core.errors import SkillyardError
from skillyard.core.settings_sources import load_settings
from skillyard.sandbox.select import check_sandbox


class Config:
    """Reads and writes settings by a dotted key, such as `limits.rounds`.

    Changes go to the user's `config.toml`, so they apply to the next Skillyard, not to this one.
    """

    def get(self, key: str | None = None) -> Any:
        """Return the current value of one setting, or of all, as plain data."""
        return config_file.shown(key, config_file.in_force(load_settings({})[0], key))

    def set(self, key: str, value: Any) -> None:
        """Write a setting. A list is replaced whole."""
        write(key, config_file.words_for(key, value))

    def unset(self, key: str) -> bool:
        """Remove a setting, and return whether it was there."""
        return config_file.remove(key)


def write(key: str, words: Sequence[str]) -> Any:
    """Parse a setting's value from command-line words, check it, write it, and return it."""
    _check_grants(key, words)
    if key in ("model", "base_url") and len(words) == 1:
        _check_model(key, words[0])
    if key == "sandbox" and len(words) == 1:
        check_sandbox(words[0], _enabled_plugins())
    return config_file.put(key, words)


def _check_grants(name: str, words: Sequence[str]) -> None:
    """Check the syntax of hosts and packages, which the settings hold as any text."""
    from skillyard.packages.names import check_packages
    from skillyard.sandbox.proxy.hosts import check_hosts

    if check := {"allow_hosts": check_hosts, "packages": check_packages}.get(name):
        check(words)


def _check_model(key: str, value: str) -> None:
    """Check this one value. The API key, the extra and the other setting may be set later."""
    from skillyard.models import connect

    if key == "model":
        choice, own_code = connect.ModelChoice(value, plugins=_enabled_plugins()), "model_not_found"
    else:
        choice, own_code = connect.ModelChoice("openai-chat:any", value), "base_url_invalid"
    try:
        connect.check(choice)
    except SkillyardError as error:
        if error.code == own_code:
            raise


def _enabled_plugins() -> tuple[str, ...]:
    try:
        return load_settings({})[0].plugins
    except SkillyardError:  # a bad setting must not block the fix for it
        return ()
