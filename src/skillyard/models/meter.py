"""A `Model` that gives each reply its cost, and starts no call past `limits.cost_usd`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits, format_cost
from skillyard.core.messages import NO_USAGE, AssistantMessage, Usage
from skillyard.models.model import Model, Request, wasted_usage
from skillyard.models.price_list import Tier
from skillyard.models.prices import cost_of


class Account(Protocol):
    """Where the calls of many runs are added up."""

    async def check(self) -> None:
        """Raise if no call may start."""

    async def add(self, usage: Usage) -> None: ...


@dataclass
class Meter:
    """Prices a model's calls. A run has one, so its subagents, steps and judges share the limit."""

    model: Model
    tiers: Sequence[Tier]
    limits: Limits
    spent: Usage = NO_USAGE
    on_wasted: Callable[[Usage], Awaitable[None]] | None = None
    """Records the usage of an attempt that broke off, failed or was cancelled."""
    account: Account | None = None

    @property
    def name(self) -> str:
        return self.model.name

    async def respond(self, request: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        self._check()
        if self.account:
            await self.account.check()
        outer, wasted = wasted_usage.get([]), list[Usage]()
        token = wasted_usage.set(wasted)
        try:
            reply = await self.model.respond(request, on_text)
        finally:
            wasted_usage.reset(token)
            outer += wasted  # a workflow step's meter is around the run's
            for usage in wasted:
                charged = await self._charge(usage)
                if self.on_wasted:
                    await self.on_wasted(charged)
        return replace(reply, usage=await self._charge(reply.usage))

    async def _charge(self, usage: Usage) -> Usage:
        if self.tiers:  # otherwise a plugin's or a host's model may state its own cost
            usage = replace(usage, cost_usd=cost_of(usage, self.tiers))
        self.spent += usage
        if self.account:
            await self.account.add(usage)
        return usage

    def _check(self) -> None:
        if not (most := self.limits.cost_usd):
            return
        if (cost := self.spent.cost_usd) is None:
            raise SkillyardError(
                "cost_unknown",
                "An earlier call of this run had no token counts or no price,"
                " so --max-cost cannot be kept.",
                "Limit a new run with --max-rounds instead. `skillyard doctor --live` shows"
                " whether a server counts tokens.",
                reason="cost_usd",
            )
        if cost >= most:
            raise self.limits.exceeded("cost_usd", f"The cost, at {format_cost(cost)},")
