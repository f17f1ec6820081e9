"""The limits on calls, memory and concurrency that a workflow shares with its children."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import Event, ModelCall, Prepared
from skillyard.core.json_text import measure
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolCall
from skillyard.tools.submit import SUBMIT

_SPARE_TASKS = 256


class Budget:
    """Calls are counted by what the ledger holds, so a resumed run starts with all that it spent.

    Counting them as they replay would not do: one branch can act before another has replayed.
    """

    def __init__(self, limits: Limits, events: Iterable[Event]) -> None:
        self.is_spent = False
        self.slots = asyncio.Semaphore(limits.concurrency)
        """Held by a step that does work, never by one that waits for others: no deadlock."""
        self.checker = asyncio.Lock()
        """Held while a schema is applied, or a map would start a process for each item."""
        self._limits = limits
        self._bytes, self._spare_tasks = 0, _SPARE_TASKS
        self._calls: defaultdict[str, set[str]] = defaultdict(set)
        for event in events:
            self.charge(event.step, event.data)

    def charge(self, step: str | None, fact: msgspec.Struct) -> None:
        """Raises if `fact` would begin one call too many."""
        for limit, key in calls_in(step, fact):
            calls = self._calls[limit]
            if key not in calls and len(calls) >= getattr(self._limits, limit):
                self.is_spent = True
                raise self._limits.exceeded(limit, "The workflow")
            calls.add(key)

    def spend(self, value: Any, what: str, overhead: int = 0) -> None:
        """Count `value` towards `workflow_bytes`. Raises if it is past that, or too complex.

        Nothing is given back, so this also bounds the ledger. A resumed run counts as it replays.
        """
        try:
            self._bytes += measure(value, self._limits, what, "workflow_bytes") + overhead
            if self._bytes > self._limits.workflow_bytes:
                raise self._limits.exceeded("workflow_bytes", "The workflow")
        except SkillyardError:
            self.is_spent = True
            raise

    @contextmanager
    def tasks(self, wanted: int) -> Iterator[int]:
        """Lend up to `wanted` tasks, and always one. Nested maps would multiply them."""
        spare = max(0, min(wanted - 1, self._spare_tasks))
        self._spare_tasks -= spare
        try:
            yield 1 + spare
        finally:
            self._spare_tasks += spare


def calls_in(step: str | None, fact: msgspec.Struct) -> Iterator[tuple[str, str]]:
    """The limit and the key of each call that `fact` is part of."""
    if step:
        yield "agent_calls", step
    match fact:
        case Prepared(key, ModelCall(asked=asked)) if asked:
            yield "judge_calls", key
        case Prepared(key, ToolCall() as call):
            loads_named_skill = key.rpartition("/")[2].startswith("load.")
            is_code_node = step is None and call.id == "code"
            if not (call.name == SUBMIT or loads_named_skill or is_code_node):
                yield "workflow_tool_calls", key
