"""Helpers for asyncio: crossing between threads and event loops, and cancelling safely."""

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from functools import cache, partial, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_cancelled = ContextVar[threading.Event]("cancelled")
_host_loop = ContextVar[asyncio.AbstractEventLoop | None]("host_loop", default=None)
_starting = threading.Lock()


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` for a sync caller. Ctrl-C cancels it, waits for it to end, and is then raised."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _on_a_thread(work)
    return asyncio.run(work)


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Make the sync version of an async function or method."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return block_on(function(*args, **kwargs))

    return call


def _on_a_thread(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` for a caller whose own loop is running, as in a notebook."""
    started: Future[asyncio.Task[T]] = Future()

    async def main() -> T:
        started.set_result(task := asyncio.create_task(work))
        return await task

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(copy_context().run, lambda: asyncio.run(main()))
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
    """Raise `CancelledError` if this thread's `interruptible` work was cancelled."""
    if (cancelled := _cancelled.get(None)) and cancelled.is_set():
        raise asyncio.CancelledError


def background_loop() -> asyncio.AbstractEventLoop:
    """Return the process's one event loop that goes on running between calls."""
    with _starting:
        return _loop_of(os.getpid())  # a forked child has lost its parent's thread


@cache
def _loop_of(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(256))  # all callers share it

    def serve() -> None:
        while True:
            with suppress(KeyboardInterrupt, SystemExit):  # the task hands it to its caller
                loop.run_forever()

    threading.Thread(target=serve, name="skillyard-loop", daemon=True).start()
    return loop


async def in_background_loop(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on the background loop. The host's own functions are still called on this one."""
    token = _host_loop.set(asyncio.get_running_loop())
    try:
        return await _on_loop(background_loop(), work)
    finally:
        _host_loop.reset(token)


async def _on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Await `work` on another loop. A cancellation reaches it, and waits for it to end."""
    started, ended = Future[asyncio.Task[T]](), Future[asyncio.Task[T]]()

    def start() -> None:
        started.set_result(task := loop.create_task(work))
        task.add_done_callback(ended.set_result)

    loop.call_soon_threadsafe(start)
    over = asyncio.wrap_future(ended)
    try:
        return (await asyncio.shield(over)).result()
    except asyncio.CancelledError:
        loop.call_soon_threadsafe(lambda: started.result().cancel())
        await uncancellable(over)
        raise


def notify_host(callback: Callable[[], None]) -> None:
    """Call `callback` on the event loop that the host called us from."""
    if loop := _host_loop.get():
        loop.call_soon_threadsafe(callback, context=_host_context())
    else:
        callback()


async def call_host(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of the host's: an async one on the host's loop, a sync one on a thread."""
    if loop := _host_loop.get():
        there = _on_loop(loop, call_host(function, *args, **kwargs))
        return await asyncio.create_task(there, context=_host_context())
    call = partial(function, *args, **kwargs)
    value = call() if inspect.iscoroutinefunction(function) else await _on_a_daemon_thread(call)
    return await value if inspect.isawaitable(value) else value


def _host_context() -> Context:
    context = copy_context()
    context.run(_host_loop.set, None)
    return context


def _on_a_daemon_thread(call: Callable[[], Any]) -> asyncio.Future[Any]:
    """Use a thread of its own: a loop waits for its pool, and this call may never return."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(RuntimeError(error) if isinstance(error, StopIteration) else error)

    threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
    return asyncio.wrap_future(future)
