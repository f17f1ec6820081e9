"""Splits a table's text into rows of cells, at whichever delimiter it uses."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from numerals import is_number
from options import DELIMITERS, Refusal

Record = tuple[int, list[str]]  # the line that a row starts on, and its cells

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_NOT_A_TABLE = re.compile(r'\s*(?:[\[\s]*\{\s*"|<\?xml|<!doctype|<html|<table)', re.IGNORECASE)
_END = "\uffff"  # a line added after the last: a quote that is never closed swallows it

csv.field_size_limit(2**31 - 1)


def split_records(
    text: Iterable[str], delimiter: str | None, notes: list[str]
) -> tuple[str, Iterator[Record]]:
    """The delimiter, and every row, blank ones too."""
    lines = (line.replace("\0", "") for line in text)
    head = ["\n" if line.startswith("```") else line for line in islice(lines, 200)]
    if _NOT_A_TABLE.match("".join(head[:5])):
        raise Refusal("The file holds JSON, XML or HTML, not CSV. Save the table as CSV first.")
    if head:
        head[0] = head[0].lstrip("\ufeff")
        if declared := _SEP_LINE.fullmatch(head[0]):
            head[0] = "\n"
            delimiter = delimiter or declared[1]
    delimiter = delimiter or _find_delimiter(head, notes)
    return delimiter, _records(chain(head, lines), delimiter, notes)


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
    """How many rows the delimiter splits into the same number of cells."""
    widths = [len(row) for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    agreeing = max(Counter(width for width in widths if width > 1).values(), default=0)
    return agreeing if agreeing and (widths[0] > 1 or agreeing > max(1, len(widths) / 4)) else 0


def _records(lines: Iterator[str], delimiter: str, notes: list[str]) -> Iterator[Record]:
    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
    line, suspect = 1, 0
    for row in reader:
        if row and row[-1].endswith(_END):
            if row != [_END]:
                raise Refusal(f"A quote on line {line} is never closed. Close it or remove it.")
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
