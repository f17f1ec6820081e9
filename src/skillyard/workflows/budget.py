"""Limits the calls, memory and concurrency of a workflow and its child workflows."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from skillyard.core.aio import uncancellable
from skillyard.core.errors import Outage, SkillyardError
from skillyard.core.events import Event, ModelCall, Prepared, delegated_by
from skillyard.core.json_text import measure
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolCall
from skillyard.storage.approvals import MustWait
from skillyard.tools.submit import SUBMIT

T = TypeVar("T")
_SPARE_TASKS = 256


class Budget:
    """Counts what one run has spent.

    Calls are counted from the ledger, so a resumed run starts with its full count. Counting them
    during the replay would be too late: one branch can act before another has replayed.
    """

    def __init__(self, limits: Limits, events: Iterable[Event]) -> None:
        self.is_spent = False
        self.slots = asyncio.Semaphore(limits.concurrency)
        """Held by a step while it works. A step that waits for others holds none: no deadlock."""
        self.schema_lock = asyncio.Lock()
        """Held while a schema is applied, so that a map does not start a process per item."""
        self._limits = limits
        self._bytes, self._spare_tasks = 0, _SPARE_TASKS
        self._calls: defaultdict[str, set[str]] = defaultdict(set)
        for event in events:
            self.charge(event.step, event.data)

    def charge(self, step: str | None, fact: msgspec.Struct) -> None:
        """Count the calls that `fact` is part of. Raises `limit` at one too many."""
        for limit, key in calls_in(step, fact):
            calls = self._calls[limit]
            if key not in calls and len(calls) >= getattr(self._limits, limit):
                self.is_spent = True
                raise self._limits.exceeded(limit, "The workflow")
            calls.add(key)

    def spend(self, value: Any, what: str, overhead: int = 0) -> None:
        """Count `value` towards `workflow_bytes`. Raises `limit` if it is too large or complex.

        The count never goes down, so it also bounds the ledger. A resumed run counts as it replays.
        """
        try:
            self._bytes += measure(value, self._limits, what, "workflow_bytes") + overhead
            if self._bytes > self._limits.workflow_bytes:
                raise self._limits.exceeded("workflow_bytes", "The workflow")
        except SkillyardError:
            self.is_spent = True
            raise

    @contextmanager
    def ending_on_cost(self) -> Iterator[None]:
        """Make a call that the cost limit refuses end the workflow, and not just a map's item."""
        try:
            yield
        except SkillyardError as error:
            self.is_spent |= error.details.get("reason") == "cost_usd"
            raise

    @contextmanager
    def tasks(self, wanted: int) -> Iterator[int]:
        """Reserve from 1 to `wanted` tasks, out of a pool that nested maps share."""
        spare = max(0, min(wanted - 1, self._spare_tasks))
        self._spare_tasks -= spare
        try:
            yield 1 + spare
        finally:
            self._spare_tasks += spare


def calls_in(step: str | None, fact: msgspec.Struct) -> Iterator[tuple[str, str]]:
    """Yield the limit's name and the key of each call that `fact` is part of."""
    if step and not delegated_by(step):
        yield "agent_calls", step
    match fact:
        case Prepared(key, ModelCall(asked=asked)) if asked:
            yield "judge_calls", key
        case Prepared(key, ToolCall() as call):
            loads_named_skill = key.rpartition("/")[2].startswith("load.")
            is_code_node = step is None and call.id == "code"
            if not (call.name == SUBMIT or loads_named_skill or is_code_node):
                yield "workflow_tool_calls", key


async def fan_out(count: int, at_once: int, work: Callable[[int], Awaitable[T]]) -> list[T]:
    """Run `work` for each index below `count`, on `at_once` tasks. Return the results in order.

    The first failure cancels the rest. A piece that waits for a person does not hold up the
    others: `MustWait` is raised once they have all gone as far as they can. So is an
    `Outage`, which must not cut a command short, but no new piece starts after one.
    """
    results: dict[int, T] = {}
    pending, outages = iter(range(count)), list[Outage]()

    async def worker() -> None:
        for index in pending:
            try:
                results[index] = await work(index)
            except MustWait:
                pass
            except Outage as outage:
                outages.append(outage)
            if outages:
                return

    # Not a TaskGroup: one that is winding up after a failure drops a cancellation from outside,
    # and a map that collects that failure would then go on past the run's deadline.
    workers = [asyncio.create_task(worker()) for _ in range(min(count, at_once))]
    try:
        for finished in asyncio.as_completed(workers):
            await finished
    finally:
        for each in workers:
            each.cancel()
        await uncancellable(asyncio.gather(*workers, return_exceptions=True))
    if len(results) < count:
        raise outages[0] if outages else MustWait
    return [results[index] for index in range(count)]
