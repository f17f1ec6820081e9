"""Chooses what a table's chart shows, and draws it as horizontal bars in SVG."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from functools import lru_cache
from html import escape
from math import floor

from cells import is_named, shorten, tidy
from columns import EXACT, Column, Numbers, Text, brief, mean
from table import Table

_MOST_BARS = 12
_MOST_GROUPS = 1000
_MONEY = "revenue|sales|amount|total|profit|cost|spend|income|umsatz|betrag"
_QUANTITY = "units|quantity|qty|count|hours|visits|orders"
_NOT_ADDITIVE = "average|avg|mean|rate|ratio|per|percent|price|unit"


_MARGIN, _TOP, _ROW, _BAR, _PLOT, _GAP = 28, 84, 34, 22, 440, 10
_INK, _MUTED, _POSITIVE, _NEGATIVE = "#1f2933", "#66727f", "#2f6fb0", "#c8553d"


@dataclass(frozen=True)
class Breakdown:
    title: str
    bars: list[tuple[str, Decimal]]
    finding: str = ""  # the chart in one sentence, where the columns' figures do not say it


def break_down(table: Table, columns: list[Column]) -> Breakdown:
    """Break the main number down by the first category, or chart whichever there is."""
    texts = [(c, c.figures) for c in columns if isinstance(c.figures, Text)]
    repeating = [(c, text) for c, text in texts if 1 < text.distinct < min(c.count, _MOST_GROUPS)]
    groups = repeating or [(c, text) for c, text in texts if 1 < text.distinct <= 50]
    measure = main_measure(columns)
    if measure and isinstance(numbers := measure.figures, Numbers):
        read = lru_cache(1 << 16)(lambda cell: numbers.notation.read(tidy(cell)))
        with localcontext(EXACT):
            if groups:
                return _by_group(table, measure, numbers, groups[0][0].name, read)
            return _histogram(table, measure, numbers, read)
    if repeating:
        column, text = repeating[0]
        bars = [(value, Decimal(count)) for value, count in text.most_common]
        return Breakdown(f"Rows by {shorten(column.name)}{_top_of(len(bars), text.distinct)}", bars)
    bars = [(column.name, Decimal(column.count)) for column in columns[:_MOST_BARS]]
    return Breakdown("Filled cells by column", bars)


def main_measure(columns: list[Column]) -> Column | None:
    """Pick the column of numbers that a reader most likely wants: by its name, or the last."""
    numbers = [column for column in reversed(columns) if isinstance(column.figures, Numbers)]
    return max(
        numbers,
        key=lambda c: (_adds_up(c.name), is_named(c.name, _MONEY), not is_named(c.name, "year")),
        default=None,
    )


def _adds_up(name: str) -> bool:
    return is_named(name, f"{_MONEY}|{_QUANTITY}") and not is_named(name, _NOT_ADDITIVE)


def _top_of(shown: int, available: int) -> str:
    return f", top {shown} of {available}" if shown < available else ""


def _by_group(
    table: Table, measure: Column, numbers: Numbers, by: str, read: Callable[[str], Decimal | None]
) -> Breakdown:
    totals: defaultdict[str, Decimal] = defaultdict(lambda: abs(numbers.sum * 0))
    counts: Counter[str] = Counter()
    labels, cells = (table.cells(table.names.index(name)) for name in (by, measure.name))
    for label, cell in zip(map(lru_cache(_MOST_GROUPS)(tidy), labels), cells, strict=True):
        if (value := read(cell)) is not None:
            totals[label] += value.normalize()
            counts[label] += 1
    adds_up = _adds_up(measure.name) and numbers.notation.unit != "%"
    bars = [
        (label or "(blank)", total if adds_up else mean(total, counts[label]))
        for label, total in totals.items()
    ]
    bars.sort(key=lambda bar: bar[1], reverse=True)
    subject = f"{'total' if adds_up else 'mean'} {shorten(measure.name)}"
    leaders = [shorten(label) for label, value in bars if value == bars[0][1]]
    leader = leaders[0] if len(leaders) == 1 else f"a tie of {len(leaders)}"
    return Breakdown(
        f"{subject[0].upper()}{subject[1:]} by {shorten(by)}{_top_of(_MOST_BARS, len(bars))}",
        bars[:_MOST_BARS],
        f"The {shorten(by)} with the highest {subject} is {leader} ({brief(bars[0][1])}).",
    )


def _histogram(
    table: Table, measure: Column, numbers: Numbers, read: Callable[[str], Decimal | None]
) -> Breakdown:
    span = (numbers.max - numbers.min) or Decimal(10)
    if "." not in f"{numbers.sum:f}":  # whole numbers need whole steps
        span = max(span, Decimal(10))
    steps = (Decimal(step).scaleb(span.adjusted() - 1) for step in (1, 2, 5, 10))
    step = next(step for step in steps if step * 10 >= span)
    per_step = Context().divide(1, step)  # exact: the step is 1, 2 or 5 times a power of ten
    values = map(read, table.cells(table.names.index(measure.name)))
    bins = Counter(floor(value * per_step) for value in values if value is not None)
    bars = [
        (f"{brief(index * step)} to < {brief((index + 1) * step)}", Decimal(bins[index]))
        for index in range(min(bins), max(bins) + 1)
    ]
    return Breakdown(f"Rows by {shorten(measure.name)}", bars)


def draw(breakdown: Breakdown, caption: str) -> str:
    labels = [shorten(label) for label, _ in breakdown.bars]
    values = [value for _, value in breakdown.bars]
    low, high = min(Decimal(0), *values), max(Decimal(0), *values)
    left = _MARGIN + max(map(_text_width, labels)) + _GAP

    def x(value: Decimal) -> float:
        return left + float(_PLOT * (value - low) / ((high - low) or 1))

    zero, bottom = x(Decimal(0)), _TOP + _ROW * len(values)
    right = left + _PLOT + _GAP + max(_text_width(_with_separators(value)) for value in values)
    width = _MARGIN + max(right, _MARGIN + _text_width(breakdown.title) * 3 // 2)
    height = bottom + _MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img"'
        f' viewBox="0 0 {width} {height}" font-size="13" fill="{_INK}"'
        ' font-family="system-ui, Helvetica, Arial, DejaVu Sans, sans-serif">',
        f"<title>{escape(breakdown.title)}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        _svg_text(_MARGIN, 42, breakdown.title, 'font-size="18" font-weight="bold"'),
        _svg_text(_MARGIN, 64, caption, f'fill="{_MUTED}"'),
    ]
    for row, (label, value) in enumerate(zip(labels, values, strict=True)):
        middle = _TOP + _ROW * row + _ROW // 2
        start, end = sorted((zero, x(value)))
        parts += [
            _svg_text(left - _GAP, middle + 5, label, 'text-anchor="end"'),
            f'<rect x="{start:.1f}" y="{middle - _BAR // 2}" width="{end - start:.1f}"'
            f' height="{_BAR}" fill="{_NEGATIVE if value < 0 else _POSITIVE}"/>',
            _svg_text(end + _GAP, middle + 5, _with_separators(value), f'fill="{_MUTED}"'),
        ]
    parts += [f'<path d="M{zero:.1f} {_TOP}V{bottom}" stroke="{_MUTED}"/>', "</svg>\n"]
    return "\n".join(parts)


def _svg_text(x: float, y: int, text: str, style: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'


def _with_separators(value: Decimal) -> str:
    return f"{value:,f}" if brief(value) == f"{value:f}" else brief(value)


def _text_width(text: str) -> int:
    """Estimate a width in pixels generously, since the viewer chooses the font."""
    return sum(
        14 if unicodedata.east_asian_width(char) == "W" else 10 if char.isupper() else 8
        for char in text
    )
