"""Starts an eval's runs, or finds those that were started before, and runs them unattended."""

import asyncio
import hashlib
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from itertools import count

from msgspec.structs import replace

from skillyard.core.errors import RunStopped
from skillyard.core.events import Answered, Event, RunQueued, RunStarted
from skillyard.core.jobs import Turn
from skillyard.core.limits import DAILY_CAP
from skillyard.core.results import ENDED, RunResult
from skillyard.core.states import state_of
from skillyard.evals.allowance import Allowance
from skillyard.runtime.changes import Changes
from skillyard.runtime.outage import MISCONFIGURED, QUOTA
from skillyard.runtime.result import read_result
from skillyard.runtime.resume import hand_over, resume
from skillyard.runtime.services import Services
from skillyard.runtime.start import join
from skillyard.storage import queue
from skillyard.storage.database import Held

_NOBODY = "Nobody is here to approve it."
_STOP_AT_ONCE = (*MISCONFIGURED, QUOTA, DAILY_CAP, "cost_unknown")
"""The errors that stop the whole eval, since every other run would meet them too."""


class EvalRuns:
    """The runs of one eval. `earlier` has the ids of the runs made before this resume.

    An eval that is `in_worker` queues its runs, so that they share the slots with all others.
    """

    def __init__(
        self, eval_id: str, earlier: Container[str], allowance: Allowance, in_worker: bool
    ) -> None:
        self._eval_id, self._earlier, self._allowance = eval_id, earlier, allowance
        self._in_worker = in_worker

    async def run(
        self,
        key: str,
        services: Services,
        started: RunStarted,
        should_redo: Callable[[Sequence[Event]], object],
    ) -> RunResult:
        """Return the run of this key, once it has ended or an outage has interrupted it.

        If it ended before this resume and `should_redo` says so, a new run replaces it.
        Raises if the whole eval is to stop.
        """
        ledger = services.ledger
        for number in count():
            name = hashlib.sha256(f"{self._eval_id}/{key}/{number}".encode()).hexdigest()[:24]
            if (run_id := f"run_{name}") not in self._earlier:
                started = replace(started, parent=self._eval_id)
                await join(ledger, f"ses_{name}", run_id, started, [RunQueued()])
            result = await read_result(ledger, run_id)
            if not (_is_over(result) and should_redo(await ledger.events(run_id))):
                break
        result = await self._finish(services, started, result)
        if error := result.error:
            could_begin = state_of(await ledger.events(run_id)).has_begun
            if error.code in _STOP_AT_ONCE or not could_begin:
                raise RunStopped(error.code, error.message, error.fix.partition(" To go on")[0])
        return result

    async def _finish(
        self, services: Services, started: RunStarted, result: RunResult
    ) -> RunResult:
        """Run it to its end. Deny what it asks a person, and top up its share of the cost."""
        while not _is_over(result):
            waits = result.waiting
            answer = Answered(waits[0].request_id, "deny", _NOBODY, "eval") if waits else None
            if not isinstance(started.job, Turn):
                result = await _advance(services, result.run_id, answer, {}, self._in_worker)
                continue
            async with self._allowance.share() as share:
                changes: Changes = {}
                if share:
                    changes["limits"] = {"cost_usd": (result.usage.cost_usd or 0) + share}
                result = await _advance(services, result.run_id, answer, changes, self._in_worker)
                self._allowance.charge(result.run_id, result.usage)
            if result.status == "interrupted" and result.error:
                break
        return result


def _is_over(result: RunResult) -> bool:
    """Whether it has ended, and not just for having spent its share."""
    error = result.error
    is_short = error is not None and (error.code, error.reason) == ("limit", "cost_usd")
    return result.status in ENDED and not is_short


async def has_workers(services: Services) -> bool:
    """Whether it is a cluster with a worker that could do this host's runs."""
    ledger = services.ledger
    needs_host = services.model or services.tools or services.authorize
    return ledger.blobs.is_shared and not needs_host and await ledger.database.is_held(queue.WORKER)


async def _advance(
    services: Services, run_id: str, answer: Answered | None, changes: Changes, in_worker: bool
) -> RunResult:
    """Advance a run here, or leave it to the workers for as long as there are any."""
    ledger = services.ledger
    with suppress(Held):
        if not (in_worker or await has_workers(services)):
            return await resume(services, run_id, None, answer, in_order=False, changes=changes)
        await hand_over(services, run_id, answer, changes)
    while True:
        await asyncio.sleep(queue.POLL_S)
        run = await queue.find(ledger.database, run_id)
        is_theirs = run and run.background and run.status != "waiting"
        if not (is_theirs and (in_worker or await has_workers(services))):
            return await read_result(ledger, run_id)
