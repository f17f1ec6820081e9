"""Reports on a CSV or TSV table: prints the key figures, and writes a report and a chart."""

import argparse
import sys
from pathlib import Path
from typing import NoReturn

from cells import ORDERS, plural, shorten, tidy
from chart import break_down, draw
from columns import Column, read_columns
from table import DELIMITERS, Options, Table, read_table
from totals import find_totals
from write_up import Report, as_json, as_markdown, as_summary


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        sys.exit(f"Wrong usage, {message}. Run: python scripts/report.py FILE.csv")


def line_numbers(text: str) -> set[int]:
    return set(map(int, text.split(",")))


def parse_options() -> Options:
    parser = _Parser(description="Report on a CSV or TSV table.")
    add = parser.add_argument
    add("file", type=Path)
    add("--encoding", help="such as cp1251 or shift_jis")
    add("--delimiter", choices=DELIMITERS, help="what stands between cells")
    add("--header-line", type=int, metavar="N", help="the line of column names, or 0 for none")
    add("--decimal", choices=["point", "comma"], help="the decimal mark")
    add("--dates", choices=ORDERS, help="the order of day, month and year")
    add("--keep-totals", action="store_true", help="count total rows and footnotes as data")
    add("--skip-lines", type=line_numbers, default=set(), metavar="N,N", help="rows to leave out")
    return Options(**vars(parser.parse_args()))


def run(options: Options) -> str:
    notes: list[str] = []
    table, columns = _profile(_read(options, notes), options, notes)
    source = tidy(options.file.name)
    report = Report(source, table.rows, columns, break_down(table, columns), notes)
    markdown, data, chart = map(_free_path, ("report.md", "report.json", "chart.svg"))
    _write(markdown, as_markdown(report, chart.name))
    _write(data, as_json(report))
    _write(chart, draw(report.breakdown, f"{shorten(source, 40)}, {plural(table.rows, 'row')}"))
    return f"{as_summary(report)}\nWrote {markdown}, {data} and {chart}."


def _read(options: Options, notes: list[str]) -> Table:
    try:
        return read_table(options, notes)
    except OSError as error:
        cause = f"Cannot read {options.file}: {error.strerror}."
        sys.exit(f"{cause} Give the path of a CSV file.")
    except UnicodeError:
        cause = f"{options.file.name} is not valid {options.encoding or 'Unicode'} text."
        sys.exit(f"{cause} Name its encoding with --encoding.")


def _profile(table: Table, options: Options, notes: list[str]) -> tuple[Table, list[Column]]:
    """Drop the rows of totals, and work out each column's figures."""
    column_notes: list[str] = []
    columns = read_columns(table, options, column_notes)
    if not options.keep_totals and (totals := find_totals(table, columns, notes)):
        table, column_notes = table.without(totals), []
        columns = read_columns(table, options, column_notes)
    notes.extend(column_notes)
    return table, columns


def _free_path(name: str) -> Path:
    """Add a number to `name` if it is taken, so that no file is overwritten."""
    path, number = Path(name), 1
    while path.exists():
        number += 1
        path = Path(name.replace(".", f"-{number}."))
    return path


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        sys.exit(f"Cannot write {path}: {error.strerror}. Run in a writable folder.")


if __name__ == "__main__":
    summary = run(parse_options())
    sys.stdout.buffer.write(f"{summary}\n".encode(errors="replace"))  # UTF-8 in any locale
