"""Chooses what a table's chart shows, and works out its bars."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from functools import lru_cache
from math import floor

from cells import is_named, shorten, tidy
from figures import EXACT, Column, Numbers, Text, brief, mean
from table import Table

_MOST_BARS = 12
_MOST_GROUPS = 1000
_MONEY = "revenue|sales|amount|total|profit|cost|spend|income|umsatz|betrag"
_QUANTITY = "units|quantity|qty|count|hours|visits|orders"
_NOT_ADDITIVE = "average|avg|mean|rate|ratio|per|percent|price|unit"


@dataclass(frozen=True)
class Breakdown:
    title: str
    bars: list[tuple[str, Decimal]]
    finding: str = ""  # the chart in one sentence, where the columns' figures do not say it


def break_down(table: Table, columns: list[Column]) -> Breakdown:
    """The main number by the first category, or else whichever of the two the table has."""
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
        return Breakdown(f"Rows by {shorten(column.name)}{_cut(len(bars), text.distinct)}", bars)
    bars = [(column.name, Decimal(column.count)) for column in columns[:_MOST_BARS]]
    return Breakdown("Filled cells by column", bars)


def main_measure(columns: list[Column]) -> Column | None:
    """The column of numbers that a reader most likely cares about: by its name, or the last."""
    numbers = [column for column in reversed(columns) if isinstance(column.figures, Numbers)]
    return max(
        numbers,
        key=lambda c: (_adds_up(c.name), is_named(c.name, _MONEY), not is_named(c.name, "year")),
        default=None,
    )


def _adds_up(name: str) -> bool:
    return is_named(name, f"{_MONEY}|{_QUANTITY}") and not is_named(name, _NOT_ADDITIVE)


def _cut(shown: int, available: int) -> str:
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
        f"{subject[0].upper()}{subject[1:]} by {shorten(by)}{_cut(_MOST_BARS, len(bars))}",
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
