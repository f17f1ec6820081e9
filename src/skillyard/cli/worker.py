"""`skillyard worker`, and what it shares with the other commands that stay up."""

import asyncio
import logging
import signal
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import click

from skillyard.cli import options, terminal
from skillyard.core.events import Event, RunEnded, RunWaiting
from skillyard.core.results import ENDED
from skillyard.worker.loop import Worker


@click.command()
@click.option(
    "--slots",
    type=options.whole(1, 10_000),
    default=8,
    metavar="N",
    help="How many runs to advance at once. [default: 8]",
)
@click.option("--once", is_flag=True, help="Do what is due now, and exit.")
@options.JSON
def worker(slots: int, once: bool, as_json: bool) -> None:
    """Fire schedules, and advance queued runs.

    It works until SIGTERM or Ctrl-C. With --json it then prints how many runs it brought to each
    status.
    """
    counts = dict.fromkeys((*ENDED, "waiting"), 0)

    def count(event: Event) -> None:
        if isinstance(event.data, RunEnded | RunWaiting):
            counts[event.data.status if isinstance(event.data, RunEnded) else "waiting"] += 1

    yard = options.open_yard({})
    log_to_stderr()
    own = Worker(yard, slots=slots, on_event=count if as_json else None)
    if not once:
        logging.getLogger("skillyard.worker").info("The worker is running.")
    until_stopped(own.drain() if once else own.run())
    if as_json:
        terminal.out_json({"advanced": counts})


def until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """A signal cancels `work`, which winds up. That is a clean end, so the status is 0."""

    async def main() -> None:
        task = asyncio.create_task(work)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(main())


def log_to_stderr() -> None:
    logger = logging.getLogger("skillyard")
    logger.setLevel(logging.INFO)
    logger.addHandler(_Notes())


class _Notes(logging.Handler):
    """Through `terminal`, since a line may quote a model or a skill."""

    def emit(self, record: logging.LogRecord) -> None:
        colour = "yellow" if record.levelno >= logging.WARNING else None
        terminal.note(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {self.format(record)}", fg=colour)
