"""`skillyard runs`."""

from datetime import datetime

import click
import msgspec

from skillyard.cli import options, terminal
from skillyard.cli.timeline import describe

_COLOURS = {"call": "cyan", "error": "red", "warning": "yellow", "file": "green"}


@click.group()
def runs() -> None:
    """Look at past runs."""


@runs.command("list")
@click.option(
    "--limit",
    type=click.IntRange(1, 1 << 31),
    default=50,
    metavar="N",
    show_default=True,
    help="How many.",
)
@options.JSON
def list_runs(limit: int, as_json: bool) -> None:
    """List runs, the newest first."""
    found = options.open_yard({}).runs.list(limit + 1)
    shown = found[:limit]
    if as_json:
        terminal.out_json({"runs": shown, "more": len(found) > limit})
        return
    terminal.table(
        [(run.run_id, run.status, local_time(run.created_at), run.title) for run in shown]
    )
    if len(found) > limit or not found:
        terminal.note("There are older runs; raise --limit." if found else "No runs yet.", dim=True)


@runs.command()
@click.argument("run_id", metavar="ID")
@options.JSON
def show(run_id: str, as_json: bool) -> None:
    """Show what a run did, step by step."""
    yard = options.open_yard({})
    result, events = yard.runs.result(run_id), yard.runs.events(run_id)
    if as_json:
        terminal.out_json({**msgspec.structs.asdict(result), "events": events})
        return
    terminal.out(f"{run_id}  {result.status}", bold=True)
    model, start = events[0].data.settings.model, datetime.fromisoformat(events[0].at)
    terminal.out(f"{local_time(events[0].at)}, {model}, session {result.session_id}\n", dim=True)
    for event in events:
        if described := describe(event.data):
            label, text = described
            elapsed = (datetime.fromisoformat(event.at) - start).total_seconds()
            terminal.out(f"{elapsed:7.1f}s  ", end="", dim=True)
            terminal.out(f"{label:9}", end="", fg=_COLOURS.get(label), bold=True)
            terminal.out(text)
    if result.output:
        output = result.output
        terminal.out(
            "\n" + (output if isinstance(output, str) else msgspec.json.encode(output).decode())
        )
    if result.out_dir:
        terminal.out(f"\nThe files are in {terminal.nearby(result.out_dir)}", dim=True)


def local_time(iso: str) -> str:
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M")
