"""The runs that one worker is advancing."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, TypeAlias

from msgspec.structs import replace

from skillyard.core import events as e
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.events import OnEvent
from skillyard.core.fs.faults import PASSING
from skillyard.core.results import Retry
from skillyard.core.scope import Scope
from skillyard.runtime.outage import Breakers, seconds_to
from skillyard.runtime.preflight import redactor_for
from skillyard.runtime.resume import resume
from skillyard.runtime.services import Services
from skillyard.storage import queue
from skillyard.storage.database import Held
from skillyard.storage.schedule_states import record_refusal

log = logging.getLogger("skillyard.worker")

_SET_ASIDE_S = 30
_NO_FAULT_OF_THE_RUN = (*PASSING, "lease_lost")

Outcome: TypeAlias = Literal["over", "put_off", "held", "interrupted", "stuck"]
"""A run is over when it has ended or needs a person, and put off while its model's server is down.
It is stuck when this worker lacks what it needs."""


class Slots:
    def __init__(
        self, services: Services, size: int, watcher: OnEvent, freed: Callable[[], None]
    ) -> None:
        self.tasks: dict[str, asyncio.Task[Outcome]] = {}
        self.size = size
        self._services = replace(services, breakers=Breakers())
        self._watcher, self._freed = watcher, freed
        self._put_off: dict[str, tuple[int, Retry]] = {}
        """Each run's next attempt, which holds for as long as its last event has that `seq`."""
        self._set_aside: dict[str, float] = {}
        self._acting: dict[str, set[str]] = {}
        """The keys of each run's effects that are under way and could not be repeated."""

    async def fill(self) -> None:
        """Take the first run of each session and of each bot, unless somebody has it."""
        database, now = self._services.ledger.database, time.monotonic()
        if len(self.tasks) >= self.size:
            return
        runs = await queue.of_every_scope(database)
        owned = {run.run_id for run in runs if not run.background and await run.is_owned(database)}
        self._set_aside = {run: until for run, until in self._set_aside.items() if until > now}
        for run in runs:  # a person may have resumed it with another model
            if run.run_id in self._put_off and self._put_off[run.run_id][0] != run.last_seq:
                del self._put_off[run.run_id]
        for run in queue.next_for_workers(runs, owned, self._set_aside):
            if len(self.tasks) >= self.size:
                break
            is_ours_to_take = run.run_id not in self.tasks and run.run_id not in self._set_aside
            if is_ours_to_take and not self.due_in(run.run_id) and not await run.is_owned(database):
                self.take(run)

    def due_in(self, run_id: str) -> float:
        """Return the seconds for which the run is still put off."""
        return seconds_to(self._put_off[run_id][1]) if run_id in self._put_off else 0

    def take(self, run: queue.QueuedRun) -> asyncio.Task[Outcome]:
        if run.run_id not in self.tasks:
            self.tasks[run.run_id] = asyncio.create_task(self._advance(run))
        return self.tasks[run.run_id]

    async def empty(self, grace_s: float) -> None:
        """Interrupt each run as soon as that loses nothing, and the rest after `grace_s`."""
        deadline, cancelled = time.monotonic() + grace_s, set()
        while self.tasks:
            for run_id, task in self.tasks.items():
                if task not in cancelled and (
                    not self._acting.get(run_id) or time.monotonic() > deadline
                ):
                    cancelled.add(task)
                    task.cancel()
            await asyncio.wait(self.tasks.values(), timeout=0.02)
            self.tasks = {run_id: task for run_id, task in self.tasks.items() if not task.done()}

    async def _advance(self, run: queue.QueuedRun) -> Outcome:
        services, run_id = self._services.within(Scope.from_key(run.scope)), run.run_id
        try:
            result = await resume(services, run_id, self._watch, in_order=False)
            if result.retry:
                self._put_off = {k: v for k, v in self._put_off.items() if seconds_to(v[1])}
                now = await queue.find(services.ledger.database, run_id)
                self._put_off[run_id] = (now or run).last_seq, result.retry
                return "put_off"
            why = f": {result.error.message}" if result.error else ""
            if result.error and result.status == "interrupted":
                why += f" {result.error.fix}"
            log.info("%s: %s%s", run_id, result.status, why)
            return "over"
        except Held:
            return "held"  # another worker was first
        except Exception as error:
            is_bug = not isinstance(error, SkillyardError)
            log.warning("%s is set aside for now. %s", run_id, error, exc_info=is_bug)
            self._set_aside[run_id] = time.monotonic() + _SET_ASIDE_S
            if getattr(error, "code", "") in _NO_FAULT_OF_THE_RUN:
                return "interrupted"
            await _record_refusal(services, run, error)
            return "stuck"
        finally:
            self.tasks.pop(run_id, None)
            self._acting.pop(run_id, None)
            self._freed()

    def _watch(self, event: e.Event) -> None:
        match event.data:
            case e.Prepared(key=key, repeatable=False):
                self._acting.setdefault(event.run_id, set()).add(key)
            case Retry():
                log.warning("%s: %s", event.run_id, event.data)
            case e.Settled(key=key):
                self._acting.get(event.run_id, set()).discard(key)
        if self._watcher:
            self._watcher(event)


async def _record_refusal(services: Services, run: queue.QueuedRun, error: Exception) -> None:
    """Let the run's schedule, if it has one, say why it is stuck."""
    failure = Failure("internal", f"It met a {type(error).__name__}.", "See the worker's log.")
    if isinstance(error, SkillyardError):
        failure = redactor_for(services.settings).fact(error.failure)
    with suppress(SkillyardError):  # the next attempt records it
        await record_refusal(services.ledger.database, run.scope, run.bot, run.run_id, failure)
