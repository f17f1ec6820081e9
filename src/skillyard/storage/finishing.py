"""Cancels work that asyncio cannot stop by itself, such as a commit or a thread's writes."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")

_cancelled = ContextVar[threading.Event]("cancelled")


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


async def interruptible(work: Callable[..., T], *arguments: object) -> T:
    """Run `work` on a thread. A cancellation stops it at its next `stop_if_cancelled`."""
    cancelled, context = threading.Event(), copy_context()
    context.run(_cancelled.set, cancelled)
    thread = asyncio.create_task(asyncio.to_thread(work, *arguments), context=context)
    try:
        return await asyncio.shield(thread)
    except asyncio.CancelledError:
        cancelled.set()
        await finishing(asyncio.gather(thread, return_exceptions=True))
        raise


def stop_if_cancelled() -> None:
    if (cancelled := _cancelled.get(None)) and cancelled.is_set():
        raise asyncio.CancelledError
