"""Decides whether each column holds numbers, dates or text, and says what it had to assume."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice

from cells import MISSING, WORDS_FOR_MISSING, is_named, plural, quote, shorten, tidy
from dates import day_part, fitting_orders, is_date, read_date, read_date_code
from figures import Column, Dates, Numbers, Text, number_figures
from numerals import Notation, is_number, proven_mark, two_way_number, usual_unit
from options import Options
from table import Table

_SAMPLE = 500
_IDENTIFIER = r"(?:id|zip|zipcode|postcode|code|phone|sku|isbn|ean|ip)$"
_DATE = r"date|datum|fecha|timestamp|^day$|ed (?:at|on)$|^(?:created|updated|joined|born|dob)$"

Reading = tuple[Numbers | Dates, Counter[str]]  # the figures, and the cells left out of them


def profile(table: Table, options: Options, notes: list[str]) -> tuple[Table, list[Column]]:
    """The columns' figures, and the table without a last row that proves to be their total."""
    column_notes: list[str] = []
    columns = _columns(table, options, column_notes)
    if not options.keep_totals and _ends_in_sums(table, columns):
        table = replace(table, rows=table.rows - 1)
        column_notes = ["Skipped the last row, the sum of the rest. To keep it, use --keep-totals."]
        columns = _columns(table, options, column_notes)
    notes.extend(column_notes)
    return table, columns


def _ends_in_sums(table: Table, columns: list[Column]) -> bool:
    """Finds a total that has no label, or one in any language."""
    last = table.last_row()
    is_sum = [
        value * 2 == figures.sum
        for cell, column in zip(last, columns, strict=True)
        if isinstance(figures := column.figures, Numbers) and (value := figures.notation.read(cell))
    ]
    return table.rows > 3 and all(is_sum) and len(is_sum) >= (1 if "" in last else 2)


def _columns(table: Table, options: Options, notes: list[str]) -> list[Column]:
    # Where a column leaves its decimal mark open, the best guess is that of its neighbours.
    top = (tidy(cell) for i in range(len(table.names)) for cell in islice(table.cells(i), 50))
    likely_mark = proven_mark(top) or ("comma" if table.delimiter == ";" else "point")
    return [
        _column(name, Counter(map(tidy, table.cells(index))), options, likely_mark, notes)
        for index, name in enumerate(table.names)
    ]


def _column(
    name: str, counts: Counter[str], options: Options, likely_mark: str, notes: list[str]
) -> Column:
    label = shorten(name)
    markers = {cell: counts.pop(cell) for cell in list(counts) if cell.lower() in MISSING}
    reading = _as_dates(name, counts, options.dates, notes) or _as_numbers(
        name, counts, options.decimal, likely_mark, notes
    )
    figures: Numbers | Dates | Text
    if reading:
        figures, unread = reading
    else:
        counts.update({c: markers.pop(c) for c in list(markers) if c.lower() in WORDS_FOR_MISSING})
        figures, unread = Text(len(counts), counts.most_common(10)), Counter()
        if twins := _near_twins(counts):
            notes.append(f"{label}: counted {quote(twins[0])} and {quote(twins[1])} apart.")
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
        for day, date in dates.items():
            if date and (rivals := [o for o in others if read_date(day, o) != date]):
                assumed = f"{quote(day)} is ambiguous, read as {date}."
                assumed += f" If wrong, use --dates {rivals[0]}."
                break
    elif is_named(name, _DATE) and counts and all(map(read_date_code, counts)):
        days, dates = counts, {cell: read_date_code(cell) for cell in counts}
        cell = next(iter(counts))
        assumed = f"read numbers as dates, {quote(cell)} as {dates[cell]}."
    else:
        return None
    unread = Counter({day: days[day] for day, date in dates.items() if not date})
    if unread.total() * 2 >= counts.total():
        return None
    if assumed:
        notes.append(f"{shorten(name)}: {assumed}")
    if not any(re.search(r"\d{4}", day) for day, date in dates.items() if date):
        notes.append(f"{shorten(name)}: read two-digit years as 1969 to 2068.")
    found = [date for date in dates.values() if date]
    return Dates(min(found), max(found)), unread


def _as_numbers(
    name: str, counts: Counter[str], mark: str | None, likely_mark: str, notes: list[str]
) -> Reading | None:
    if is_named(name, _IDENTIFIER) or not any(map(is_number, islice(counts, _SAMPLE))):
        return None
    if padded := next((cell for cell in counts if cell[0] == "0" and cell[1:].isdecimal()), None):
        notes.append(f"{shorten(name)}: read as text, since {quote(padded)} has a leading zero.")
        return None
    mark = mark or proven_mark(counts)
    notation = Notation(mark or likely_mark, usual_unit(counts))
    values, unread = [], Counter[str]()
    for cell, count in counts.items():
        if (value := notation.read(cell)) is None:
            unread[cell] = count
        else:
            values.append((value, count))
    if unread.total() * 2 >= counts.total():
        if sum(count for cell, count in counts.items() if is_number(cell)) * 2 >= counts.total():
            example = quote(next(iter(unread)))
            notes.append(f"{shorten(name)}: read as text, since it mixes numbers with {example}.")
        return None
    if not mark and (open_cell := two_way_number(c for c in counts if c not in unread)):
        other = "comma" if likely_mark == "point" else "point"
        notes.append(
            f"{shorten(name)}: {quote(open_cell)} is ambiguous, read as {notation.read(open_cell)}."
            f" If wrong, use --decimal {other}."
        )
    return number_figures(values, notation), unread


def _near_twins(counts: Counter[str]) -> tuple[str, str] | None:
    """Two values that differ only in case or in a closing full stop."""
    seen: dict[str, str] = {}
    for cell in islice(counts, _SAMPLE):
        if (twin := seen.setdefault(cell.casefold().rstrip("."), cell)) != cell:
            return twin, cell
    return None
