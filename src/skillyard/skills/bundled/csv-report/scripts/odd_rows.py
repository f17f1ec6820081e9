"""Skips the rows that are not data, mends the ragged ones, and keeps count of both."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator

from cells import MISSING, plural, tidy
from dates import is_date
from numerals import is_number
from records import Record

_TOTAL = re.compile(r"\b(?:sub-?)?totals?\b", re.IGNORECASE)
_SUMMARY = re.compile(
    r"(?:(?:grand |sub[- ]?)?total[es]?|sum|summe|gesamt\w*|somme|totaal|average|mean"
    r"|итого|合[计計]) ?:?",
    re.IGNORECASE,
)
_RULE = re.compile(r"\s*(?:[-=:]{3,}\s*)+|```\s*")
_ODD_ROWS = {
    "total": "Skipped {rows} of totals, {where}. To keep such rows, use --keep-totals.",
    "footnote": "Skipped {rows} of footnotes, {where}. To keep such rows, use --keep-totals.",
    "header": "Skipped {rows} repeating the header, {where}.",
    "blank": "Skipped {rows} with no values, {where}.",
    "short": "Padded {rows} with too few cells, {where}.",
    "long": "Ignored the extra cells of {rows}, {where}. Quote cells that hold the delimiter.",
}


class OddRows:
    """Counts the rows that were skipped or mended, by the keys of `_ODD_ROWS`."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_line: dict[str, int] = {}

    def add(self, kind: str, line: int) -> None:
        self._counts[kind] += 1
        self._first_line[kind] = min(line, self._first_line.get(kind, line))

    def notes(self) -> Iterator[str]:
        for kind, count in self._counts.items():
            where = f"{'on' if count == 1 else 'from'} line {self._first_line[kind]}"
            yield _ODD_ROWS[kind].format(rows=plural(count, "row"), where=where)


def without_blanks(records: Iterable[Record], odd: OddRows) -> Iterator[Record]:
    """Blank rows are worth a note only between others: at either end they hide nothing."""
    gap: list[int] = []
    started = False
    for record in records:
        text = "".join(record[1])
        if not text.strip(" \t\xa0\x1a") or _RULE.fullmatch(text):
            gap.append(record[0])
            continue
        if gap:
            for line in gap if started else ():
                odd.add("blank", line)
            gap.clear()
        started = True
        yield record


def without_totals(records: Iterable[Record], width: int, odd: OddRows) -> Iterator[Record]:
    """Leaves out the totals and footnotes below the data, and the subtotals within it."""
    for record in _without_footer(records, width, odd):
        line, row = record
        if "" in row and _TOTAL.search(" ".join(row)) and _is_total(row):
            odd.add("total", line)
        else:
            yield record


def fitted(
    records: Iterable[Record], header: list[str], width: int, odd: OddRows
) -> Iterator[list[str]]:
    for line, row in records:
        if row == header and width > 1:
            odd.add("header", line)
            continue
        if len(row) < width:
            odd.add("short", line)
            row = row + [""] * (width - len(row))
        elif len(row) > width:
            if "".join(row[width:]).strip():
                odd.add("long", line)
            row = row[:width]
        yield row


def _without_footer(records: Iterable[Record], width: int, odd: OddRows) -> Iterator[Record]:
    tail: deque[Record] = deque()
    for record in records:
        tail.append(record)
        if len(tail) > 20:
            yield tail.popleft()
    while len(tail) > 1 and width > 1:
        line, row = tail[-1]
        if _is_total(row):
            odd.add("total", line)
        elif _is_footnote(row, width):
            odd.add("footnote", line)
        else:
            break
        tail.pop()
    yield from tail


def _is_total(row: list[str]) -> bool:
    """One label beside numbers. "North total" also needs a gap, or "Total Recall" would be one."""
    filled = [cell for cell in map(tidy, row) if cell.lower() not in MISSING]
    labels = [cell for cell in filled if not is_number(cell)]
    if len(labels) != 1 or len(filled) == 1:
        return False
    return bool(_SUMMARY.fullmatch(labels[0]) or ("" in row and _TOTAL.search(labels[0])))


def _is_footnote(row: list[str], width: int) -> bool:
    first = tidy(row[0])
    alone = not "".join(row[1:]).strip() and (width > 2 or len(row) == 1)
    return alone and bool(re.search(r"[:*#(]| .* ", first)) and not is_date(first)
