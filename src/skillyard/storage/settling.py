"""Hands a thread's outcomes to the event loops that wait for them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeAlias

Outcome: TypeAlias = tuple[asyncio.Future[Any], Any]
"""A future, and its value or exception."""


def settle(outcomes: Iterable[Outcome]) -> None:
    """Each loop is woken once, however many of them are its own."""
    by_loop = defaultdict(list)
    for outcome in outcomes:
        by_loop[outcome[0].get_loop()].append(outcome)
    for loop, own in by_loop.items():
        with suppress(RuntimeError):  # it has closed
            loop.call_soon_threadsafe(_set, own)


def _set(outcomes: list[Outcome]) -> None:
    for future, outcome in outcomes:
        if not future.cancelled():
            (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)
