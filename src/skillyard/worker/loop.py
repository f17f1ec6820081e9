"""The worker's loop: it fires due schedules, starts queued runs, and posts to webhooks."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from skillyard.api.yard import Skillyard, services_of
from skillyard.core.clock import now_ms
from skillyard.core.errors import SkillyardError, extra_missing
from skillyard.core.events import OnEvent
from skillyard.core.scope import Scope
from skillyard.runtime.services import Services
from skillyard.storage import deliveries, queue, schedule_states, schedules
from skillyard.worker.capped import wake_capped
from skillyard.worker.evals import advance_evals
from skillyard.worker.slots import Slots

if TYPE_CHECKING:
    from skillyard.worker.temporal import Dispatcher

log = logging.getLogger("skillyard.worker")

_POLL_S = 0.25
_PAUSE_S = 0.02
_GRACE_S = 8
_CLOCK_STEP_MS = 3_600_000
"""If the clock is set back by less than this, schedules just wait, so that none fires twice."""


class Worker:
    """Fires schedules and advances queued runs, for every scope, with the tools of `yard`.

    Any number of workers can run side by side. `slots` is how many runs this one advances at once.
    `clock` returns the time for schedules and webhooks, in milliseconds since the epoch.
    """

    def __init__(
        self,
        yard: Skillyard,
        *,
        slots: int = 8,
        on_event: OnEvent = None,
        clock: Callable[[], int] = now_ms,
    ) -> None:
        self._services, self._clock, self._woken = services_of(yard), clock, asyncio.Event()
        self._slots = Slots(self._services, slots, on_event, self.wake)
        self._posts: set[asyncio.Task[None]] = set()
        self._dispatcher = (
            _dispatcher(self._services, self._slots) if yard.settings.temporal else None
        )

    async def run(self) -> None:
        """Work until cancelled. Commands under way then get a few seconds to end."""
        beside = [asyncio.create_task(self._announce())]
        beside += [asyncio.create_task(advance_evals(self._services))] if self._slots.size else []
        beside += [asyncio.create_task(self._dispatcher.run())] if self._dispatcher else []
        try:
            await _logged(wake_capped(self._services))
            while True:
                self._woken.clear()
                await _logged(self._poll(self._dispatcher))
                await asyncio.sleep(_PAUSE_S)  # so that one poll serves a burst of new runs
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_S):
                        await self._woken.wait()
        finally:
            for task in beside:
                task.cancel()
            await self._stop()
            await asyncio.wait(beside)

    async def drain(self) -> None:
        """Do everything that is due now, and return. It reads the queue, and not Temporal."""
        try:
            await wake_capped(self._services)
            await self._poll()
            while under_way := [*self._slots.tasks.values(), *self._posts]:
                await asyncio.wait(under_way, return_when=asyncio.FIRST_COMPLETED)
                await self._poll(fires=False)
        finally:
            await self._stop()

    def wake(self) -> None:
        """Internal: look for work now, before the next poll. Call it on the worker's event loop."""
        self._woken.set()

    async def can_dispatch(self) -> bool:
        """Internal: whether queued runs can reach a worker. Temporal, if used, must be up."""
        return not self._dispatcher or await self._dispatcher.is_answered()

    async def _stop(self) -> None:
        for task in self._posts:
            task.cancel()
        await self._slots.empty(_GRACE_S)
        await asyncio.gather(*self._posts, return_exceptions=True)

    async def _poll(self, dispatcher: "Dispatcher | None" = None, fires: bool = True) -> None:
        """Make one pass: fire schedules if `fires`, start queued runs, and post to webhooks."""
        from skillyard.worker.schedules import correct_clock, fire
        from skillyard.worker.webhooks import post, tell

        database, now = self._services.ledger.database, self._clock()
        for row in await schedules.fired_after(database, now + _CLOCK_STEP_MS) if fires else ():
            await _logged(correct_clock(self._within(row.scope), row, now))
        for row in await schedules.due(database, now) if fires else ():
            await _logged(fire(self._within(row.scope), row, now))
        if dispatcher:
            dispatcher.wake()
        else:
            await self._slots.fill()
        results = await deliveries.due_results(database, now)  # first, so that each has its notice
        for state in await schedule_states.to_watch(database, now):
            await _logged(tell(database, state, now))
        for delivery in results + await deliveries.due_notices(database, now):
            task = asyncio.create_task(_logged(post(self._services, delivery, now)))
            self._posts.add(task)
            task.add_done_callback(self._posts.discard)

    def _within(self, scope_key: str) -> Services:
        return self._services.within(Scope.from_key(scope_key))

    async def _announce(self) -> None:
        """Hold the lock that tells other processes that a worker is running."""
        while self._slots.size:
            with suppress(SkillyardError):
                async with self._services.ledger.database.hold(queue.WORKER) as lost:
                    while not lost.is_set():  # noqa: ASYNC110
                        await asyncio.sleep(1)
            await asyncio.sleep(1)


def _dispatcher(services: Services, slots: Slots) -> "Dispatcher":
    try:
        from skillyard.worker.temporal import Dispatcher
    except ModuleNotFoundError as error:
        raise extra_missing("A cluster", "cluster") from error
    return Dispatcher(services, slots)


async def _logged(work: Coroutine[Any, Any, object]) -> None:
    """Log a failure and go on: a full disk or one bad schedule must not end the worker."""
    try:
        await work
    except Exception as error:
        log.warning("%s", error, exc_info=not isinstance(error, SkillyardError))
        await asyncio.sleep(1)
