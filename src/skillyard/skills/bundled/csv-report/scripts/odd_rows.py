"""Skips the rows that are not data, pads the short ones, and keeps count of both."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator

from cells import plural, quote, tidy
from dates import is_date
from options import Refusal
from records import Record

_RULE = re.compile(r"\s*(?:[-=:]{3,}\s*)+|```\s*")
_ODD_ROWS = {
    "footnote": "Skipped {rows} of footnotes, {where}. To keep such rows, use --keep-totals.",
    "header": "Skipped {rows} repeating the header, {where}.",
    "blank": "Skipped {rows} with no values, {where}.",
    "short": "Padded {rows} with too few cells, {where}.",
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


def without_footnotes(records: Iterable[Record], width: int, odd: OddRows) -> Iterator[Record]:
    tail: deque[Record] = deque()
    for record in records:
        tail.append(record)
        if len(tail) > 20:
            yield tail.popleft()
    while len(tail) > 1 and width > 1 and _is_footnote(tail[-1][1], width):
        odd.add("footnote", tail.pop()[0])
    yield from tail


def fitted(
    records: Iterable[Record], header: list[str], width: int, odd: OddRows
) -> Iterator[Record]:
    for line, row in records:
        if row == header and width > 1:
            odd.add("header", line)
            continue
        if "".join(row[width:]).strip():  # there is no telling which cell was split
            raise Refusal(
                f"Line {line} has {len(row)} cells, up to {quote(row[-1])}, but the table has"
                f" {plural(width, 'column')}. Quote cells that hold the delimiter, name every"
                f" column in the header, or use --skip-lines {line}."
            )
        if len(row) < width:
            odd.add("short", line)
        yield line, row[:width] + [""] * (width - len(row))


def _is_footnote(row: list[str], width: int) -> bool:
    first = tidy(row[0])
    alone = not "".join(row[1:]).strip() and (width > 2 or len(row) == 1)
    return alone and bool(re.search(r"[:*#(]| .* ", first)) and not is_date(first)
