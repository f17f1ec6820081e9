"""/schedules and /memory: what bots will do, and what they know."""

from litestar import Router, get
from litestar.params import FromQuery

from skillyard.api.yard import Skillyard
from skillyard.server.context import Cursor, Yard, page, trimmed
from skillyard.server.pages.rendering import Html, render

_ROWS = 30


async def bot_names(yard: Skillyard) -> list[str]:
    """The default one first. It is there whether or not it has a manifest."""
    bots = [await yard.bots.ashow(), *await yard.bots.alist()]
    return list(dict.fromkeys(bot.name for bot in bots))


@get("/schedules")
async def schedules_page(yard: Yard, cursor: Cursor = "0") -> Html:
    schedules, more = page(await yard.schedules.alist(all=True), _ROWS, cursor)
    bots = await bot_names(yard)
    return await render(yard, "schedules", schedules=schedules, bots=bots, cursor=cursor, more=more)


@get("/memory")
async def memory_page(
    yard: Yard, bot: FromQuery[str] = "", q: FromQuery[str] = "", cursor: Cursor = "0"
) -> Html:
    bots = await bot_names(yard)
    bot = bot or bots[0]
    found = await yard.memory.asearch(q, bot=bot, limit=_ROWS + 1, offset=int(cursor))
    memories, more = trimmed(found, _ROWS, cursor)
    return await render(
        yard, "memory", memories=memories, bot=bot, bots=bots, q=q, cursor=cursor, more=more
    )


router = Router("/", route_handlers=[schedules_page, memory_page])
