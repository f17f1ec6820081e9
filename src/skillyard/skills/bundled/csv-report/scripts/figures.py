"""The figures of a column of numbers, of dates or of text."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import date
from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal, localcontext
from itertools import accumulate
from operator import itemgetter

from numerals import Notation

EXACT = Context(prec=MAX_PREC, rounding=ROUND_HALF_UP)


@dataclass(frozen=True)
class Numbers:
    notation: Notation
    sum: Decimal
    mean: Decimal
    median: Decimal
    min: Decimal
    max: Decimal


@dataclass(frozen=True)
class Dates:
    first: date
    last: date


@dataclass(frozen=True)
class Text:
    distinct: int
    most_common: list[tuple[str, int]]


@dataclass(frozen=True)
class Column:
    """Every row is in one of `count`, `missing` and `unreadable`."""

    name: str
    count: int
    missing: int
    unreadable: int
    figures: Numbers | Dates | Text


def number_figures(values: list[tuple[Decimal, int]], notation: Notation) -> Numbers:
    """Takes each value with its count. All but the mean are exact, to the same decimal places."""
    values.sort(key=itemgetter(0))
    ranks = list(accumulate(count for _, count in values))
    rows = ranks[-1]
    low, high = (values[bisect_right(ranks, rank)][0] for rank in ((rows - 1) // 2, rows // 2))
    with localcontext(EXACT):
        # A sum keeps the most decimal places among its terms, so this zero pads the others.
        total = sum((value.normalize() * count for value, count in values), Decimal(0))
        zero = abs(total * 0)
        median = ((low + high) * Decimal("0.5")).normalize()
        least, most = values[0][0].normalize(), values[-1][0].normalize()
        return Numbers(notation, total, mean(total, rows), median + zero, least + zero, most + zero)


def mean(total: Decimal, count: int) -> Decimal:
    """Rounded to the total's decimal places, but to at least two, and to three digits."""
    quotient = Context(prec=len(f"{total:f}") + 30).divide(total, count)
    places = max(2, len(f"{total:f}".partition(".")[2]), 2 - quotient.adjusted() if total else 0)
    return EXACT.quantize(quotient, Decimal(1).scaleb(-places))


def brief(number: Decimal) -> str:
    """The exact value, with an exponent in place of a long run of zeros."""
    digits = f"{number:f}"
    return f"{number.normalize(EXACT):e}" if "0" * 20 in digits else digits
