"""Times, as they are stored and as they are shown.

When a schedule fires. An instant is in milliseconds since the epoch.
"""

import functools
import time
from datetime import UTC, datetime
from typing import TypeAlias

from skillyard.core.messages import Tagged


def now_ms() -> int:
    return time.time_ns() // 1_000_000


@functools.lru_cache(64)  # events come in bursts
def iso(ms: int) -> str:
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds")


class Once(Tagged, frozen=True, tag="once"):
    at: int
    zone: str


class Every(Tagged, frozen=True, tag="every"):
    """`start` is when it was made. The first firing is one interval later."""

    seconds: int
    start: int
    zone: str


class Cron(Tagged, frozen=True, tag="cron"):
    expression: str
    zone: str


Timing: TypeAlias = Once | Every | Cron
