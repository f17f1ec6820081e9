"""`Skillyard.memory`: what bots remember."""

from collections.abc import Callable, Mapping
from typing import Any

from skillyard.bots.memory import Memory, MemoryEntry
from skillyard.core.aio import blocking
from skillyard.core.errors import bad_input
from skillyard.core.metadata import checked_metadata
from skillyard.runtime.bot_lookup import find_bot
from skillyard.runtime.services import Services


class Memories:
    """Saves, searches and forgets what a bot remembers. With no `bot`, it is the default bot."""

    def __init__(self, services: Callable[[], Services]) -> None:
        self._services = services

    async def aset(
        self,
        key: str,
        text: str,
        *,
        bot: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Save a memory. It replaces any memory with the same key, including its metadata."""
        await (await self._memory_of(bot)).save(key, text, checked_metadata(metadata))

    async def asearch(
        self, query: str = "", *, bot: str | None = None, limit: int = 20, offset: int = 0
    ) -> list[MemoryEntry]:
        """List the matching memories, the best first. With no query, the newest come first."""
        return await (await self._memory_of(bot)).search(query, limit, offset)

    async def aforget(self, key: str, *, bot: str | None = None) -> None:
        """Delete the memory with this key."""
        async with self._services().ledger.database.deleting():
            was_there = await (await self._memory_of(bot)).forget(key)
        if not was_there:
            fix = f"`skillyard memory search{f' --bot {bot}' if bot else ''}` shows the keys."
            raise bad_input("memory_not_found", f"No memory has the key '{key}'.", fix)

    async def _memory_of(self, bot: str | None) -> Memory:
        services = self._services()
        name = (await find_bot(services, bot)).name
        return Memory(
            services.ledger.database, services.ledger.scope.key, name, services.settings.limits
        )

    set = blocking(aset)
    search = blocking(asearch)
    forget = blocking(aforget)
