"""Looks a model up in the price list that genai-prices comes with. Nothing is fetched.

That package is slow to import and large in memory, so each entry is kept in a file of its own.
"""

import hashlib
import re
from contextlib import suppress
from datetime import date, datetime, time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from skillyard.core.fs.write import private_folder, write_file
from skillyard.core.paths import cache_dir
from skillyard.core.settings import Price

_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


class Tier(msgspec.Struct, frozen=True):
    """A price, and the calls that it is for. It covers all their tokens."""

    price: Price
    per_call: float = 0
    from_tokens: int = 0
    """The least input tokens that it is for."""
    from_date: date = date.min
    hours: tuple[time, time] | None = None
    """The times of day that it is for, in UTC. They may span midnight."""

    def covers(self, input_tokens: int, now: datetime) -> bool:
        start, end = self.hours or (time.min, time.max)
        has_begun, has_ended = now.time() >= start, now.time() >= end
        in_hours = has_begun and not has_ended if start <= end else has_begun or not has_ended
        return in_hours and input_tokens >= self.from_tokens and now.date() >= self.from_date


class Entry(msgspec.Struct, frozen=True):
    tiers: tuple[Tier, ...] = ()
    """The last that covers a call is its price. With none, the price is unknown."""
    variants: tuple[dict[str, str], ...] = ()
    """Options that have other prices, such as a `service_tier`."""


def look_up(model: str, urls: list[str]) -> Entry:
    """Return the model's entry with the vendor of the first of `urls` that is a vendor's."""
    spec = find_spec("genai_prices")
    installed = Path(str(spec and spec.origin)).with_name("data.py").stat()
    key = repr((model, urls, installed.st_size, installed.st_mtime_ns))
    path = cache_dir() / "prices" / hashlib.sha256(key.encode()).hexdigest()[:32]
    with suppress(OSError, ValueError):
        return msgspec.json.decode(path.read_bytes(), type=Entry)
    entry = read_entry(model, urls)
    with suppress(OSError):
        private_folder(path.parent)
        write_file(path, msgspec.json.encode(entry))
    return entry


def read_entry(model: str, urls: list[str]) -> Entry:
    from genai_prices.data import providers
    from genai_prices.types import ConditionalPrice

    vendor = next((p for url in urls for p in providers if re.match(p.api_pattern, url)), None)
    if not (found := vendor and vendor.find_model(model, all_providers=providers)):
        return Entry()
    prices = found.prices
    periods = prices if isinstance(prices, list) else [ConditionalPrice(prices=prices)]
    if any(each.prices.input_mtok is None or each.prices.output_mtok is None for each in periods):
        return Entry((Tier(Price(0, 0)),) if model.endswith(":free") else ())
    tiers = [tier for each in periods for tier in _tiers(each.prices, each.constraint)]
    return Entry(tuple(tiers), tuple(each.when for each in found.price_variants or ()))


def _tiers(prices: Any, when: Any) -> list[Tier]:
    rates = [getattr(prices, name) for name in _RATES]
    starts = {0, *(tier.start + 1 for rate in rates for tier in getattr(rate, "tiers", ()))}
    hours = None
    if hasattr(when, "start_time"):
        hours = when.start_time.replace(tzinfo=None), when.end_time.replace(tzinfo=None)
    return [
        Tier(
            Price(*(_rate_at(start, rate) for rate in rates)),
            float(prices.requests_kcount or 0) / 1000,
            start,
            getattr(when, "start_date", date.min),
            hours,
        )
        for start in sorted(starts)
    ]


def _rate_at(tokens: int, rate: Any) -> Any:
    if hasattr(rate, "tiers"):
        rate = [rate.base, *(tier.price for tier in rate.tiers if tokens > tier.start)][-1]
    return None if rate is None else float(rate)
