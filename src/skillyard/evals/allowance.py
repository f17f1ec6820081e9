"""Divides an eval's cost limit into shares, one for each run that is under way."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from skillyard.core.limits import Limits, format_cost
from skillyard.core.messages import Usage

_NOTHING_USD = 1e-9


class Allowance:
    """What an eval may still spend.

    The shares never add up to more than is left, and a run starts no call past its share.
    So an eval passes its limit by at most one call for each of the `parallel` runs.
    """

    def __init__(self, max_cost: float | None, spent: Mapping[str, Usage], parallel: int) -> None:
        self._max_cost, self._parallel = max_cost, parallel
        self._costs, self._spent = dict[str, float](), 0.0
        self._shares: list[float] = []
        self._returned = asyncio.Event()
        for run_id, usage in spent.items():
            self.charge(run_id, usage)

    def charge(self, run_id: str, usage: Usage) -> None:
        """Note all that a run has spent so far."""
        cost = usage.cost_usd or 0.0
        self._spent += cost - self._costs.get(run_id, 0.0)
        self._costs[run_id] = cost

    @asynccontextmanager
    async def share(self) -> AsyncIterator[float | None]:
        """Set aside what one run may spend next, or None with no limit. Raises if all is spent."""
        if self._max_cost is None:
            yield None
            return
        while (free := self._max_cost - self._spent - sum(self._shares)) < _NOTHING_USD:
            if not self._shares:
                what = f"The eval's cost, at {format_cost(self._spent)},"
                raise Limits(cost_usd=self._max_cost).exceeded("cost_usd", what)
            self._returned.clear()
            await self._returned.wait()
        self._shares.append(share := free / self._parallel)
        try:
            yield share
        finally:
            self._shares.remove(share)
            self._returned.set()
