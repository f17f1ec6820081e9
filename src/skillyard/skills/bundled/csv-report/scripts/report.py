"""Reports on a CSV or TSV table: prints the key figures, and writes a report and a chart."""

import sys
from pathlib import Path

from bar_chart import draw
from breakdown import break_down
from cells import plural, shorten, tidy
from columns import profile
from options import Options, Refusal, parse_options
from table import Table, read_table
from write_up import Report, as_json, as_markdown, as_summary


def run(options: Options) -> str:
    notes: list[str] = []
    table, columns = profile(_read(options, notes), options, notes)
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
        raise Refusal(f"{cause} Give the path of a CSV file.") from None
    except UnicodeError:
        cause = f"{options.file.name} is not valid {options.encoding or 'Unicode'} text."
        raise Refusal(f"{cause} Name its encoding with --encoding.") from None


def _free_path(name: str) -> Path:
    """`name`, with a number added if it is taken, so that no file is overwritten."""
    path, number = Path(name), 1
    while path.exists():
        number += 1
        path = Path(name.replace(".", f"-{number}."))
    return path


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise Refusal(f"Cannot write {path}: {error.strerror}. Run in a writable folder.") from None


if __name__ == "__main__":
    try:
        summary = run(parse_options())
    except Refusal as refusal:
        sys.exit(str(refusal))
    sys.stdout.buffer.write(f"{summary}\n".encode(errors="replace"))  # UTF-8 in any locale
