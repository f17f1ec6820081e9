"""/chat: a session as a conversation."""

from typing import Annotated

from litestar import Router, get
from litestar.params import FromPath, FromQuery, QueryParameter
from litestar.response import Redirect

from skillyard.api.yard import services_of
from skillyard.server.context import Cursor, Sign, Yard, trimmed
from skillyard.server.pages.bots import bot_names
from skillyard.server.pages.rendering import Html, render
from skillyard.server.pages.view import read_view

_SESSIONS = 30
_TURNS = 15


@get("/")
async def front_page() -> Redirect:
    return Redirect("/chat")


@get(["/chat", "/chat/{session_id:str}"])
async def chat_page(
    yard: Yard,
    sign: Sign,
    session_id: FromPath[str | None] = None,
    skill: FromQuery[str] = "",
    until: Annotated[int | None, QueryParameter(ge=1)] = None,
    cursor: Cursor = "0",
) -> Html:
    """The latest turns, or those up to number `until`. `cursor` pages the earlier sessions."""
    runs = await services_of(yard).ledger.runs_of(session_id) if session_id else []
    end = min(until or len(runs), len(runs))
    start = max(0, end - _TURNS)
    found = await yard.sessions.alist(limit=_SESSIONS + 1, offset=int(cursor))
    sessions, older = trimmed(found, _SESSIONS, cursor)
    return await render(
        yard,
        "chat",
        session_id=session_id,
        first=runs[0] if runs else None,
        turns=[await read_view(yard, run, sign) for run in runs[start:end]],
        start=start,
        is_latest=end == len(runs),
        sessions=sessions,
        cursor=cursor,
        older=older,
        bots=await bot_names(yard),
        skill=skill,
    )


router = Router("/", route_handlers=[front_page, chat_page])
