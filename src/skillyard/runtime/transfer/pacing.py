"""Lets a long transfer share the process with others, and the bot with none of its runs."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import islice
from pathlib import Path

from skillyard.core.errors import SkillyardError
from skillyard.runtime.folders import bot_folder, lane_of
from skillyard.sandbox.beneath import remove_tree
from skillyard.storage.database import Held
from skillyard.storage.faults import writing_to
from skillyard.storage.finishing import finishing
from skillyard.storage.ledger import Ledger
from skillyard.storage.private import private_folder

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


@asynccontextmanager
async def scratch_for(ledger: Ledger, bot: str) -> AsyncIterator[Path]:
    """An empty folder beside the bot's, for one who is alone with it."""
    scratch = bot_folder(ledger.blobs, ledger.scope, bot).with_suffix(".moving")
    with writing_to(scratch):
        private_folder(scratch.parent)
        await asyncio.to_thread(remove_tree, scratch)  # of a transfer that was killed
        scratch.mkdir(0o700)
    try:
        yield scratch
    finally:
        await finishing(asyncio.to_thread(remove_tree, scratch))
