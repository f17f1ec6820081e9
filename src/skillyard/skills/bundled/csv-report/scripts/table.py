"""Reads a CSV file's data rows into named columns, skipping the rows that are not data."""

import csv
import re
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from itertools import chain, compress, islice
from pathlib import Path
from statistics import mode
from typing import TextIO

from cells import Record, is_date, is_number, plural, quote, tidy
from charset import encoding_of
from header import find_header, unique_names

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " ", "none": "\0"}

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_NOT_A_TABLE = re.compile(r'\s*(?:[\[\s]*\{\s*"|<\?xml|<!doctype|<html|<table)', re.IGNORECASE)
_END = "\uffff"  # a line added after the last: a quote that is never closed swallows it

_RULE = re.compile(r"\s*(?:[-=:]{3,}\s*)+|```\s*")
_ODD_ROWS = {
    "footnote": "Skipped {rows} of footnotes, {where}. To keep such rows, use --keep-totals.",
    "header": "Skipped {rows} repeating the header, {where}.",
    "blank": "Skipped {rows} with no values, {where}.",
    "short": "Padded {rows} with too few cells, {where}.",
}

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Options:
    """What the user said about the table. A setting that is None is worked out."""

    file: Path
    encoding: str | None
    delimiter: str | None
    header_line: int | None
    decimal: str | None
    dates: str | None
    keep_totals: bool
    skip_lines: set[int]


@dataclass(frozen=True)
class Table:
    """Each column is a few long strings of NUL-separated cells, so it takes little memory."""

    names: list[str]
    blocks: list[list[str]]
    lines: list[int]  # where each row starts in the file
    delimiter: str

    @property
    def rows(self) -> int:
        return len(self.lines)

    def cells(self, column: int) -> Iterator[str]:
        return chain.from_iterable(block.split("\0") for block in self.blocks[column])

    def without(self, lines: Set[int]) -> "Table":
        kept = [line not in lines for line in self.lines]
        blocks = [["\0".join(compress(self.cells(i), kept))] for i in range(len(self.names))]
        return replace(self, blocks=blocks, lines=list(compress(self.lines, kept)))


class _OddRows:
    """Counts the rows that were skipped or padded, by the keys of `_ODD_ROWS`."""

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


def read_table(options: Options, notes: list[str]) -> Table:
    odd = _OddRows()
    with _open(options, notes) as text:
        delimiter, records = _split_records(text, DELIMITERS.get(options.delimiter or ""), notes)
        records = _without_blanks((r for r in records if r[0] not in options.skip_lines), odd)
        head = list(islice(records, 100))
        if not head:
            sys.exit(f"{options.file.name} is empty. Export the table again.")
        header, start = find_header(head, options.header_line, notes)
        width = len(header) or mode(len(row) for _, row in head[start:])
        records = chain(head[start:], records)
        if not options.keep_totals:
            records = _without_footnotes(records, width, odd)
        rows = _fit_to_width(records, header, width, odd)
        blocks: list[list[str]] = [[] for _ in range(width)]
        lines: list[int] = []
        while batch := list(islice(rows, 1 + 50_000 // width)):
            lines += (line for line, _ in batch)
            for index, column in enumerate(blocks):
                column.append("\0".join([row[index] for _, row in batch]))
    if not lines:
        sys.exit(f"{options.file.name} has no data rows. Export the table again.")
    notes.extend(odd.notes())

    names = unique_names(header, width, notes)
    named = {index for index, cell in enumerate(header) if cell.strip()}
    kept = [i for i in range(width) if i in named or any(b.strip("\0 \t") for b in blocks[i])]
    if len(kept) < width:
        notes.append(f"Skipped {plural(width - len(kept), 'blank column')}.")
    return Table([names[i] for i in kept], [blocks[i] for i in kept], lines, delimiter)


def _open(options: Options, notes: list[str]) -> TextIO:
    path = options.file
    encoding = options.encoding or encoding_of(path.read_bytes(), notes, "use --encoding")
    if not encoding:
        cause = f"{path.name} is binary, like an .xlsx workbook, not CSV text."
        sys.exit(f"{cause} Save the table as CSV first.")
    try:
        return path.open(encoding=encoding, newline="")
    except LookupError:
        sys.exit(f"Unknown encoding {encoding!r}. Name one such as cp1252.")


def _split_records(
    text: Iterable[str], delimiter: str | None, notes: list[str]
) -> tuple[str, Iterator[Record]]:
    """Find the delimiter, and return it with every row, blank ones too."""
    lines = (line.replace("\0", "") for line in text)
    head = ["\n" if line.startswith("```") else line for line in islice(lines, 200)]
    if _NOT_A_TABLE.match("".join(head[:5])):
        sys.exit("The file holds JSON, XML or HTML, not CSV. Save the table as CSV first.")
    if head:
        head[0] = head[0].lstrip("\ufeff")
        if declared := _SEP_LINE.fullmatch(head[0]):
            head[0] = "\n"
            delimiter = delimiter or declared[1]
    delimiter = delimiter or _find_delimiter(head, notes)
    return delimiter, _parse_rows(chain(head, lines), delimiter, notes)


def _find_delimiter(head: list[str], notes: list[str]) -> str:
    lines = [line for line in head if line.strip()]
    # One name above 1,5 and 2,25 is one column with decimal commas.
    one_column = lines and "," not in lines[0] and all(is_number(x.strip()) for x in lines[1:])
    # A tie goes to the earlier: commas are common inside cells, and tabs are not.
    best = max("\t;|" if one_column else "\t;|,", key=lambda each: _agreement(lines, each))
    if _agreement(lines, best):
        return best
    if any(" " in line.strip() for line in lines):
        notes.append("Found no delimiter, so read one column. If wrong, use --delimiter.")
    return DELIMITERS["none"]


def _agreement(lines: list[str], delimiter: str) -> int:
    """Count the rows that the delimiter splits into the same number of cells."""
    widths = [len(row) for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    agreeing = max(Counter(width for width in widths if width > 1).values(), default=0)
    return agreeing if agreeing and (widths[0] > 1 or agreeing > max(1, len(widths) / 4)) else 0


def _parse_rows(lines: Iterator[str], delimiter: str, notes: list[str]) -> Iterator[Record]:
    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
    line, suspect = 1, 0
    for row in reader:
        if row and row[-1].endswith(_END):
            if row != [_END]:
                sys.exit(f"A quote on line {line} is never closed. Close it or remove it.")
            break
        if reader.line_num > line and not suspect and _holds_rows(row, delimiter):
            suspect = line
        yield line, row
        line = reader.line_num + 1
    if suspect:
        notes.append(f"A quoted cell on line {suspect} seems to hold rows. Check its quotes.")


def _holds_rows(row: list[str], delimiter: str) -> bool:
    """Whether a cell has a row's worth of delimiters at each line break, as after a stray quote."""
    return any(0 < cell.count("\n") * (len(row) - 1) <= cell.count(delimiter) for cell in row)


def _without_blanks(records: Iterable[Record], odd: _OddRows) -> Iterator[Record]:
    """Skip blank rows. Only those between other rows are worth a note."""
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


def _without_footnotes(records: Iterable[Record], width: int, odd: _OddRows) -> Iterator[Record]:
    tail: deque[Record] = deque()
    for record in records:
        tail.append(record)
        if len(tail) > 20:
            yield tail.popleft()
    while len(tail) > 1 and width > 1 and _is_footnote(tail[-1][1], width):
        odd.add("footnote", tail.pop()[0])
    yield from tail


def _fit_to_width(
    records: Iterable[Record], header: list[str], width: int, odd: _OddRows
) -> Iterator[Record]:
    for line, row in records:
        if row == header and width > 1:
            odd.add("header", line)
            continue
        if "".join(row[width:]).strip():  # there is no telling which cell was split
            sys.exit(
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
