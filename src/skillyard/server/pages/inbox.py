"""/inbox: the runs that cannot go on without a person."""

from litestar import Router, get

from skillyard.server.context import Cursor, Sign, Yard, page
from skillyard.server.pages.rendering import Html, needing_a_person, render
from skillyard.server.pages.view import read_view

_RUNS = 20
_EVERY = 1 << 31


@get("/inbox")
async def inbox_page(yard: Yard, sign: Sign, cursor: Cursor = "0") -> Html:
    runs, more = page(await needing_a_person(yard, _EVERY), _RUNS, cursor)
    views = [await read_view(yard, run, sign) for run in runs]
    return await render(yard, "inbox", runs=views, cursor=cursor, more=more)


router = Router("/", route_handlers=[inbox_page])
