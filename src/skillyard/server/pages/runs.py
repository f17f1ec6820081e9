"""/runs: the list, and one run's timeline."""

from typing import Annotated, get_args

from litestar import Router, get
from litestar.params import FromPath, FromQuery, QueryParameter

from skillyard.api.yard import services_of
from skillyard.core.results import Status
from skillyard.server.context import Sign, Yard
from skillyard.server.pages.bots import bot_names
from skillyard.server.pages.rendering import Html, render, seconds_between
from skillyard.server.pages.view import read_view

_RUNS = 30
_ENTRIES = 100


@get("/runs")
async def runs_page(
    yard: Yard,
    status: FromQuery[Status | None] = None,
    bot: FromQuery[str] = "",
    cursor: FromQuery[str | None] = None,
) -> Html:
    runs = await yard.runs.alist(limit=_RUNS + 1, status=status, bot=bot or None, before=cursor)
    return await render(
        yard,
        "runs",
        runs=[(run, seconds_between(run.created_at, run.updated_at)) for run in runs[:_RUNS]],
        cursor=cursor,
        older=runs[_RUNS - 1].run_id if len(runs) > _RUNS else None,
        status=status,
        statuses=get_args(Status),
        bot=bot,
        bots=await bot_names(yard),
    )


@get("/runs/{run_id:str}")
async def run_page(
    yard: Yard,
    sign: Sign,
    run_id: FromPath[str],
    until: Annotated[int | None, QueryParameter(ge=1)] = None,
    only: FromQuery[int | None] = None,
) -> Html:
    """The latest entries, or those up to number `until`, or `only` the one at that event, whole."""
    run = await read_view(yard, await services_of(yard).ledger.run(run_id), sign)
    end = min(until or len(run.entries), len(run.entries))
    start = max(0, end - _ENTRIES)
    entries = [each for each in run.entries if each.seq == only] if only else run.entries[start:end]
    return await render(
        yard, "run", run=run, entries=entries, start=start, end=end, size=_ENTRIES, only=only
    )


router = Router("/", route_handlers=[runs_page, run_page])
