"""`skillyard bot` and `skillyard memory`: the commands about bots and what they remember."""

import sys
from typing import IO, cast

import click
import msgspec

from skillyard.admin.bot_archive.transfer import Transferred
from skillyard.bots.memory import MemoryEntry
from skillyard.cli import options, streams, terminal
from skillyard.core.text import counted

_BOT = options.bot("The bot whose memory it is. [default: the default bot]")


@click.group()
def bot() -> None:
    """Add, move and remove bots.

    A bot is an assistant with its own memory, schedules and workspace.
    """


@bot.command()
@click.argument("file", type=click.Path())
@click.option("--sha256", metavar="HEX", help="Refuse the file unless this is its digest.")
@options.JSON
def add(file: str, sha256: str | None, as_json: bool) -> None:
    """Add the bot that the manifest FILE describes.

    If a bot of that name exists, it gets the new manifest.
    """
    added = options.open_yard().bots.add(file, sha256=sha256)
    if as_json:
        terminal.out_json(added)
    else:
        terminal.out(f"Added {added.name} ({added.digest}).")
        terminal.note(f"To talk to it: skillyard chat --bot {added.name}", dim=True)
    terminal.warn(*added.warnings)


@bot.command("list")
@options.JSON
def list_bots(as_json: bool) -> None:
    """List the bots."""
    bots = options.open_yard().bots.list()
    if as_json:
        terminal.out_json({"bots": bots})
        return
    rows = [(b.name, f"{b.digest}"[:19], b.model or "-", b.description or b.prompt) for b in bots]
    terminal.table(rows, "No bots. `skillyard bot add FILE` adds one.")


@bot.command()
@options.argument("name", completes="bot")
@click.option("--delete-data", is_flag=True, help="Delete its memory, sessions and files too.")
@options.JSON
def remove(name: str, delete_data: bool, as_json: bool) -> None:
    """Remove a bot. Its data is kept, and comes back if the bot is added again."""
    options.open_yard().bots.remove(name, delete_data=delete_data)
    kept = ". Its data is kept, and its schedules are paused."
    text = f"Removed {name}{' and its data.' if delete_data else kept}"
    terminal.report(as_json, {"removed": name, "data_deleted": delete_data}, text)


@bot.command()
@options.argument("name", completes="bot")
@click.option(
    "-o",
    "--output",
    default="-",
    metavar="FILE",
    shell_complete=options.completing("path"),
    help="Write here. [default: stdout]",
)
@options.JSON
def export(name: str, output: str, as_json: bool) -> None:
    """Write a bot and all its data as JSON Lines.

    That includes its memory, schedules, sessions and files.
    """
    if as_json and output == "-":
        raise click.UsageError("With --json, name a file for the export with -o.")
    stdout = cast(IO[bytes], _EscapingStdout()) if sys.stdout.isatty() else sys.stdout.buffer
    done = options.open_yard().bots.export(name, stdout if output == "-" else output)
    if as_json:
        terminal.out_json(done)
    else:
        (terminal.note if output == "-" else terminal.out)(f"Exported {_contents(done)}.")
        terminal.warn(*done.warnings)


@bot.command("import")
@click.argument("file", type=click.Path(allow_dash=True))
@options.JSON
def import_bot(file: str, as_json: bool) -> None:
    """Add a bot from a FILE that `export` wrote. With -, read stdin."""
    done = options.open_yard().bots.import_(sys.stdin.buffer if file == "-" else file)
    if as_json:
        terminal.out_json(done)
    else:
        terminal.out(f"Imported {_contents(done)}.")
        for warning in done.warnings:
            terminal.warn(" ".join(warning.split()))  # the file that it quotes may not add lines


class _EscapingStdout:
    """A binary file that prints lines of JSON to a terminal, with control characters escaped."""

    def write(self, line: bytes) -> int:
        terminal.out_json(msgspec.Raw(line.rstrip()))
        return len(line)

    def flush(self) -> None:
        sys.stdout.flush()


def _contents(done: Transferred) -> str:
    memories = "1 memory" if done.memories == 1 else f"{done.memories:,} memories"
    others = {"schedule": done.schedules, "session": done.sessions, "file": done.files}
    return f"{done.bot}: {memories}, {', '.join(counted(n, noun) for noun, n in others.items())}"


@click.group()
def memory() -> None:
    """Save, search and forget what a bot remembers."""


@memory.command("set")
@click.argument("key")
@click.argument("text")
@_BOT
@options.METADATA
@options.JSON
def set_memory(
    key: str, text: str, bot: str | None, metadata: dict[str, str], as_json: bool
) -> None:
    """Save TEXT under KEY, replacing what was there. With - for TEXT, read stdin."""
    yard = options.open_yard()
    if text == "-":
        limits = yard.settings.limits
        too_long = limits.exceeded("remembered_bytes", "The piped input")
        text = streams.piped_text(limits.remembered_bytes, too_long, "memory_invalid")
    yard.memory.set(key, text, bot=bot, metadata=metadata)
    terminal.report(as_json, {"saved": key}, f"Saved '{key}'.")


@memory.command()
@click.argument("query", nargs=-1)
@_BOT
@options.limit(20)
@options.JSON
def search(query: tuple[str, ...], bot: str | None, limit: int, as_json: bool) -> None:
    """List the memories that match, the best first.

    With no QUERY, it lists the newest.
    """
    found = options.open_yard().memory.search(" ".join(query), bot=bot, limit=limit + 1)
    if_empty = "No memory matches." if query else "No memories."
    terminal.listing(as_json, "memories", found, limit, _row, if_empty)


def _row(entry: MemoryEntry) -> tuple[str, ...]:
    text = terminal.with_metadata(entry.text, entry.metadata)
    return entry.key, terminal.local_time(entry.saved_at), text


@memory.command()
@click.argument("key")
@_BOT
@options.JSON
def forget(key: str, bot: str | None, as_json: bool) -> None:
    """Delete the memory with this KEY."""
    options.open_yard().memory.forget(key, bot=bot)
    terminal.report(as_json, {"forgotten": key}, f"Forgot '{key}'.")
