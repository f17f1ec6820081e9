"""Reads a file's data rows into named columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from statistics import mode

from cells import plural, tidy
from charset import open_text
from header import find_header, unique_names
from odd_rows import OddRows, fitted, without_blanks, without_totals
from options import DELIMITERS, Options, Refusal
from records import split_records


@dataclass(frozen=True)
class Table:
    """Each column is a few long strings of NUL-separated cells, so it takes little memory."""

    names: list[str]
    blocks: list[list[str]]
    rows: int
    delimiter: str

    def cells(self, column: int) -> Iterator[str]:
        every = chain.from_iterable(block.split("\0") for block in self.blocks[column])
        return islice(every, self.rows)

    def last_row(self) -> list[str]:
        return [tidy(blocks[-1].rpartition("\0")[2]) for blocks in self.blocks]


def read_table(options: Options, notes: list[str]) -> Table:
    odd = OddRows()
    with open_text(options.file, options.encoding, notes) as text:
        delimiter, records = split_records(text, DELIMITERS.get(options.delimiter or ""), notes)
        records = without_blanks(records, odd)
        head = list(islice(records, 100))
        if not head:
            raise Refusal(f"{options.file.name} is empty. Export the table again.")
        header, start = find_header(head, options.header_line, notes)
        width = max(len(header), mode([len(row) for _, row in head[start:]] or [0]))
        records = chain(head[start:], records)
        if not options.keep_totals:
            records = without_totals(records, width, odd)
        rows = fitted(records, header, width, odd)
        blocks: list[list[str]] = [[] for _ in range(width)]
        count = 0
        while batch := list(islice(rows, 1 + 50_000 // width)):
            count += len(batch)
            for column, cells in zip(blocks, zip(*batch, strict=True), strict=True):
                column.append("\0".join(cells))
    if not count:
        raise Refusal(f"{options.file.name} has no data rows. Export the table again.")
    notes.extend(odd.notes())

    names = unique_names(header, width, notes)
    named = {index for index, cell in enumerate(header) if cell.strip()}
    kept = [i for i in range(width) if i in named or any(b.strip("\0 \t") for b in blocks[i])]
    if len(kept) < width:
        notes.append(f"Skipped {plural(width - len(kept), 'blank column')}.")
    return Table([names[i] for i in kept], [blocks[i] for i in kept], count, delimiter)
