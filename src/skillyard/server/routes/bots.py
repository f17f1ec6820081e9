"""/v1/bots and /v1/memory: bots, and what they remember."""

import asyncio

import msgspec
from litestar import delete, get, post, put
from litestar.params import FromPath, FromQuery, JSONBody

from skillyard.api.bots import AddedBot
from skillyard.bots.manifest import Bot, read_manifest
from skillyard.bots.memory import MemoryEntry
from skillyard.server import policy
from skillyard.server.context import Cursor, Limit, Yard, page, trimmed


class NewBot(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`manifest` is the YAML text. With `sha256`, a manifest that has another digest is refused."""

    manifest: str
    sha256: str | None = None


class NewMemory(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    key: str
    text: str
    bot: str | None = None
    metadata: policy.GivenMetadata = None


class BotPage(msgspec.Struct):
    bots: list[Bot]
    next_cursor: str | None


class MemoryPage(msgspec.Struct):
    memories: list[MemoryEntry]
    next_cursor: str | None


@get("/bots")
async def list_bots(yard: Yard, limit: Limit = 50, cursor: Cursor = "0") -> BotPage:
    """List the bots that have a manifest."""
    return BotPage(*page(await yard.bots.alist(), limit, cursor))


@post("/bots")
async def add_bot(yard: Yard, data: JSONBody[NewBot]) -> AddedBot:
    """Add a bot from the YAML text in `manifest`, or give an existing bot a new manifest."""
    manifest = data.manifest.encode()
    bot = await asyncio.to_thread(read_manifest, manifest, "the manifest", data.sha256)
    policy.check_model(yard, bot.model)
    return await yard.bots.aadd(manifest)


@get("/bots/{name:str}")
async def get_bot(yard: Yard, name: FromPath[str]) -> Bot:
    """Get a bot's manifest."""
    return await yard.bots.ashow(name)


@delete("/bots/{name:str}")
async def remove_bot(yard: Yard, name: FromPath[str], delete_data: FromQuery[bool] = False) -> None:
    """Remove a bot. Its data is kept unless `delete_data` is set."""
    await yard.bots.aremove(name, delete_data=delete_data)


@get("/memory")
async def search_memory(
    yard: Yard,
    q: FromQuery[str] = "",
    bot: FromQuery[str | None] = None,
    limit: Limit = 20,
    cursor: Cursor = "0",
) -> MemoryPage:
    """Search a bot's memories for `q`, the best first. With no `q`, list the newest."""
    found = await yard.memory.asearch(q, bot=bot, limit=limit + 1, offset=int(cursor))
    return MemoryPage(*trimmed(found, limit, cursor))


@put("/memory", status_code=204)
async def save_memory(yard: Yard, data: JSONBody[NewMemory]) -> None:
    """Save `text` under `key`, replacing any memory with that key."""
    await yard.memory.aset(data.key, data.text, bot=data.bot, metadata=data.metadata)


@delete("/memory")
async def forget_memory(yard: Yard, key: FromQuery[str], bot: FromQuery[str | None] = None) -> None:
    """Delete the memory with this `key`."""
    await yard.memory.aforget(key, bot=bot)
