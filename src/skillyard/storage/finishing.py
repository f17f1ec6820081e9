"""For work that a cancellation cannot stop, such as a commit or a thread's writes."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


async def finishing(work: Awaitable[T]) -> T:
    """Pass a cancellation on only once `work` is done, so that it cannot overtake what follows."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        over = asyncio.gather(task, return_exceptions=True)
        while not over.done():  # a deadline and a failed branch can each cancel it
            with suppress(asyncio.CancelledError):
                await asyncio.shield(over)
        raise
