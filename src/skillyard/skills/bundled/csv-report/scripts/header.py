"""Finds a table's column names and first data row, below any titles and above any units."""

import re
import sys
from collections import Counter
from itertools import zip_longest
from statistics import mode

from cells import MISSING, Record, is_date, is_number, plural, quote, tidy

Shape = list[str]  # the kind of each cell in a row
_VALUES = ("number", "year", "date")


def find_header(
    head: list[Record], header_line: int | None, notes: list[str]
) -> tuple[list[str], int]:
    """Return the header's cells, if it has any, and where in `head` the data starts."""
    if header_line == 0:
        return [], 0
    if header_line is not None:
        for index, (line, row) in enumerate(head):
            if line == header_line:
                return row, index + 1
        sys.exit(f"No row near the top starts on line {header_line}. Check --header-line.")

    shapes = [[_kind(tidy(cell)) for cell in row] for _, row in head]
    usual = _usual_shape(shapes)
    at = _first_full_row(head, shapes, usual)
    if _is_data(shapes[at], usual) or not set(usual) & set(_VALUES):
        at = _header_with_gaps(shapes, at, usual)
    units = at + 2 < len(head) and _is_second_header(shapes[at + 1], usual)
    if units and len(set(head[at][1])) < len(set(head[at + 1][1])):  # groups above the names
        at, units = at + 1, False
    if at:
        title = quote(" ".join(head[0][1]))
        skipped = f"Skipped {plural(at, 'row')} above the table, from {title}"
        notes.append(f"{skipped}. If wrong, use --header-line.")
    if _is_data(shapes[at], usual):
        notes.append(f"Found no header. If there is one, use --header-line {head[at][0]}.")
        return [], at
    if units:
        skipped = f"Skipped line {head[at + 1][0]} as a row of units"
        notes.append(f"{skipped}. To keep it, use --header-line {head[at][0]}.")
    return head[at][1], at + 1 + units


def unique_names(header: list[str], width: int, notes: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in zip_longest(range(1, width + 1), header[:width], fillvalue=""):
        name = tidy(cell) or f"column {position}"
        if name in names:
            notes.append(f"Column {position} repeats the name {quote(name)}, so got its number.")
        while name in names:
            name = f"{name} ({position})"
        names[name] = None
    return list(names)


def _kind(cell: str) -> str:
    if not cell:
        return "blank"
    if cell.lower() in MISSING:
        return "missing"
    if re.fullmatch(r"(19|20)\d\d", cell):  # apart from numbers, since years often name columns
        return "year"
    return "date" if is_date(cell) else "number" if is_number(cell) else "text"


def _usual_shape(shapes: list[Shape]) -> Shape:
    """Find each column's commonest kind. A tie goes to the lower rows, which are surely data."""
    columns = zip_longest(*reversed(shapes), fillvalue="blank")
    kinds = (Counter(k for k in column if k not in ("blank", "missing")) for column in columns)
    return [max(counts, key=counts.__getitem__, default="blank") for counts in kinds]


def _filled(shape: Shape) -> int:
    return len(shape) - shape.count("blank")


def _under_values(shape: Shape, usual: Shape) -> list[tuple[str, str]]:
    return [pair for pair in zip(shape, usual, strict=False) if pair[1] in _VALUES]


def _is_data(shape: Shape, usual: Shape) -> bool:
    pairs = _under_values(shape, usual)
    return any(kind == wanted for kind, wanted in pairs) and all(k != "text" for k, _ in pairs)


def _first_full_row(head: list[Record], shapes: list[Shape], usual: Shape) -> int:
    width = mode([n for shape in reversed(shapes) if (n := _filled(shape)) > 1] or [1])
    if sum(_filled(shape) > 1 for shape in shapes) < len(shapes) / 4 and _filled(shapes[0]) == 1:
        return 0
    full = [index for index, shape in enumerate(shapes) if _filled(shape) >= width]
    # "Exported,2024-01-31" is as wide as a table of two columns, but a blank line sets it apart.
    for index in full[1:6]:
        after_gap = head[index][0] > head[index - 1][0] + 1
        only_names = set(shapes[index]) <= {"text", "blank"} and _under_values(shapes[index], usual)
        if after_gap and only_names and not _is_data(shapes[index - 1], usual):
            return index
    return min(full, default=0)


def _header_with_gaps(shapes: list[Shape], first_full: int, usual: Shape) -> int:
    """Look above the first full row for a header that leaves some columns unnamed."""
    width = _filled(shapes[first_full])
    for index in reversed(range(first_full)):
        shape = shapes[index]
        # One cell is a title, unless it skips an index column as ",price" does.
        enough = _filled(shape) >= max(2, width / 2) or shape == ["blank", "text"]
        if enough and not _is_data(shape, usual) and "number" not in shape:
            return index
    return first_full


def _is_second_header(shape: Shape, usual: Shape) -> bool:
    """Whether a row has words in the columns of values. One in a full row is a bad cell."""
    kinds = [kind for kind, _ in _under_values(shape, usual)]
    nothing_else = 0 < _filled(kinds) == _filled(shape) < len(shape)
    return not set(shape) & set(_VALUES) and (kinds.count("text") > 1 or nothing_else)
