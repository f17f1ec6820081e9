"""The current time, and the times at which a schedule fires, in milliseconds since the epoch."""

import functools
import time
from datetime import UTC, datetime
from typing import TypeAlias

from skillyard.core.messages import Tagged

_DAY_MS = 86_400_000


def now_ms() -> int:
    return time.time_ns() // 1_000_000


@functools.lru_cache(64)  # events come in bursts
def iso(ms: int) -> str:
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds")


def next_midnight(ms: int) -> int:
    """Return the start of the next day in UTC."""
    return ms - ms % _DAY_MS + _DAY_MS


class Once(Tagged, frozen=True, tag="once"):
    at: int
    zone: str


class Every(Tagged, frozen=True, tag="every"):
    """Fires at an interval. The first firing is one interval after `start`."""

    seconds: int
    start: int
    zone: str


class Cron(Tagged, frozen=True, tag="cron"):
    expression: str
    zone: str


Timing: TypeAlias = Once | Every | Cron
