"""Lets a person who has set no model choose among those that are available here."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from skillyard.cli import questions, terminal
from skillyard.core import config_file
from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits, format_size
from skillyard.core.settings_sources import read_toml, user_file
from skillyard.models import providers
from skillyard.models.connect import ModelChoice, pending_download

_SHOWN = 12
_OLLAMA_SECONDS, _VENDOR_SECONDS = 1, 10


def offer_models(given: Mapping[str, Any], *is_scripted: bool) -> bool:
    """Ask which model to use, if there is more than the local one. Return whether one was saved.

    It asks nothing if any of `is_scripted`, the flags that mark a script, is set.
    """
    if any(is_scripted) or not terminal.is_interactive() or _is_decided(given):
        return False
    offers = {f"ollama:{name}": "in your Ollama" for name in _models_of("ollama")[:_SHOWN]}
    offers |= {prefix: f"with your {key}; it is paid for" for key, prefix in _keys().items()}
    if not offers:
        return False
    size = pending_download(ModelChoice("local"))
    download = f", after a download of {format_size(size)}" if size else ""
    offers["local"] = f"a small model on this machine{download}"
    terminal.note("No model is set. These are at hand:", bold=True)
    # Enter alone never spends money.
    default = next(name for name in offers if name not in providers.PROVIDERS)
    model = questions.choose("Which one?", offers, default=default)
    if model in providers.PROVIDERS:
        model = f"{model}:{_ask_for_name(model)}"
    config_file.put("model", [model])
    terminal.note(f"Saved model = {model} in {user_file()}.", dim=True)
    terminal.note("To change it: skillyard config set model NAME\n", dim=True)
    return True


def _is_decided(given: Mapping[str, Any]) -> bool:
    """Whether a model or its server is named, or may come from a bot."""
    saved = read_toml(user_file())
    return any(map(given.get, ("bot", "session", "latest"))) or any(
        given.get(name) or os.environ.get(f"SKILLYARD_{name.upper()}") or name in saved
        for name in ("model", "base_url", "api_key_env")
    )


def _keys() -> dict[str, str]:
    """Map each vendor's key that is set to the first provider that takes it."""
    found: dict[str, str] = {}
    for prefix, provider in providers.PROVIDERS.items():
        variable, key = providers.find_key(provider)
        if key and provider.needs_key:
            found.setdefault(variable, prefix)
    return found


def _ask_for_name(prefix: str) -> str:
    """Ask which of a provider's models to use. The provider is contacted only once chosen."""
    if names := _models_of(prefix):
        terminal.note(f"\nThe newest of {prefix}:", bold=True)
    else:
        terminal.warn(f"{prefix} did not list its models. Check the key, if the run fails too.")
    question = "Which one? Give its number, or any model's name" if names else "The model's name"
    name = questions.choose(question, dict.fromkeys(names[:_SHOWN], ""), takes_others=True)
    return name.removeprefix(f"{prefix}:")


def _models_of(prefix: str) -> list[str]:
    from skillyard.models.listing import list_models

    with suppress(SkillyardError):  # such as a bad OLLAMA_HOST, which need not stop another model
        endpoint = providers.resolve(f"{prefix}:any", None)
        seconds = _OLLAMA_SECONDS if prefix == "ollama" else _VENDOR_SECONDS
        return asyncio.run(list_models(endpoint, Limits(), seconds))
    return []
