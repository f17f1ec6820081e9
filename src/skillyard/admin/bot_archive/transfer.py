"""What an export and an import share: their result, the bot's lock, and working on a thread."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import islice

import msgspec

from skillyard.core.aio import uncancellable
from skillyard.core.errors import SkillyardError
from skillyard.storage.database import Held
from skillyard.storage.ledger import Ledger
from skillyard.workspace.folders import bot_lock_name

_STEPS = 256


class Transferred(msgspec.Struct, frozen=True):
    bot: str
    memories: int
    schedules: int
    sessions: int
    runs: int
    files: int
    paused: dict[str, list[str]]
    """The schedules that an import has paused, each with what it has beyond the host's settings."""
    warnings: list[str]


def report(
    bot: str, counts: Mapping[str, int], paused: dict[str, list[str]], warnings: list[str]
) -> Transferred:
    memories, schedules, sessions, runs, files, links = (
        counts.get(name, 0) for name in ("memory", "schedule", "session", "run", "file", "link")
    )
    return Transferred(bot, memories, schedules, sessions, runs, files + links, paused, warnings)


@asynccontextmanager
async def bot_locked(ledger: Ledger, bot: str) -> AsyncIterator[None]:
    """Keep the bot's runs from working, and `gc` from removing new blobs."""
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(ledger.database.hold(bot_lock_name(ledger.scope, bot)))
        except Held as held:
            message = f"The bot '{bot}' is at work."
            raise SkillyardError(held.code, message, "Try again when its run has ended.") from None
        await stack.enter_async_context(ledger.blobs.in_use())
        yield


async def work_through(steps: Iterator[object]) -> None:
    """Exhaust an iterator on a thread, a batch at a time, so that it can be cancelled."""

    def batch() -> bool:
        return sum(1 for _ in islice(steps, _STEPS)) == _STEPS

    while await uncancellable(asyncio.to_thread(batch)):
        pass
