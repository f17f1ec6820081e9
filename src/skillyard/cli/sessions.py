"""`skillyard sessions`: the commands about conversations."""

from typing import TYPE_CHECKING, Any

import click

from skillyard.cli import options, streams, terminal
from skillyard.core.results import SessionInfo, SessionMessage
from skillyard.core.session_input import MESSAGE_BYTES, too_long
from skillyard.core.text import counted

if TYPE_CHECKING:
    from skillyard.api.sessions import SessionTurn

_SESSION_ID = options.argument("session_id", metavar="ID", completes="session")


@click.group()
def sessions() -> None:
    """Create, read, append to and delete conversations."""


@sessions.command()
@options.bot("The bot that it belongs to.")
@click.option("--title", default="", metavar="TEXT", help="Its title. [default: its first task]")
@options.METADATA
@options.JSON
def create(bot: str | None, title: str, metadata: dict[str, str], as_json: bool) -> None:
    """Make an empty session, and print its id."""
    made = options.open_yard().sessions.create(bot=bot, title=title, metadata=metadata)
    terminal.report(as_json, made, made.session_id)


@sessions.command()
@_SESSION_ID
@click.argument("text")
@click.option(
    "--role",
    default="user",
    metavar="ROLE",
    help="user, assistant, system or tool. [default: user]",
)
@options.METADATA
@options.JSON
def append(session_id: str, text: str, role: str, metadata: dict[str, str], as_json: bool) -> None:
    """Add a message for the next turn to see. No model is called.

    With - for TEXT, read stdin.
    """
    if text == "-":
        text = streams.piped_text(MESSAGE_BYTES, too_long(), "message_invalid")
    added = options.open_yard().sessions.append(session_id, text, role=role, metadata=metadata)
    terminal.report(as_json, added, f"Appended {added.message_id}.")


@sessions.command("list")
@options.FILTERS
@options.limit(50)
@options.JSON
def list_sessions(limit: int, as_json: bool, **filters: Any) -> None:
    """List sessions, the most recently used first."""
    found = options.open_yard().sessions.list(limit=limit + 1, **filters)
    if_empty = "No session matches." if any(filters.values()) else "No sessions."
    terminal.listing(as_json, "sessions", found, limit, _row, if_empty)


def _row(info: SessionInfo) -> tuple[str, ...]:
    when, runs = terminal.local_time(info.updated_at), counted(info.run_count, "run")
    return info.session_id, when, runs, terminal.with_metadata(info.title, info.metadata)


@sessions.command()
@_SESSION_ID
@options.JSON
def show(session_id: str, as_json: bool) -> None:
    """Show a session's tasks, answers and appended messages."""
    yard = options.open_yard()
    session = yard.sessions.show(session_id)
    if as_json:
        terminal.out_json(session)
        return
    terminal.out(terminal.with_metadata(session.title or session_id, session.metadata) + "\n")
    began = {run.run_id: run.created_at for run in yard.sessions.runs(session_id)}
    said: list[SessionMessage | SessionTurn] = [*session.messages, *session.runs]
    said.sort(key=lambda it: it.created_at if isinstance(it, SessionMessage) else began[it.run_id])
    for each in said:
        if isinstance(each, SessionMessage):
            terminal.out(
                terminal.with_metadata(f"{each.message_id}  {each.role}", each.metadata), dim=True
            )
            terminal.out(each.text + "\n")
            continue
        terminal.out(
            terminal.with_metadata(f"{each.run_id}  {each.status}", each.metadata), dim=True
        )
        terminal.out(f"> {each.title}", bold=True)
        output = each.error.message if each.error else each.output or ""
        terminal.out(terminal.as_text(output) + "\n")


@sessions.command()
@_SESSION_ID
@options.JSON
def delete(session_id: str, as_json: bool) -> None:
    """Delete a session, its runs and its private workspace. Delivered files stay."""
    options.open_yard().sessions.delete(session_id)
    text = f"Deleted {session_id}. `skillyard gc` removes its stored files."
    terminal.report(as_json, {"deleted": session_id}, text)
