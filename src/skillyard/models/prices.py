"""Finds a model's price, and works out what one call of it costs."""

import ipaddress
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import urlsplit

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.messages import Usage
from skillyard.core.settings import Price, Settings
from skillyard.models import providers
from skillyard.models.price_list import Tier, look_up

FREE = (Tier(Price(0, 0)),)
SCRIPTED = "scripted"
"""The name of `testing.ScriptedModel`, which costs nothing."""


def tiers_for(settings: Settings, own_model: bool = False) -> Sequence[Tier]:
    """Return the model's prices, or none if they are unknown. `own_model` is a host's object."""
    prefix, _, model = settings.model.partition(":")
    if price := settings.prices.get(settings.model):
        return (Tier(price),)
    if own_model:
        return FREE if settings.model == SCRIPTED else ()
    if prefix not in providers.PREFIXES:
        return ()
    if prefix == "local":
        return FREE
    url = providers.resolve(settings.model, settings.base_url, settings.api_key_env).address
    if prefix == "ollama":  # it passes a cloud model's calls on, to a paid service
        is_cloud = model.endswith((":cloud", "-cloud"))
        return FREE if _is_nearby(urlsplit(url).hostname or "") and not is_cloud else ()
    # A vendor's own URL variable names a way to that vendor, as it does for the key.
    urls = [url] if settings.base_url else [url, providers.PROVIDERS[prefix].base_url]
    if not (urls := [each for each in urls if each.startswith("https:")]):
        return ()
    entry, options = look_up(model, urls), settings.model_options.items()
    return () if any(each.items() <= options for each in entry.variants) else entry.tiers


def tier_of(tiers: Sequence[Tier], input_tokens: int, now: datetime | None = None) -> Tier:
    now = now or datetime.now(UTC)
    return next((each for each in reversed(tiers) if each.covers(input_tokens, now)), tiers[0])


def cost_of(usage: Usage, tiers: Sequence[Tier], now: datetime | None = None) -> float | None:
    """Return what one call cost, or None if its server did not count its tokens."""
    tier = tier_of(tiers, usage.input_tokens, now)
    price, read, written = tier.price, usage.cached_tokens, usage.cache_write_tokens
    if not usage.input_tokens and any(msgspec.structs.astuple(price)):
        return None
    millionths = (
        max(0, usage.input_tokens - read - written) * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    )
    return round(millionths / 1e6 + tier.per_call, 12)


def unknown_price(model: str, limit: str = "a limit on cost") -> SkillyardError:
    key = shlex.quote(f"prices.{model}.input")
    return bad_input(
        "price_unknown",
        f"The price of {model} at this server is not known, so {limit} cannot be used.",
        "Give your own in the setting `prices`, in US dollars for a million tokens:"
        f" `skillyard config set {key} N`, and the same for `output`.",
    )


def _is_nearby(host: str) -> bool:
    """Whether `host` is this machine, or on its own network. Nothing is looked up."""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".internal", ".lan"))
