"""Decides whether each column holds numbers, dates or text, and works out its figures."""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from datetime import date
from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal, localcontext
from itertools import accumulate, islice
from operator import itemgetter
from typing import NamedTuple

from cells import (
    MISSING,
    WORDS_FOR_MISSING,
    Notation,
    cells_by_mark,
    day_part,
    fitting_orders,
    is_date,
    is_named,
    is_number,
    plural,
    quote,
    read_date,
    read_date_code,
    shorten,
    tidy,
    usual_unit,
)
from table import Options, Table

_SAMPLE = 500
_IDENTIFIER = r"(?:id|zip|zipcode|postcode|code|phone|sku|isbn|ean|ip)$"
_DATE = r"date|datum|fecha|timestamp|^day$|ed (?:at|on)$|^(?:created|updated|joined|born|dob)$"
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


class _Hints(NamedTuple):
    """What the rest of the table says about a column's decimal mark."""

    marks: list[str]  # those of the other columns
    delimiter: str


Reading = tuple[Numbers | Dates, Counter[str]]  # the figures, and the cells left out of them


def read_columns(table: Table, options: Options, notes: list[str]) -> list[Column]:
    indexes = range(len(table.names))
    tops = [cells_by_mark(Counter(map(tidy, islice(table.cells(i), _SAMPLE)))) for i in indexes]
    used = {mark: {i for i in indexes if tops[i][mark]} for mark in ("point", "comma")}
    columns = []
    for i, name in enumerate(table.names):
        hints = _Hints([mark for mark in used if used[mark] - {i}], table.delimiter)
        columns.append(_column(name, Counter(map(tidy, table.cells(i))), options, hints, notes))
    return columns


def _column(
    name: str, counts: Counter[str], options: Options, hints: _Hints, notes: list[str]
) -> Column:
    label = shorten(name)
    markers = {cell: counts.pop(cell) for cell in list(counts) if cell.lower() in MISSING}
    reading = _as_dates(name, counts, options.dates, notes) or _as_numbers(
        name, counts, options.decimal, hints, notes
    )
    figures: Numbers | Dates | Text
    if reading:
        figures, unread = reading
    else:
        counts.update({c: markers.pop(c) for c in list(markers) if c.lower() in WORDS_FOR_MISSING})
        figures, unread = Text(len(counts), counts.most_common(10)), Counter()
        if pair := _near_duplicates(counts):
            notes.append(f"{label}: counted {quote(pair[0])} and {quote(pair[1])} apart.")
    if unread:
        cells, example = plural(unread.total(), "unreadable cell"), quote(next(iter(unread)))
        notes.append(f"{label}: left out {cells}, such as {example}.")
    if spelled := [quote(marker) for marker in markers if marker]:
        notes.append(f"{label}: counted {', '.join(spelled[:3])} as missing.")
    count = counts.total() - unread.total()
    return Column(name, count, sum(markers.values()), unread.total(), figures)


def _as_dates(
    name: str, counts: Counter[str], order: str | None, notes: list[str]
) -> Reading | None:
    assumed = ""
    if any(map(is_date, islice(counts, _SAMPLE))):
        days: Counter[str] = Counter()
        for cell, count in counts.items():
            days[day_part(cell)] += count
        best, *others = [order] if order else fitting_orders(days)
        dates = {day: read_date(day, best) for day in days}
        for day, value in dates.items():
            if value and (rivals := [o for o in others if read_date(day, o) != value]):
                notes.append(
                    f"{shorten(name)}: no date range, since {quote(day)} is ambiguous."
                    f" Use --dates {best} for {value}, or --dates {rivals[0]}."
                )
                return None
    elif is_named(name, _DATE) and counts and all(map(read_date_code, counts)):
        days, dates = counts, {cell: read_date_code(cell) for cell in counts}
        cell = next(iter(counts))
        assumed = f"read numbers as dates, {quote(cell)} as {dates[cell]}."
    else:
        return None
    unread = Counter({day: days[day] for day in days if not dates[day]})
    if unread.total() * 2 >= counts.total():
        return None
    if assumed:
        notes.append(f"{shorten(name)}: {assumed}")
    if not any(re.search(r"\d{4}", day) for day in days if dates[day]):
        notes.append(f"{shorten(name)}: read two-digit years as 1969 to 2068.")
    found = list(filter(None, dates.values()))
    return Dates(min(found), max(found)), unread


def _as_numbers(
    name: str, counts: Counter[str], mark: str | None, hints: _Hints, notes: list[str]
) -> Reading | None:
    if is_named(name, _IDENTIFIER) or not any(map(is_number, islice(counts, _SAMPLE))):
        return None
    if padded := next((cell for cell in counts if cell[0] == "0" and cell[1:].isdecimal()), None):
        notes.append(f"{shorten(name)}: read as text, since {quote(padded)} has a leading zero.")
        return None
    if sum(count for cell, count in counts.items() if is_number(cell)) * 2 < counts.total():
        return None
    if not (mark := mark or _decimal_mark(shorten(name), counts, hints, notes)):
        return None
    notation = Notation(mark, usual_unit(counts))
    values, unread = [], Counter[str]()
    for cell, count in counts.items():
        if (value := notation.read(cell)) is None:
            unread[cell] = count
        else:
            values.append((value, count))
    if unread.total() * 2 >= counts.total():
        example = quote(next(iter(unread)))
        notes.append(f"{shorten(name)}: read as text, since it mixes numbers with {example}.")
        return None
    return _number_figures(values, notation), unread


def _decimal_mark(label: str, counts: Counter[str], hints: _Hints, notes: list[str]) -> str | None:
    """Find the column's decimal mark. None if it is ambiguous."""
    cells = cells_by_mark(counts)
    either = cells["either"]
    own = [mark for mark in ("point", "comma") if cells[mark]]
    usual = hints.marks or {",": ["point"], ";": ["comma"]}.get(hints.delimiter)
    examples = " beside ".join(quote(next(iter(each))) for each in cells.values() if each)
    match own:
        case [mark] if any("." in cell and "," in cell for cell in cells[mark]):
            return mark
        # One stray 12,5 must not turn a column of 1,234s into fractions.
        case [mark] if own == usual or cells[mark].total() > either.total():
            return mark
        case [] if not either:
            return "point"
        case [] if len(hints.marks) == 1:
            return hints.marks[0]
        case [] if not hints.marks and hints.delimiter == ",":
            notes.append(
                f"{label}: read {examples} with a decimal point, as is usual between commas."
                " If wrong, use --decimal comma."
            )
            return "point"
    notes.append(
        f"{label}: no figures, since {examples} is ambiguous."
        " Use --decimal point or --decimal comma."
    )
    return None


def _near_duplicates(counts: Counter[str]) -> tuple[str, str] | None:
    """Find two values that differ only in case or in a closing full stop."""
    seen: dict[str, str] = {}
    for cell in islice(counts, _SAMPLE):
        if (earlier := seen.setdefault(cell.casefold().rstrip("."), cell)) != cell:
            return earlier, cell
    return None


def _number_figures(values: list[tuple[Decimal, int]], notation: Notation) -> Numbers:
    """Sum up values with their counts. All but the mean are exact, to the same places."""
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
    """Divide, keeping the total's decimal places, but at least two, and three digits."""
    quotient = Context(prec=len(f"{total:f}") + 30).divide(total, count)
    places = max(2, len(f"{total:f}".partition(".")[2]), 2 - quotient.adjusted() if total else 0)
    return EXACT.quantize(quotient, Decimal(1).scaleb(-places))


def brief(number: Decimal) -> str:
    """Write the exact value, with an exponent in place of a long run of zeros."""
    digits = f"{number:f}"
    return f"{number.normalize(EXACT):e}" if "0" * 20 in digits else digits
