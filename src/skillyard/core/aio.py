"""Runs the async implementation for a caller that is not async.

Cancels work that asyncio cannot stop by itself, such as a commit or a thread's writes.

Calls a function of the host's, which may be sync or async, and may never return.
"""

import asyncio
import concurrent.futures
import contextvars
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_cancelled = ContextVar[threading.Event]("cancelled")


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


async def uncancellable(work: Awaitable[T]) -> T:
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
        await uncancellable(asyncio.gather(thread, return_exceptions=True))
        raise


def stop_if_cancelled() -> None:
    if (cancelled := _cancelled.get(None)) and cancelled.is_set():
        raise asyncio.CancelledError


async def call_host(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    call = partial(function, *args, **kwargs)
    value = call() if inspect.iscoroutinefunction(function) else await _on_a_daemon_thread(call)
    return await value if inspect.isawaitable(value) else value


def _on_a_daemon_thread(call: Callable[[], Any]) -> asyncio.Future[Any]:
    """Not on the loop's pool, which it would wait for: a stuck call must not outlast a deadline."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(RuntimeError(error) if isinstance(error, StopIteration) else error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return asyncio.wrap_future(future)
