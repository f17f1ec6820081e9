"""Which values a run must never store or show: its secrets, and Skillyard's own keys."""

import os
import re
from urllib.parse import unquote

from skillyard.core.plugin_manifest import Manifest
from skillyard.core.plugins import manifests
from skillyard.core.redaction import Redactor
from skillyard.core.settings import Settings
from skillyard.models.providers import PROVIDERS, Provider

_SHORTEST_KEY = 10  # anything shorter is a stand-in such as "ollama", and an ordinary word
_OWN_KEYS = ("SKILLYARD_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_PASSWORD = re.compile(r"://[^:@/]*:([^@/]*)@|[?&]password=([^&]*)")


def redactor_for(settings: Settings) -> Redactor:
    grants = (settings, *settings.grants.values())
    values = {name: os.environ.get(name, "") for each in grants for name in each.secrets}
    holders: list[Provider | Manifest] = [*PROVIDERS.values(), *manifests(settings.plugins)]
    names = [name for holder in holders for name in holder.key_variables]
    names += filter(None, [settings.api_key_env, *_OWN_KEYS])
    keys = {name: os.environ.get(name, "") for name in names}
    if found := _PASSWORD.search(settings.database or os.environ.get("SKILLYARD_DATABASE", "")):
        keys["DATABASE_PASSWORD"] = unquote(found[1] or found[2] or "")
    return Redactor(values | {name: key for name, key in keys.items() if len(key) >= _SHORTEST_KEY})
