"""Advances the evals that were queued for workers."""

import asyncio
import logging
from contextlib import suppress

from skillyard.core.errors import SkillyardError
from skillyard.core.scope import Scope
from skillyard.runtime.services import Services
from skillyard.storage.database import Held
from skillyard.storage.evals import next_for_workers

log = logging.getLogger("skillyard.worker")

_POLL_S = 0.5
_SET_ASIDE_S = 30


async def advance_evals(services: Services) -> None:
    """Work on one eval of each scope, until cancelled. An eval that is stopped is interrupted."""
    database, tasks = services.ledger.database, dict[str, asyncio.Task[None]]()
    try:
        while True:
            with suppress(SkillyardError):  # the worker's own loop logs a fault of the database
                due = await next_for_workers(database)
                tasks = {eval_id: task for eval_id, task in tasks.items() if not task.done()}
                _cancel([task for eval_id, task in tasks.items() if eval_id not in due])
                for eval_id in due.keys() - tasks.keys():
                    if not await database.is_held(eval_id):
                        own = services.within(Scope.from_key(due[eval_id]))
                        tasks[eval_id] = asyncio.create_task(_advance(own, eval_id))
            await asyncio.sleep(_POLL_S)
    finally:
        _cancel(list(tasks.values()))
        await asyncio.gather(*tasks.values(), return_exceptions=True)


def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        if not task.cancelling():  # a second cancel would interrupt its clean-up
            task.cancel()


async def _advance(services: Services, eval_id: str) -> None:
    from skillyard.evals.engine import advance

    try:
        await advance(services, eval_id, None, None, lambda _: None, in_worker=True)
    except Held:
        pass  # another worker was first
    except Exception as error:
        is_bug = not isinstance(error, SkillyardError)
        log.warning("%s is set aside for now. %s", eval_id, error, exc_info=is_bug)
        await asyncio.sleep(_SET_ASIDE_S)
