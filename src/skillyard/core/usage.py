"""What `usage` reports: model calls, added up. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from typing import Literal, TypeAlias, get_args

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.text import shorten

By: TypeAlias = Literal["day", "model", "skill", "scope"]


class UsageRow(msgspec.Struct, frozen=True):
    """The model calls of one day, model, skill or scope, which `key` names."""

    key: str
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    cost_usd: float | None
    """None if any call's cost is unknown."""
    known_cost_usd: float
    """That of all but the `unpriced_calls`."""
    unpriced_calls: int


class UsageReport(msgspec.Struct, frozen=True):
    """A call is in the row of each skill that was loaded for it, and once in the `total`."""

    since: str | None
    by: By
    rows: list[UsageRow]
    total: UsageRow


Sums: TypeAlias = Sequence[float]
"""Calls, the four counts of tokens, the known cost, and the calls that have none."""


def report(since: str | None, by: By, groups: Iterable[tuple[Sequence[str], Sums]]) -> UsageReport:
    """Add each group's sums to the rows of its keys. Days come in order, the rest dearest first."""
    parts, every = defaultdict[str, list[Sums]](list), list[Sums]()
    for keys, sums in groups:
        every.append(sums)
        for key in keys:
            parts[key].append(sums)
    rows = [_row(key, parts[key]) for key in sorted(parts)]
    if by != "day":
        rows.sort(key=lambda row: (-row.known_cost_usd, -row.input_tokens))
    return UsageReport(since, by, rows, _row("total", every))


def _row(key: str, parts: Sequence[Sums]) -> UsageRow:
    *counts, cost, unpriced = (sum(part[column] for part in parts) for column in range(7))
    calls, sent, got, cached, written = map(int, counts)
    known = round(float(cost), 9)
    whole = None if unpriced else known
    return UsageRow(key, calls, sent, got, cached, written, whole, known, int(unpriced))


def check_by(by: object) -> None:
    if by not in get_args(By):
        message = f"Usage cannot be shown by {shorten(repr(by), 80)}."
        raise bad_input("usage", message, "Give day, model, skill or scope.")


def first_day(since: date | str) -> str:
    """Return the day of a date or a time, as YYYY-MM-DD. One with a zone is taken to UTC first."""
    try:
        when = datetime.fromisoformat(str(since).strip())
        return (when.astimezone(UTC) if when.tzinfo else when).date().isoformat()
    except (ValueError, OverflowError):
        message = f"'{shorten(str(since), 80)}' is not a date."
        raise bad_input("usage", message, "Give a day in UTC, such as 2026-01-31.") from None
