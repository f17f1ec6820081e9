"""What a run has spent, and the price of its model."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from skillyard.core.events import Event, ReplyDiscarded, RunStarted, Settled, facts_of
from skillyard.core.judgement import Judgement
from skillyard.core.messages import NO_USAGE, AssistantMessage, Usage
from skillyard.core.settings import Settings
from skillyard.models.price_list import Tier
from skillyard.models.prices import tiers_for, unknown_price


def usage_of(events: Sequence[Event]) -> Usage:
    """Add up a run's model calls, each at the cost that was recorded with it."""
    results = (each.result for each in facts_of(events, Settled))
    replies = [each for each in results if isinstance(each, AssistantMessage | Judgement)]
    return sum((each.usage for each in (*replies, *facts_of(events, ReplyDiscarded))), NO_USAGE)


def daily_cap(run: RunStarted, host: Settings) -> float | None:
    """Return the lower of the run's own cap and the host's present one.

    A worker need not be told the cap: with none, it keeps the one the run began under.
    """
    hosts = host.limits.daily_cost_usd or run.host_cap
    return min(filter(None, (run.settings.limits.daily_cost_usd, hosts)), default=None)


async def price_of(started: RunStarted, host: Settings) -> Sequence[Tier]:
    """Return the prices of the run's model. Raises if its cost is limited, and they are unknown."""
    settings = replace(started.settings, prices=started.settings.prices | host.prices)
    tiers = await asyncio.to_thread(tiers_for, settings, started.own_model)
    if settings.limits.cost_usd and not tiers:
        raise unknown_price(settings.model)
    if daily_cap(started, host) and not tiers:
        raise unknown_price(settings.model, "limits.daily_cost_usd")
    return tiers
