"""The local model: llama.cpp on loopback (`server.py`), and its default weights (`starter.py`).

Their long, blocking work is written as `Steps`: a generator that yields its progress, and that
`run_steps` runs off the event loop. A cancellation closes it at a yield, so its `with` and
`finally` blocks clean up as they do after an error.
"""

import asyncio
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from typing import TypeAlias, TypeVar, cast

from skillyard.core.results import OnProgress, Progress

T = TypeVar("T")
Steps: TypeAlias = Generator[Progress, None, T]


async def run_steps(steps: Steps[T], on_progress: OnProgress) -> T:
    loop = asyncio.get_running_loop()
    inbox: asyncio.Queue[Progress | Exception] = asyncio.Queue()
    abandoned = threading.Event()

    def post(item: Progress | Exception) -> None:
        with suppress(RuntimeError):  # The loop has closed, and nobody waits any more.
            loop.call_soon_threadsafe(inbox.put_nowait, item)

    def work() -> None:
        try:
            with closing(steps):
                while not abandoned.is_set():
                    post(next(steps))
        except Exception as outcome:
            post(outcome)

    # Not the loop's executor: exit waits for that, and a step may be stuck on a silent server.
    threading.Thread(target=work, name="skillyard-local-model", daemon=True).start()
    try:
        while isinstance(item := await inbox.get(), Progress):
            on_progress(item)
    finally:
        abandoned.set()
    if isinstance(item, StopIteration):
        return cast(T, item.value)
    raise item
