"""Finds the rows that total other rows, by their labels and by adding up."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal, localcontext
from functools import lru_cache
from operator import add, sub

from cells import MISSING, is_number, plural, quote, tidy
from columns import EXACT, Column, Numbers, Text
from table import Table

_WORDS = (
    r"(?:grand |sub[- ]?)?total[est]?|sum|summa|(?:zwischen)?summe|gesamt\w*|somme|(?:sub)?totaal"
    r"|итого|всего|[合小总總][计計]"
)
_TOTAL = re.compile(rf"(?:{_WORDS}|average|mean|median) ?:?", re.IGNORECASE)
_MENTION = re.compile(rf"\b(?:{_WORDS}|overall)\b|^all(?: |$)", re.IGNORECASE)
_NEVER_A_NAME = re.compile(r"\b(?:grand |sub[- ]?)total", re.IGNORECASE)  # Total is also a firm


@dataclass(frozen=True)
class _Row:
    line: int
    labels: list[str]
    values: list[Decimal]  # one for each column of numbers, and zero for an empty cell
    has_gap: bool

    @property
    def mentions_total(self) -> bool:
        return any(map(_mentions_total, self.labels))


@lru_cache(1 << 16)
def _mentions_total(label: str) -> bool:
    return bool(_MENTION.search(label) or _TOTAL.fullmatch(label))


def find_totals(table: Table, columns: list[Column], notes: list[str]) -> set[int]:
    """Find the lines of the totals. A doubtful row is not among them, and gets a note."""
    with localcontext(EXACT):
        totals, doubts = _labelled(table, columns)
        rest = table.without({row.line for row in totals})
        sums = [column.figures.sum for column in columns if isinstance(column.figures, Numbers)]
        for row in totals:
            sums = list(map(sub, sums, row.values))
        at_end, maybe = _at_either_end(rest, columns, sums)
        totals += at_end
        maybe += _after_groups(rest, columns)
    lines = {row.line for row in totals}
    doubts = [
        row
        for line, row in sorted({r.line: r for r in doubts + maybe}.items())
        if line not in lines
    ]
    if totals:
        skipped = f"Skipped {plural(len(totals), 'row')} of totals, {_where(totals)}"
        notes.append(f"{skipped}. To keep such rows, use --keep-totals.")
    if doubts:
        listed = ",".join(str(row.line) for row in doubts[:10])
        notes.append(
            f"The sums are ambiguous: they include {plural(len(doubts), 'row')} that may total"
            f" others, {_where(doubts)}. If so, use --skip-lines {listed}."
        )
    return lines


def _labelled(table: Table, columns: list[Column]) -> tuple[list[_Row], list[_Row]]:
    """Sort the rows with a total's label, or with none, into totals and doubtful ones."""
    has_labels = any(isinstance(column.figures, Text) and column.count for column in columns)
    running = [Decimal(0) for column in columns if isinstance(column.figures, Numbers)]
    stops = set(enumerate(running))  # each column's running sum, wherever a group may start or end
    marked, last_data = [], 0
    for row in _rows(table, columns):
        if row.mentions_total or (has_labels and not row.labels and any(row.values)):
            marked.append((row, running))
            stops.update(enumerate(running))
        else:
            running = _added(running, row)
            last_data = row.line
    stops.update(enumerate(running))

    def is_plainly_total(row: _Row) -> bool:
        words = " ".join(label for label in row.labels if not is_number(label))
        stands_out = row.line > last_data or (row.has_gap and _MENTION.search(words))
        return bool((stands_out and _TOTAL.fullmatch(words)) or _NEVER_A_NAME.search(words))

    def adds_up(row: _Row, at: list[Decimal]) -> bool:
        """Whether it has the sum of the rows just above it, of those just below, or of all."""
        return any(
            (i, at[i] - value) in stops or (i, at[i] + value) in stops or value == running[i]
            for i, value in enumerate(row.values)
            if value
        )

    if not last_data or not running:
        return [], []
    # One row may add up by chance. So all must, and one with no label proves nothing alone.
    unlabelled = sum(not row.labels for row, _ in marked)
    if unlabelled != 1 and all(is_plainly_total(row) or adds_up(row, at) for row, at in marked):
        return [row for row, _ in marked], []
    others = [(row, at) for row, at in marked if not is_plainly_total(row)]
    doubts = [row for row, at in others if row.labels or adds_up(row, at)]
    return [row for row, _ in marked if is_plainly_total(row)], doubts


def _at_either_end(
    table: Table, columns: list[Column], sums: list[Decimal]
) -> tuple[list[_Row], list[_Row]]:
    """Find a last or first row that is the sum of the rest, as a total or as a doubtful one."""
    if table.rows < 3:
        return [], []
    first, last = _rows(table.without(set(table.lines[1:-1])), columns)
    for row in (last, first):
        fits = [value * 2 == total for value, total in zip(row.values, sums, strict=True) if value]
        stands_out = len(fits) > 1 or row.has_gap or row.mentions_total
        if fits and all(fits) and stands_out and table.rows > 3:
            return [row], []
        if any(fits) and (table.rows > 3 or sum(fits) > 1):
            return [], [row]
    return [], []


def _after_groups(table: Table, columns: list[Column]) -> list[_Row]:
    """Find rows that are the sum of the group above them, unless that may well be chance."""
    found: list[_Row] = []
    sums, size, largest = list[Decimal](), 0, 0
    for row in _rows(table, columns):
        fits = [value == total for value, total in zip(row.values, sums, strict=False) if value]
        if size > 1 and fits and all(fits):
            found.append(row)
            size, largest = 0, max(size, largest)
        else:
            sums, size = _added(sums, row) if size else row.values, size + 1
    return found if len(found) > 1 or largest > 2 else []


def _added(sums: list[Decimal], row: _Row) -> list[Decimal]:
    return list(map(add, sums, row.values))


def _rows(table: Table, columns: list[Column]) -> Iterator[_Row]:
    notations = {
        i: c.figures.notation for i, c in enumerate(columns) if isinstance(c.figures, Numbers)
    }

    @lru_cache(1 << 16)
    def read(column: int, cell: str) -> tuple[str, Decimal]:
        """Return a cell's text if it is a label, and its value."""
        cell = tidy(cell)
        if column in notations and (value := notations[column].read(cell)) is not None:
            return "", value
        return "" if cell.lower() in MISSING else cell, Decimal(0)

    indexes = range(len(columns))
    for line, *cells in zip(table.lines, *map(table.cells, indexes), strict=True):
        labels, values = zip(*map(read, indexes, cells), strict=True)
        yield _Row(line, list(filter(None, labels)), [values[i] for i in notations], "" in cells)


def _where(rows: list[_Row]) -> str:
    label = f" ({quote(' '.join(rows[0].labels))})" if rows[0].labels else ""
    return f"{'on' if len(rows) == 1 else 'from'} line {rows[0].line}{label}"
