"""`skillyard sessions`, and `gc`, which frees what deleted ones held."""

import click
import msgspec

from skillyard.cli import options, terminal
from skillyard.cli.runs import local_time
from skillyard.core.limits import format_size
from skillyard.core.text import counted

_ID = click.argument("session_id", metavar="ID", shell_complete=options.completing("session"))


@click.group()
def sessions() -> None:
    """Look at conversations, and delete them."""


@sessions.command("list")
@options.limit(50)
@options.JSON
def list_sessions(limit: int, as_json: bool) -> None:
    """List sessions, the one used last first."""
    found = options.open_yard({}).sessions.list(limit=limit + 1)
    shown = found[:limit]
    if as_json:
        terminal.out_json({"sessions": shown, "more": len(found) > limit})
        return
    terminal.table(
        [
            (s.session_id, local_time(s.updated_at), counted(s.run_count, "run"), s.title)
            for s in shown
        ]
    )
    if len(found) > limit or not found:
        terminal.note("There are older ones; raise --limit." if found else "No sessions.", dim=True)


@sessions.command()
@_ID
@options.JSON
def show(session_id: str, as_json: bool) -> None:
    """Show a session's tasks and answers."""
    session = options.open_yard({}).sessions.show(session_id)
    if as_json:
        terminal.out_json(session)
        return
    for run in session.runs:
        terminal.out(f"{run.run_id}  {run.status}", dim=True)
        terminal.out(f"> {run.title}", bold=True)
        output = run.error.message if run.error else run.output or ""
        terminal.out(
            (output if isinstance(output, str) else msgspec.json.encode(output).decode()) + "\n"
        )


@sessions.command()
@_ID
@options.JSON
def delete(session_id: str, as_json: bool) -> None:
    """Delete a session, its runs and its private workspace. Delivered files stay."""
    options.open_yard({}).sessions.delete(session_id)
    if as_json:
        terminal.out_json({"deleted": session_id})
    else:
        terminal.out(f"Deleted {session_id}. `skillyard gc` removes its stored files.")


@click.command()
@options.JSON
def gc(as_json: bool) -> None:
    """Free the space of what is no longer needed.

    That is what a crash left, what no run refers to, and caches unused for 30 days.
    """
    swept = msgspec.structs.asdict(options.open_yard({}).gc())
    if as_json:
        terminal.out_json({"freed_bytes": swept})
    else:
        parts = ", ".join(f"{name} {format_size(size)}" for name, size in swept.items())
        terminal.out(f"Freed {format_size(sum(swept.values()))}: {parts}.")
