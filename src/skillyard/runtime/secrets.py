"""Which values a run must never store or show: its secrets, and any model's key."""

import os

from skillyard.core.redaction import Redactor
from skillyard.core.settings import Settings
from skillyard.models.providers import PROVIDERS

_SHORTEST_KEY = 10  # anything shorter is a stand-in such as "ollama", and an ordinary word


def redactor_for(settings: Settings) -> Redactor:
    grants = (settings, *settings.skills.values())
    values = {name: os.environ.get(name, "") for each in grants for name in each.secrets}
    for name in {name for provider in PROVIDERS.values() for name in provider.key_variables}:
        if len(key := os.environ.get(name, "")) >= _SHORTEST_KEY:
            values[name] = key
    return Redactor(values)
