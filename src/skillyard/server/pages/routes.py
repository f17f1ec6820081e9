"""The routes of the pages. They only read: the pages' script makes every change through /v1."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, get_args

from litestar import Response, get, post
from litestar.exceptions import NotFoundException
from litestar.params import FromPath, FromQuery, QueryParameter
from litestar.response import Redirect, Stream

from skillyard.api.yard import Skillyard
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.results import RunInfo, Status
from skillyard.server import credentials
from skillyard.server.context import AnyRequest, Cursor, Sign, Yard, page, trimmed
from skillyard.server.pages.rendering import (
    STATIC_DIGEST,
    STATIC_FILES,
    STATIC_TYPES,
    Html,
    apart_from,
    html,
    inbox_size,
    needing_a_person,
    render,
    seconds_between,
)
from skillyard.server.pages.view import by_turn, in_full, read_view
from skillyard.server.routes.skills import find_skills

# How many of each fit on a page.
_ROWS = 30
_TURNS = 15
_ENTRIES = 100
_INBOX_RUNS = 20
_SKILLS = 48


@get("/")
async def front_page() -> Redirect:
    return Redirect("/chat")


@get(["/chat", "/chat/{session_id:str}"])
async def chat_page(
    yard: Yard,
    sign: Sign,
    session_id: FromPath[str | None] = None,
    skill: FromQuery[str] = "",
    bot: FromQuery[str] = "",
    q: FromQuery[str] = "",
    until: Annotated[int | None, QueryParameter(ge=1)] = None,
    cursor: Cursor = "0",
) -> Html:
    """Show the latest turns, or those up to number `until`. `q` and `cursor` pick the sessions."""
    runs = await yard.sessions.aruns(session_id) if session_id else []
    end = min(until or len(runs), len(runs))
    start = max(0, end - _TURNS)
    found = await yard.sessions.alist(limit=_ROWS + 1, search=q, offset=int(cursor))
    sessions, older = trimmed(found, _ROWS, cursor)
    return await render(
        yard,
        "chat",
        session_id=session_id,
        first=await yard.sessions.ainfo(session_id) if session_id else None,
        turns=[await read_view(yard, run, sign) for run in runs[start:end]],
        messages=by_turn(await yard.sessions.amessages(session_id) if session_id else [], runs),
        start=start,
        is_latest=end == len(runs),
        sessions=sessions,
        q=q,
        cursor=cursor,
        older=older,
        bot=bot,
        bots=await _bot_names(yard, (await yard.bots.ashow(bot or None)).name),
        skill=skill,
    )


@get("/runs")
async def runs_page(
    yard: Yard,
    status: FromQuery[Status | None] = None,
    bot: FromQuery[str] = "",
    q: FromQuery[str] = "",
    cursor: FromQuery[str | None] = None,
) -> Html:
    runs = await yard.runs.alist(
        limit=_ROWS + 1, status=status, bot=bot or None, search=q, before=cursor
    )
    return await render(
        yard,
        "runs",
        runs=[(run, seconds_between(run.created_at, run.updated_at)) for run in runs[:_ROWS]],
        cursor=cursor,
        older=runs[_ROWS - 1].run_id if len(runs) > _ROWS else None,
        q=q,
        status=status,
        statuses=get_args(Status),
        bot=bot,
        bots=await _bot_names(yard, bot),
    )


@get("/runs/{run_id:str}")
async def run_page(
    yard: Yard,
    sign: Sign,
    run_id: FromPath[str],
    until: Annotated[int | None, QueryParameter(ge=1)] = None,
    only: FromQuery[int | None] = None,
) -> Html:
    """Show the latest entries, or those up to number `until`, or `only` one of them in full."""
    run = await read_view(yard, await yard.runs.ainfo(run_id), sign)
    end = min(until or len(run.entries), len(run.entries))
    start = max(0, end - _ENTRIES)
    entries = await in_full(yard, run, only) if only else run.entries[start:end]
    if only and not entries:
        raise NotFoundException
    return await render(
        yard, "run", run=run, entries=entries, start=start, end=end, size=_ENTRIES, only=only
    )


@get("/inbox")
async def inbox_page(yard: Yard, sign: Sign, cursor: Cursor = "0") -> Html:
    runs, notices = await needing_a_person(yard, 1 << 31), await yard.schedules.anotices()
    shown, more = page([*runs, *apart_from(runs, notices)], _INBOX_RUNS, cursor)
    return await render(
        yard,
        "inbox",
        runs=[await read_view(yard, each, sign) for each in shown if isinstance(each, RunInfo)],
        apart=[each for each in shown if not isinstance(each, RunInfo)],
        notices=notices,
        cursor=cursor,
        more=more,
    )


@get("/inbox/count")
async def inbox_count(yard: Yard) -> Html:
    return await render(yard, "count")


@get("/skills")
async def skills_page(yard: Yard, q: FromQuery[str] = "", cursor: Cursor = "0") -> Html:
    found = await asyncio.to_thread(find_skills, yard, q, _SKILLS, cursor)
    return await render(yard, "skills", found=found, q=q, cursor=cursor)


@get("/schedules")
async def schedules_page(yard: Yard, cursor: Cursor = "0") -> Html:
    schedules, more = page(await yard.schedules.alist(all=True), _ROWS, cursor)
    bots = await _bot_names(yard)
    return await render(yard, "schedules", schedules=schedules, bots=bots, cursor=cursor, more=more)


@get("/memory")
async def memory_page(
    yard: Yard, bot: FromQuery[str] = "", q: FromQuery[str] = "", cursor: Cursor = "0"
) -> Html:
    bots = await _bot_names(yard, bot)
    bot = bot or bots[0]
    found = await yard.memory.asearch(q, bot=bot, limit=_ROWS + 1, offset=int(cursor))
    memories, more = trimmed(found, _ROWS, cursor)
    return await render(
        yard, "memory", memories=memories, bot=bot, bots=bots, q=q, cursor=cursor, more=more
    )


@get("/static/{digest:str}/{name:str}")
async def static_file(digest: FromPath[str], name: FromPath[str]) -> Response[bytes]:
    """Serve a static file. Its address has a hash of all of them, so browsers may cache it."""
    if name not in STATIC_FILES:
        raise NotFoundException
    # A page that was open through an upgrade asks under the old hash.
    keep = "max-age=31536000, immutable" if digest == STATIC_DIGEST else "no-store"
    kind = STATIC_TYPES[Path(name).suffix]
    return Response(STATIC_FILES[name], media_type=kind, headers={"cache-control": keep})


@get("/signin")
async def sign_in() -> Html:
    return Response(html("signin"), media_type="text/html")


@post("/signout")
async def sign_out(request: AnyRequest) -> Html:
    """Clear the cookie. static/session.js keeps the token, and does the rest."""
    answer = Response("", status_code=303, headers={"location": "/signin"}, media_type="text/html")
    answer.delete_cookie(credentials.cookie_name(request.headers["host"]))
    return answer


def error_page(request: AnyRequest, status: int, failure: Failure) -> Stream:
    """Show an error. It is a stream only because Litestar's error handlers cannot await."""

    async def body() -> AsyncIterator[str]:
        waiting = 0
        if yard := request.state.get("yard"):  # a public address has no caller
            with suppress(SkillyardError):  # the error may be the database's own
                waiting = await inbox_size(yard)
        yield html("error", status=status, failure=failure, waiting=waiting)

    return Stream(body(), status_code=status, media_type="text/html")


async def _bot_names(yard: Skillyard, chosen: str = "") -> list[str]:
    """List the bots that a page offers, the default one first.

    The `chosen` one is always among them, even if it is a user's copy and so has no manifest.
    """
    names = [bot.name for bot in (await yard.bots.ashow(), *await yard.bots.alist())]
    return list(dict.fromkeys([*names, chosen] if chosen else names))
