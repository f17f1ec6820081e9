"""The command line: what a user can settle about a table, and how a table is refused."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " ", "none": "\0"}


class Refusal(Exception):
    """Input that cannot be reported on. The message is one line: the cause, then the fix."""


@dataclass(frozen=True)
class Options:
    """A setting that is None is worked out from the file."""

    file: Path
    encoding: str | None
    delimiter: str | None
    header_line: int | None
    decimal: str | None
    dates: str | None
    keep_totals: bool
    skip_lines: set[int]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"Wrong usage, {message}. Run: python scripts/report.py FILE.csv")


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
    add("--dates", choices=["dmy", "mdy", "ymd"], help="the order of day, month and year")
    add("--keep-totals", action="store_true", help="count total rows and footnotes as data")
    add("--skip-lines", type=line_numbers, default=set(), metavar="N,N", help="rows to leave out")
    return Options(**vars(parser.parse_args()))
