"""Draws estimates as dots with their intervals, on one axis."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from skillyard.evals.reports.markup import tag
from skillyard.evals.reports.wording import Estimate, percent


def chart(estimates: Sequence[Estimate]) -> Element:
    """Draw the chart. Positions are percentages, so it fits any width without scaling its text."""
    is_signed = estimates[0].is_signed
    low = -1.0 if is_signed else 0.0
    ticks = [low + (1 - low) * step / 4 for step in range(5)]

    def x(value: float) -> str:
        return f"{(value - low) / (1 - low):.1%}"

    rows = []
    for each in estimates:
        marks = [
            tag("line.grid" if tick else "line.zero", x1=x(tick), x2=x(tick), y1=0, y2="100%")
            for tick in ticks
        ]
        if each.value is not None:
            start, end = map(x, each.interval)
            marks.append(tag("line.range", x1=start, x2=end, y1="50%", y2="50%"))
            marks.append(tag("circle", cx=x(each.value), cy="50%", r=6))
        figures = tag(
            "span", tag("b", each.figure), " ", tag("span.muted", each.range and f"({each.range})")
        )
        drawing = tag("svg", *marks, aria_hidden="true")
        rows.append(tag("div", tag("p", each.label, figures), drawing))
    axis = [tag("text", percent(t, is_signed and t != 0), x=x(t), y=16) for t in ticks]
    return tag("div.chart", *rows, tag("svg", *axis, aria_hidden="true"))
