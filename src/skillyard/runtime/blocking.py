"""Runs the async implementation for a caller that is not async."""

import asyncio
import concurrent.futures
import contextvars
import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C cancels `work`, waits for it to wind up, and then raises `KeyboardInterrupt`."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _on_a_thread(work)
    return asyncio.run(work)


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The same function or method, for such a caller."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return block_on(function(*args, **kwargs))

    return call


def _on_a_thread(work: Coroutine[Any, Any, T]) -> T:
    """For a notebook, whose own loop is running and cannot be entered again."""
    started: concurrent.futures.Future[asyncio.Task[T]] = concurrent.futures.Future()

    async def main() -> T:
        started.set_result(task := asyncio.create_task(work))
        return await task

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(contextvars.copy_context().run, lambda: asyncio.run(main()))
        try:
            return outcome.result()
        except KeyboardInterrupt:
            if not outcome.done():
                task = started.result()
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise
