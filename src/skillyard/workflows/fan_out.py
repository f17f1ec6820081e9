"""Runs many pieces of a workflow at once."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from skillyard.storage.finishing import finishing
from skillyard.storage.requests import MustWait

T = TypeVar("T")


async def fan_out(count: int, at_once: int, work: Callable[[int], Awaitable[T]]) -> list[T]:
    """The results in order. The first failure cancels the rest.

    One that waits for a person holds up no other: the run waits once all have gone as far as they
    can. There are `at_once` tasks, however many pieces there are.
    """
    results: dict[int, T] = {}
    pending = iter(range(count))

    async def worker() -> None:
        for index in pending:
            try:
                results[index] = await work(index)
            except MustWait:
                continue

    # Not a TaskGroup: one that is winding up after a failure drops a cancellation from outside,
    # and a map that collects that failure would then go on past the run's deadline.
    workers = [asyncio.create_task(worker()) for _ in range(min(count, at_once))]
    try:
        for finished in asyncio.as_completed(workers):
            await finished
    finally:
        for each in workers:
            each.cancel()
        await finishing(asyncio.gather(*workers, return_exceptions=True))
    if len(results) < count:
        raise MustWait
    return [results[index] for index in range(count)]
