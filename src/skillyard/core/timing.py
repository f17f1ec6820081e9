"""When a schedule fires. An instant is in milliseconds since the epoch."""

from typing import TypeAlias

from skillyard.core.messages import Tagged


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
