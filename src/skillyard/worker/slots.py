"""The runs that one worker is advancing."""

import asyncio
import logging
import time
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import Literal, TypeAlias

from msgspec.structs import replace

from skillyard.core import events as e
from skillyard.core.clock import now_ms
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.events import OnEvent
from skillyard.core.fs.faults import PASSING
from skillyard.core.results import Retry
from skillyard.core.scope import Scope
from skillyard.runtime.outage import Breakers
from skillyard.runtime.preflight import redactor_for
from skillyard.runtime.resume import resume
from skillyard.runtime.services import Services
from skillyard.storage import queue
from skillyard.storage.database import Held
from skillyard.storage.schedule_states import record_refusal
from skillyard.worker.turns import in_turn

log = logging.getLogger("skillyard.worker")

_SET_ASIDE_S = 30
_NO_FAULT_OF_THE_RUN = (*PASSING, "lease_lost")

Outcome: TypeAlias = Literal["over", "held", "interrupted", "stuck"]
"""How an attempt at a run came out.

`over`: it has ended, waits for a person, or is put off. `held`: another worker has it.
`interrupted`: the storage failed, or the lease was lost. `stuck`: this worker lacks something that
it needs.
"""


class Slots:
    """Advances up to `size` runs at once, and calls `freed` whenever a slot becomes free."""

    def __init__(
        self, services: Services, size: int, watcher: OnEvent, freed: Callable[[], None]
    ) -> None:
        self.tasks: dict[str, asyncio.Task[Outcome]] = {}
        self.size = size
        self._services = replace(services, breakers=Breakers())
        self._watcher, self._freed = watcher, freed
        self._freed_at: dict[str, int] = {}
        """When each scope that has runs in the queue last gave a slot back."""
        self._set_aside: dict[str, float] = {}
        self._acting: dict[str, set[str]] = {}
        """The keys of each run's effects that are under way and could not be repeated."""

    @property
    def free(self) -> int:
        return max(0, self.size - len(self.tasks))

    async def fill(self) -> None:
        """Fill the free slots with the next runs in turn that no other process owns."""
        if not self.free:
            return
        database, now = self._services.ledger.database, time.monotonic()
        runs = await queue.of_every_scope(database)
        self._set_aside = {run: until for run, until in self._set_aside.items() if until > now}
        for run in await self.next_among(runs, self._set_aside):
            if not self.free:
                break
            if run.run_id not in self.tasks and not await run.is_owned(database):
                self.take(run)

    async def next_among(
        self, runs: Sequence[queue.QueuedRun], set_aside: Container[str]
    ) -> list[queue.QueuedRun]:
        """List the runs that have a slot or could take one, in the order of their turns."""
        database = self._services.ledger.database
        wanted = {lane for run in runs if run.background for lane in run.lanes}
        rivals = [run for run in runs if not run.background and run.lanes & wanted]
        owned = {run.run_id for run in rivals if await run.is_owned(database)}
        scopes = {run.scope for run in runs}
        self._freed_at = {scope: at for scope, at in self._freed_at.items() if scope in scopes}
        first = queue.next_for_workers(runs, owned, set_aside)
        ready = (run for run in first if not (run.is_put_off or run.run_id in set_aside))
        return in_turn(ready, self._freed_at)

    def take(self, run: queue.QueuedRun) -> asyncio.Task[Outcome]:
        """Start to advance a run, unless this worker is doing so already."""
        if run.run_id not in self.tasks:
            self.tasks[run.run_id] = asyncio.create_task(self._advance(run))
        return self.tasks[run.run_id]

    async def empty(self, grace_s: float) -> None:
        """Interrupt each run once no unrepeatable call is under way, or else after `grace_s`."""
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
                return "over"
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
            self._freed_at[run.scope] = now_ms()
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
    """Record why a run is stuck, for the notices of its schedule if it has one."""
    failure = Failure("internal", f"It met a {type(error).__name__}.", "See the worker's log.")
    if isinstance(error, SkillyardError):
        failure = redactor_for(services.settings).fact(error.failure)
    with suppress(SkillyardError):  # the next attempt records it
        await record_refusal(services.ledger.database, run.scope, run.bot, run.run_id, failure)
