"""Which values a run must never store or show: its secrets, and any model's or plugin's key."""

import os

from skillyard.core.plugin_manifest import Manifest
from skillyard.core.plugins import manifests
from skillyard.core.redaction import Redactor
from skillyard.core.settings import Settings
from skillyard.models.providers import PROVIDERS, Provider

_SHORTEST_KEY = 10  # anything shorter is a stand-in such as "ollama", and an ordinary word


def redactor_for(settings: Settings) -> Redactor:
    grants = (settings, *settings.grants.values())
    values = {name: os.environ.get(name, "") for each in grants for name in each.secrets}
    holders: list[Provider | Manifest] = [*PROVIDERS.values(), *manifests(settings.plugins)]
    for name in {name for holder in holders for name in holder.key_variables}:
        if len(key := os.environ.get(name, "")) >= _SHORTEST_KEY:
            values[name] = key
    return Redactor(values)
