"""Lets a long transfer share the process with others, and the bot with none of its runs."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import islice

from skillyard.core.errors import SkillyardError
from skillyard.runtime.folders import lane_of
from skillyard.storage.database import Held
from skillyard.storage.finishing import finishing
from skillyard.storage.ledger import Ledger

_STEPS = 256


async def work_through(steps: Iterator[object]) -> None:
    """On a thread, some steps at a time, so that it can be cancelled."""

    def some() -> bool:
        return sum(1 for _ in islice(steps, _STEPS)) == _STEPS

    while await finishing(asyncio.to_thread(some)):
        pass


@asynccontextmanager
async def alone_with(ledger: Ledger, bot: str) -> AsyncIterator[None]:
    """No run of the bot is at work meanwhile, and `gc` takes no new blob."""
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(ledger.database.hold(lane_of(ledger.scope, bot)))
        except Held as held:
            message = f"The bot '{bot}' is at work."
            raise SkillyardError(held.code, message, "Try again when its run has ended.") from None
        await stack.enter_async_context(ledger.blobs.in_use())
        yield
