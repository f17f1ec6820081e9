"""Calls a function of the host's, which may be sync or async, and may never return."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any


async def call_host(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    call = partial(function, *args, **kwargs)
    value = call() if inspect.iscoroutinefunction(function) else await _on_a_thread(call)
    return await value if inspect.isawaitable(value) else value


def _on_a_thread(call: Callable[[], Any]) -> asyncio.Future[Any]:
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
