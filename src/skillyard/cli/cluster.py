"""The commands about a cluster."""

from contextlib import closing

import click

from skillyard.cli import options, terminal
from skillyard.cli.bars import Bar
from skillyard.core.limits import format_size
from skillyard.core.text import counted


@click.group()
def cluster() -> None:
    """Move from one machine to PostgreSQL, S3 and Temporal."""


@cluster.command()
@click.option(
    "--from",
    "home",
    metavar="HOME",
    shell_complete=options.completing("path"),
    help="The folder to copy. [default: this home]",
)
@options.JSON
def copy(home: str | None, as_json: bool) -> None:
    """Copy an embedded home into an empty cluster, and verify it.

    The settings name the cluster. The home is left as it is. Stop its workers and servers first.
    """
    with options.open_yard({}) as yard, closing(Bar()) as bar:
        done = yard.cluster.copy(home, on_progress=None if as_json else bar.show)
    if as_json:
        return terminal.out_json(done)
    for name, table in done.tables.items():
        terminal.out(f"{table.rows:>12,}  {name}")
    rows = counted(sum(table.rows for table in done.tables.values()), "row")
    did = "The cluster already had" if done.already_there else "Copied"
    blobs = f"{counted(done.blobs, 'blob')} ({format_size(done.blob_bytes)})"
    terminal.out(f"{did} {done.source}. Verified {rows} and {blobs}.")
    for warning in done.warnings:
        terminal.warn(warning)
    return None
