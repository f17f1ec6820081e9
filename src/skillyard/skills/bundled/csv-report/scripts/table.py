"""Reads a file's data rows into named columns."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from itertools import chain, compress, islice
from statistics import mode
from typing import TextIO

from cells import plural
from charset import encoding_of
from header import find_header, unique_names
from odd_rows import OddRows, fitted, without_blanks, without_footnotes
from options import DELIMITERS, Options, Refusal
from records import split_records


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


def read_table(options: Options, notes: list[str]) -> Table:
    odd = OddRows()
    with _open(options, notes) as text:
        delimiter, records = split_records(text, DELIMITERS.get(options.delimiter or ""), notes)
        records = without_blanks((r for r in records if r[0] not in options.skip_lines), odd)
        head = list(islice(records, 100))
        if not head:
            raise Refusal(f"{options.file.name} is empty. Export the table again.")
        header, start = find_header(head, options.header_line, notes)
        width = len(header) or mode(len(row) for _, row in head[start:])
        records = chain(head[start:], records)
        if not options.keep_totals:
            records = without_footnotes(records, width, odd)
        rows = fitted(records, header, width, odd)
        blocks: list[list[str]] = [[] for _ in range(width)]
        lines: list[int] = []
        while batch := list(islice(rows, 1 + 50_000 // width)):
            lines += (line for line, _ in batch)
            for column, cells in zip(
                blocks, zip(*(row for _, row in batch), strict=True), strict=True
            ):
                column.append("\0".join(cells))
    if not lines:
        raise Refusal(f"{options.file.name} has no data rows. Export the table again.")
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
        raise Refusal(f"{cause} Save the table as CSV first.")
    try:
        return path.open(encoding=encoding, newline="")
    except LookupError:
        raise Refusal(f"Unknown encoding {encoding!r}. Name one such as cp1252.") from None
