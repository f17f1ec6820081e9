"""What Temporal asks of a worker.

The lease in the database decides who advances a run. So a run goes on when Temporal is down, or has
given up on its activity, and the next attempt finds it held, or over.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from skillyard.core.errors import SkillyardError
from skillyard.core.scope import Scope
from skillyard.runtime import lifecycle, queueing
from skillyard.runtime.host import Host
from skillyard.storage import dispatches, queue
from skillyard.worker.slots import Slots
from skillyard.worker.temporal.workflow import ADVANCE, CANCEL

log = logging.getLogger("skillyard.worker")

Work = Callable[[Host, queue.Place], Awaitable[str]]
"""Gives "over", or a word for why it is to be tried again."""


class Activities:
    """Each gives whether the run has ended."""

    def __init__(self, host: Host, slots: Slots) -> None:
        self._host, self._slots = host, slots
        self.is_stopping = False

    @activity.defn(name=ADVANCE)
    async def advance(self, run_id: str) -> bool:
        return await self._beating(run_id, self._advance)

    @activity.defn(name=CANCEL)
    async def cancel(self, run_id: str) -> bool:
        return await self._beating(run_id, self._cancel)

    async def _advance(self, host: Host, place: queue.Place) -> str:
        if place.status == "waiting":
            return "over"
        if not await queueing.is_next(host.ledger, place.run_id):
            return "behind"
        if self.is_stopping:
            return "stopping"
        if (outcome := await self._slots.take(place)) == "stuck":
            await dispatches.set_aside(host.ledger.database, place.run_id)
        return outcome

    async def _cancel(self, host: Host, place: queue.Place) -> str:
        await lifecycle.cancel(host, place.run_id)
        return "held" if await queue.place_of(host.ledger.database, place.run_id) else "over"

    async def _beating(self, run_id: str, work: Work) -> bool:
        task = asyncio.create_task(self._attempt(run_id, work))
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task], timeout=self._host.settings.limits.lease_seconds / 10)
                activity.heartbeat()
        if (word := "stopping" if task.cancelled() else task.result()) in ("ended", "over"):
            return word == "ended"
        raise ApplicationError(word, category=ApplicationErrorCategory.BENIGN)

    async def _attempt(self, run_id: str, work: Work) -> str:
        """Only a word: an error's message could quote the run, and would enter the history."""
        database = self._host.ledger.database
        try:
            if place := await queue.place_of(database, run_id):
                word = await work(self._host.within(Scope.from_key(place.scope)), place)
                if word != "over" or await queue.place_of(database, run_id):
                    return word
            await dispatches.forget(database, run_id)
        except Exception as error:
            log.warning("%s: %s", run_id, error, exc_info=not isinstance(error, SkillyardError))
            return "failed"
        return "ended"
