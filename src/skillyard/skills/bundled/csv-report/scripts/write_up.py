"""Formats a report three ways: a few lines to answer from, Markdown, and JSON."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal

from cells import plural, shorten
from chart import Breakdown, main_measure
from columns import Column, Dates, Numbers, Text, brief

_MOST_COLUMNS, _MOST_NOTES = 8, 5  # in the summary, which a small model has to read
_STATISTICS = ("sum", "mean", "median", "min", "max")


@dataclass(frozen=True)
class Report:
    source: str
    rows: int
    columns: list[Column]
    breakdown: Breakdown
    notes: list[str]

    @property
    def size(self) -> str:
        return f"{plural(self.rows, 'row')} and {plural(len(self.columns), 'column')}"


def as_summary(report: Report) -> str:
    main = main_measure(report.columns)
    kinds = [Numbers, Dates, Text]
    columns = sorted(report.columns, key=lambda c: (c is not main, kinds.index(type(c.figures))))
    lines = [f"{shorten(report.source, 60)} has {report.size}."]
    lines += map(_sentence, columns[:_MOST_COLUMNS])
    if more := columns[_MOST_COLUMNS:]:
        lines.append(f"The report has {plural(len(more), 'more column')}.")
    lines.append(report.breakdown.finding)
    notes = sorted(report.notes, key=lambda note: "ambiguous" not in note)
    lines += (f"Note: {note}" for note in notes[:_MOST_NOTES])
    if more_notes := notes[_MOST_NOTES:]:
        lines.append(f"The report has {plural(len(more_notes), 'more note')}.")
    return "\n".join(filter(None, lines))


def _sentence(column: Column) -> str:
    match column.figures:
        case Numbers() as numbers:
            facts = ", ".join(f"{name} {brief(getattr(numbers, name))}" for name in _STATISTICS)
        case Dates(first, last):
            facts = f"{first} to {last}"
        case Text(0, _):
            facts = "no values"
        case Text(distinct, most_common):
            top = most_common[0][1]
            leaders = [shorten(value) for value, count in most_common if count == top]
            facts = f"{distinct} distinct"
            if len(leaders) == 1:
                facts += f", most common {leaders[0]} ({plural(top, 'row')})"
    missing = f", {column.missing} missing" if column.missing else ""
    return f"{shorten(column.name)}{_unit(column)}: {facts}{missing}."


def _unit(column: Column) -> str:
    unit = column.figures.notation.unit if isinstance(column.figures, Numbers) else ""
    return f" ({unit})" if unit else ""


def as_markdown(report: Report, chart_file: str) -> str:
    numbers, dates, texts = [], [], []
    for column in report.columns:
        row: list[object] = [column.name + _unit(column), column.count, column.missing]
        match column.figures:
            case Numbers() as figures:
                numbers.append(row + [f"{getattr(figures, name):f}" for name in _STATISTICS])
            case Dates(first, last):
                dates.append([*row, first, last])
            case Text(distinct, most_common):
                common = ", ".join(f"{shorten(value, 60)} ({n})" for value, n in most_common[:5])
                texts.append([*row, distinct, common])
    notes = "\n".join(f"- {_escape(note)}" for note in report.notes)
    sections = [
        f"# Report on {_escape(report.source)}\n\n{report.size}.",
        _escape(report.breakdown.finding),
        f"![{_escape(report.breakdown.title)}]({chart_file})",
        _section("Numbers", [name.title() for name in _STATISTICS], numbers),
        _section("Dates", ["First", "Last"], dates),
        _section("Text", ["Distinct", "Most common"], texts),
        notes and f"## Notes\n\n{notes}",
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _section(title: str, headings: list[str], rows: Sequence[Sequence[object]]) -> str:
    headings = ["Column", "Count", "Missing", *headings]
    rule = ["---" if heading in ("Column", "Most common") else "--:" for heading in headings]
    lines = [headings, rule, *([_escape(str(cell)) for cell in row] for row in rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"## {title}\n\n{table}" if rows else ""


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", text)


def as_json(report: Report) -> str:
    """Format it as JSON. Decimals are strings, as most readers would round them as numbers."""
    document = {
        "file": report.source,
        "rows": report.rows,
        "columns": [_fields(column) for column in report.columns],
        "chart": {"title": report.breakdown.title, "bars": report.breakdown.bars},
        "notes": report.notes,
    }
    return json.dumps(document, indent=2, ensure_ascii=False, default=_as_string) + "\n"


def _fields(column: Column) -> dict[str, object]:
    fields = asdict(column)
    figures = fields.pop("figures")
    if notation := figures.pop("notation", None):
        figures["unit"] = notation["unit"]
    kind = {Numbers: "number", Dates: "date", Text: "text"}[type(column.figures)]
    return {**fields, "type": kind, **figures}


def _as_string(value: object) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else str(value)
