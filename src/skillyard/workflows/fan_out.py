"""Runs many pieces of a workflow at once."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from skillyard.storage.requests import Waits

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
            except Waits:
                continue

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(count, at_once)):
                group.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    if len(results) < count:
        raise Waits
    return [results[index] for index in range(count)]
