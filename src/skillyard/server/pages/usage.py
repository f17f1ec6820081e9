"""/usage: the model calls of the token's own scope, as a chart and a table."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal

import msgspec
from litestar import get
from litestar.params import FromQuery, QueryParameter

from skillyard.core.limits import format_cost
from skillyard.core.usage import UsageReport, UsageRow
from skillyard.server.context import Yard
from skillyard.server.pages.rendering import Html, render

_MOST_BARS = 12


class Bar(msgspec.Struct, frozen=True):
    key: str
    figure: str
    share: float
    """Its length, from 0 to 1."""


class Chart(msgspec.Struct, frozen=True):
    measure: str
    bars: list[Bar]
    top: str
    """The figure at the end of the axis."""
    cap: float | None
    """Where the daily cap is, from 0 to 1, if the chart shows it."""


@get("/usage")
async def usage_page(
    yard: Yard,
    by: FromQuery[Literal["day", "model", "skill"]] = "day",
    days: Annotated[int, QueryParameter(ge=1, le=366)] = 30,
) -> Html:
    today, cap = datetime.now(UTC).date(), yard.settings.limits.daily_cost_usd
    period = [today - timedelta(ago) for ago in reversed(range(days))]
    report = await yard.ausage(since=period[0], by=by, only_own=True)
    spent = (await yard.ausage(since=today, only_own=True)).total.known_cost_usd
    chart = chart_of(report, period, cap)
    return await render(yard, "usage", report=report, days=days, chart=chart, cap=cap, spent=spent)


def chart_of(report: UsageReport, period: Sequence[date], cap: float | None) -> Chart:
    """Chart the cost. Where that is nothing, or a part of it is unknown, chart the tokens."""
    in_dollars = bool(report.total.cost_usd)

    def amount(row: UsageRow) -> float:
        return row.known_cost_usd if in_dollars else row.input_tokens + row.output_tokens

    def figure(value: float) -> str:
        return format_cost(value) if in_dollars else f"{value:,.0f}"

    amounts = {row.key: amount(row) for row in report.rows}
    top = max(amounts.values(), default=0) or 1
    if report.by == "day":
        shown = [(str(day), amounts.get(str(day), 0)) for day in period]
        top = _rounded_up(top)
    else:
        shown = sorted(amounts.items(), key=lambda each: -each[1])[:_MOST_BARS]
    bars = [Bar(key, figure(value), value / top) for key, value in shown]
    line = cap / top if cap and cap <= top and in_dollars and report.by == "day" else None
    return Chart("Cost" if in_dollars else "Tokens", bars, figure(top), line)


def _rounded_up(value: float) -> float:
    """Round up to one significant digit."""
    step = 10.0 ** math.floor(math.log10(value))
    return math.ceil(value / step) * step
