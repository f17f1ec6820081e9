"""Lets a long transfer share the process with others, and the bot with none of its runs."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import islice
from pathlib import Path

from skillyard.core.aio import uncancellable
from skillyard.core.errors import SkillyardError
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.safe_dir import remove_tree
from skillyard.core.fs.write import private_folder
from skillyard.storage.database import Held
from skillyard.storage.ledger import Ledger
from skillyard.workspace.folders import bot_folder, bot_lock_name

_STEPS = 256


async def work_through(steps: Iterator[object]) -> None:
    """On a thread, some steps at a time, so that it can be cancelled."""

    def some() -> bool:
        return sum(1 for _ in islice(steps, _STEPS)) == _STEPS

    while await uncancellable(asyncio.to_thread(some)):
        pass


@asynccontextmanager
async def alone_with(ledger: Ledger, bot: str) -> AsyncIterator[None]:
    """No run of the bot is at work meanwhile, and `gc` takes no new blob."""
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(ledger.database.hold(bot_lock_name(ledger.scope, bot)))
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
        await uncancellable(asyncio.to_thread(remove_tree, scratch))
