"""Runs a stored eval: it makes the attempts that have no grade yet, several at a time."""

import asyncio
from collections import deque

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import Failure, SkillyardError, bad_input
from skillyard.core.events import RunStarted
from skillyard.core.fs.faults import PASSING
from skillyard.core.limits import Dollars
from skillyard.core.results import OnProgress, Progress
from skillyard.core.trust import TrustKeeper
from skillyard.evals.allowance import Allowance
from skillyard.evals.attempt import Attempts, Graded
from skillyard.evals.plan import Plan, Slot, State
from skillyard.evals.runs import EvalRuns, has_workers
from skillyard.evals.stored import Stored
from skillyard.models.connect import is_local, model_choice
from skillyard.runtime.preflight import check_host
from skillyard.runtime.services import Services

MOST_PARALLEL = 256
_ON_WORKERS = 32
_MOST_ERRORS_IN_A_ROW = 20


async def advance(
    services: Services,
    eval_id: str,
    max_cost: float | None,
    parallel: int | None,
    on_progress: OnProgress,
    *,
    in_worker: bool = False,
) -> None:
    """Go on with an eval, up to its end or a reason to stop. `max_cost` replaces its own."""
    services = replace(services, ask_trust=None, held=None)
    stored, max_cost = await _open(services, eval_id, max_cost)
    parallel = parallel or await _usual_parallel(services, stored.plan)
    async with services.ledger.database.hold(eval_id):
        if in_worker and not await stored.is_queued():  # another worker has just finished it
            return
        await stored.set_state(State(max_cost))
        spent = await stored.usage_by_run()
        runs = EvalRuns(eval_id, spent, Allowance(max_cost, spent, parallel), in_worker)
        plan = await asyncio.to_thread(_still_trusted, stored.plan, services.trust)
        attempts = Attempts(services, plan, runs)
        backlog = _Backlog(stored, attempts, await stored.grades(), on_progress, in_worker)
        tasks = [asyncio.create_task(backlog.take_attempts()) for _ in range(parallel)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                if not task.cancelling():  # a second cancel would cut its run's tidying short
                    task.cancel()
            await asyncio.wait(tasks)
        if error := backlog.error:
            fix = f"{error.fix} To go on: skillyard eval resume {eval_id}".strip()
            await stored.set_state(State(max_cost, replace(error, fix=fix)))
        await stored.set_queued(False)


async def hand_over(services: Services, eval_id: str, max_cost: float | None) -> None:
    """Leave it to the workers to go on with an eval. `max_cost` replaces its own."""
    stored, max_cost = await _open(services, eval_id, max_cost)
    async with services.ledger.database.hold(eval_id):
        await stored.set_state(State(max_cost))
        await stored.set_queued(True)


async def _open(
    services: Services, eval_id: str, max_cost: float | None
) -> tuple[Stored, float | None]:
    """Open an eval that this host can run. Return it with its cost limit, the new or the old."""
    stored = await Stored.open(services.ledger, eval_id)
    check_host(services, stored.plan.bare)
    try:
        return stored, msgspec.convert(max_cost, Dollars | None) or stored.state.max_cost
    except msgspec.ValidationError:
        message = f"The most that it may cost is {max_cost!r}."
        raise bad_input("settings_invalid", message, "Give dollars, above zero.") from None


class _Backlog:
    """The attempts that are left, which several tasks take from.

    Once there is an `error`, no more begin. Those under way finish, so none is paid for twice.
    """

    def __init__(
        self,
        stored: Stored,
        attempts: Attempts,
        grades: dict[str, Graded],
        on_progress: OnProgress,
        in_worker: bool,
    ) -> None:
        self._in_worker = in_worker
        self._stored, self._attempts, self._on_progress = stored, attempts, on_progress
        slots = stored.plan.slots
        again = [s for s in slots if s.key in grades and grades[s.key].attempt.is_error]
        self._left = deque[Slot]([*(s for s in slots if s.key not in grades), *again])
        self._total, self._done = len(slots), len(slots) - len(self._left)
        self._errors_in_a_row = 0
        self.error: Failure | None = None
        self._report()

    async def take_attempts(self) -> None:
        while self._left and not self.error:
            try:
                graded = await self._attempts.make(slot := self._left.popleft())
            except SkillyardError as error:
                if self._in_worker and error.code in PASSING:  # a worker tries again by itself
                    raise
                self.error = self.error or error.failure
                return
            await self._stored.put_grade(slot, graded)
            self._done += 1
            self._count(graded.attempt.error)
            self._report()

    def _count(self, error: Failure | None) -> None:
        """Stop if a server stays down, or was never reached: its address may be wrong."""
        self._errors_in_a_row = self._errors_in_a_row + 1 if error else 0
        if error and self._left and not self.error:
            never_answered = (
                error.code == "model_unreachable" and self._errors_in_a_row == self._done
            )
            if never_answered or self._errors_in_a_row >= _MOST_ERRORS_IN_A_ROW:
                self.error = replace(error, fix=error.fix.partition(" To go on")[0])

    def _report(self) -> None:
        self._on_progress(Progress(self._stored.eval_id, self._done, self._total, "attempts"))


async def _usual_parallel(services: Services, plan: Plan) -> int:
    """Choose how many attempts to make at once. The local model answers only one at a time."""
    if await has_workers(services):
        return _ON_WORKERS
    settings = plan.bare.settings
    return 1 if is_local(model_choice(settings)) else settings.limits.concurrency


def _still_trusted(plan: Plan, keeper: TrustKeeper) -> Plan:
    """Take out the trust that the user has revoked since the eval began."""
    names = {each.name for each in keeper.read().skills if not each.declined}

    def kept(run: RunStarted) -> RunStarted:
        return replace(run, trusted=tuple(each for each in run.trusted if each.name in names))

    arms = {arm: kept(run) for arm, run in plan.arms.items()}
    return replace(plan, arms=arms, triggering=plan.triggering and kept(plan.triggering))
