"""`skillyard bot`."""

import click

from skillyard.cli import options, terminal


@click.group()
def bot() -> None:
    """Add, list and remove bots: assistants with their own memory, schedules and workspace."""


@bot.command()
@click.argument("file", type=click.Path())
@click.option("--sha256", metavar="HEX", help="Refuse the file unless this is its digest.")
@options.JSON
def add(file: str, sha256: str | None, as_json: bool) -> None:
    """Add the bot that the manifest FILE describes, or give it that new manifest."""
    added = options.open_yard({}).bots.add(file, sha256=sha256)
    if as_json:
        terminal.out_json(added)
    else:
        terminal.out(f"Added {added.name} ({added.digest}).")
        terminal.note(f"To talk to it: skillyard chat --bot {added.name}", dim=True)


@bot.command("list")
@options.JSON
def list_bots(as_json: bool) -> None:
    """List the bots."""
    bots = options.open_yard({}).bots.list()
    if as_json:
        terminal.out_json({"bots": bots})
        return
    terminal.table(
        [
            (each.name, f"{each.digest}"[:19], each.model or "-", each.description or each.prompt)
            for each in bots
        ]
    )
    if not bots:
        terminal.note("No bots. `skillyard bot add FILE` adds one.", dim=True)


@bot.command()
@click.argument("name")
@click.option("--delete-data", is_flag=True, help="Also its memory, schedules, sessions and files.")
@options.JSON
def remove(name: str, delete_data: bool, as_json: bool) -> None:
    """Remove a bot. Its data stays, and is its own again if it is added again."""
    options.open_yard({}).bots.remove(name, delete_data=delete_data)
    if as_json:
        terminal.out_json({"removed": name, "data_deleted": delete_data})
    else:
        kept = ". Its data is kept, and its schedules are paused."
        terminal.out(f"Removed {name}{' and its data.' if delete_data else kept}")
