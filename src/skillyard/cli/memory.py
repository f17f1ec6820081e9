"""`skillyard memory`."""

import sys

import click

from skillyard.cli import options, terminal
from skillyard.cli.runs import local_time
from skillyard.core.errors import bad_input
from skillyard.core.limits import Limits
from skillyard.core.text import decode

_BOT = click.option(
    "--bot",
    metavar="NAME",
    shell_complete=options.completing("bot"),
    help="Whose memory. [default: the default bot]",
)


@click.group()
def memory() -> None:
    """Save, search and forget what a bot remembers."""


@memory.command("set")
@click.argument("key")
@click.argument("text")
@_BOT
@options.JSON
def set_memory(key: str, text: str, bot: str | None, as_json: bool) -> None:
    """Save TEXT under KEY, in place of what was there. With - for TEXT, read it from stdin."""
    yard = options.open_yard({})
    yard.memory.set(key, _piped(yard.settings.limits) if text == "-" else text, bot=bot)
    if as_json:
        terminal.out_json({"saved": key})
    else:
        terminal.out(f"Saved '{key}'.")


@memory.command()
@click.argument("query", nargs=-1)
@_BOT
@options.limit(20)
@options.JSON
def search(query: tuple[str, ...], bot: str | None, limit: int, as_json: bool) -> None:
    """List the memories that match, the best first.

    With no QUERY, it lists the newest.
    """
    found = options.open_yard({}).memory.search(" ".join(query), bot=bot, limit=limit + 1)
    shown = found[:limit]
    if as_json:
        terminal.out_json({"memories": shown, "more": len(found) > limit})
        return
    terminal.table([(each.key, local_time(each.saved_at), each.text) for each in shown])
    if len(found) > limit:
        terminal.note("There are more; raise --limit.", dim=True)
    elif not found:
        terminal.note("No memory matches." if query else "No memories.", dim=True)


@memory.command()
@click.argument("key")
@_BOT
@options.JSON
def forget(key: str, bot: str | None, as_json: bool) -> None:
    """Delete the memory with this KEY."""
    options.open_yard({}).memory.forget(key, bot=bot)
    if as_json:
        terminal.out_json({"forgotten": key})
    else:
        terminal.out(f"Forgot '{key}'.")


def _piped(limits: Limits) -> str:
    most = 4 * limits.remembered_bytes + 16  # as UTF-32; the text itself is measured when saved
    if len(data := sys.stdin.buffer.read(most + 1)) > most:
        raise limits.exceeded("remembered_bytes", "The piped input")
    text = decode(data)
    if text is None:
        raise bad_input("memory_invalid", "The memory's text is binary.", "Pipe in text.")
    return text.rstrip("\r\n")
