"""`skillyard usage`: reports model calls and their cost."""

from typing import get_args

import click

from skillyard.cli import options, terminal
from skillyard.core.limits import format_cost
from skillyard.core.text import counted
from skillyard.core.usage import By, UsageRow


@click.command()
@click.option("--since", metavar="DATE", help="The first day to count, such as 2026-01-31.")
@click.option(
    "--by",
    type=click.Choice(get_args(By)),
    default="day",
    show_default=True,
    help="What to group the calls by.",
)
@options.JSON
def usage(since: str | None, by: By, as_json: bool) -> None:
    """Show the model calls of every scope, and what they cost.

    Days are in UTC. Deleted sessions and ephemeral runs are counted too.
    """
    report = options.open_yard().usage(since=since, by=by)
    if as_json:
        return terminal.out_json(report)
    if not report.rows:
        return terminal.note(f"No model calls{f' since {report.since}' if since else ' yet'}.")
    head = [by, "calls", "tokens in", "cached", "tokens out", "cost"]
    terminal.table([head, *map(_cells, [*report.rows, report.total])])
    if sum(row.calls for row in report.rows) > report.total.calls:
        terminal.note("A call with several skills is in the row of each, and once in the total.")
    if unpriced := report.total.unpriced_calls:
        terminal.note(
            f"The cost of {counted(unpriced, 'call')} is unknown. See docs/reference/models.md."
        )
    return None


def _cells(row: UsageRow) -> list[str]:
    cost = format_cost(row.known_cost_usd)
    if row.unpriced_calls:
        cost = "unknown" if row.unpriced_calls == row.calls else f"{cost} + unknown"
    counts = (row.calls, row.input_tokens, row.cached_tokens, row.output_tokens)
    return [row.key or "(none)", *(f"{count:,}" for count in counts), cost]
