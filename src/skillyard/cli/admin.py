"""The commands that look after an installation: `doctor`, `cluster`, `gc` and `completion`."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

import click
import msgspec
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from skillyard.cli import options, terminal
from skillyard.cli.progress import Bar
from skillyard.cli.turn import confirm_download
from skillyard.core.limits import format_size
from skillyard.core.text import counted, some_of

if TYPE_CHECKING:
    from skillyard.admin.gc import GcResult

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}
_COLOURS = {"ok": "green", "advice": "yellow", "problem": "red"}
_KEPT_FOR = {
    "unfinished": "with a run that waits, runs, is queued or was interrupted",
    "resumable": "whose last run can be resumed with a higher limit",
    "open": "that a process has open",
    "unread": "with a message that no turn has read",
    "schedule": "that a schedule continues, or last ran in",
    "webhook": "with a result that is still to be posted to a webhook",
    "eval": "of evals, which `eval delete` removes",
}


@click.command()
@options.argument("skill", required=False, completes="skill")
@click.option(
    "--live",
    is_flag=False,
    flag_value="",
    metavar="[MODEL]",
    help="Try this model, or the one that is set, with one real tool call.",
)
@options.MODEL
@options.SKILLS
@options.SANDBOX
@options.YES
@options.JSON
def doctor(skill: str | None, live: str | None, yes: bool, as_json: bool, **given: Any) -> int:
    """Say what works on this machine, and how to fix what does not.

    With a SKILL, look for the programs, packages and secrets that it needs. Nothing of the skill is
    run. Without --live, no model is contacted, and nothing is installed or downloaded.
    """
    if live and given["model"] not in (None, live):
        raise click.UsageError("Name the model after either --live or -m.")
    yard = options.open_yard(**given | {"model": live or given["model"]})
    if live is not None:
        confirm_download(yard.settings, yes or as_json)
    with closing(Bar()) as bar:
        report = yard.doctor(skill, live=live is not None, on_progress=bar.show)
    if as_json:
        terminal.out_json(report)
        return 0 if report.ok else 1
    width = max(len(check.subject) for check in report.checks) + 2
    for check in report.checks:
        terminal.out(f"{check.status:9}", end="", fg=_COLOURS[check.status])
        terminal.out(check.subject.ljust(width), end="", bold=True)
        terminal.out(check.detail)
        if check.fix:
            terminal.out(f"{'':{9 + width}}fix: {check.fix}", dim=True)
    problems = sum(check.status == "problem" for check in report.checks)
    terminal.out(f"\nFound {counted(problems, 'problem')}.")
    return 0 if report.ok else 1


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
    """Copy this machine's data into an empty cluster, and verify it.

    The settings name the cluster. The home folder is left as it is. Stop its workers and servers
    first.
    """
    with options.open_yard() as yard, closing(Bar()) as bar:
        done = yard.cluster.copy(home, on_progress=None if as_json else bar.show)
    if as_json:
        return terminal.out_json(done)
    for name, table in done.tables.items():
        terminal.out(f"{table.rows:>12,}  {name}")
    rows = counted(sum(table.rows for table in done.tables.values()), "row")
    did = "The cluster already had" if done.already_there else "Copied"
    blobs = f"{counted(done.blobs, 'blob')} ({format_size(done.blob_bytes)})"
    terminal.out(f"{did} {done.source}. Verified {rows} and {blobs}.")
    terminal.warn(*done.warnings)
    return None


@click.command()
@click.option(
    "--older-than",
    metavar="AGE",
    help="Also delete the ended sessions that were last used this long ago, such as 30d.",
)
@click.option("--all-scopes", is_flag=True, help="Delete the old sessions of every scope.")
@click.option("--dry-run", is_flag=True, help="Say what would be removed, and change nothing.")
@options.JSON
def gc(older_than: str | None, all_scopes: bool, dry_run: bool, as_json: bool) -> None:
    """Free the space of what is no longer needed.

    That is what a crash left, what no run refers to, and caches unused for 30 days. Sessions are
    deleted only with --older-than, and never one that waits, runs, can be resumed or is open.
    """
    if all_scopes and older_than is None:
        raise click.UsageError("--all-scopes needs --older-than.")
    done = options.open_yard().gc(older_than=older_than, all_scopes=all_scopes, dry_run=dry_run)
    rest = msgspec.structs.asdict(done)
    freed = {name: rest.pop(name) for name in ("blobs", "workspaces", "caches", "events")}
    if as_json:
        return terminal.out_json({"dry_run": dry_run, "freed_bytes": freed, **rest})
    if older_than is not None:
        _show_sessions(done, dry_run)
    parts = ", ".join(f"{name} {format_size(size)}" for name, size in freed.items())
    total = format_size(sum(freed.values()))
    return terminal.out(f"{'Would free' if dry_run else 'Freed'} {total}: {parts}.")


def _show_sessions(done: "GcResult", dry_run: bool) -> None:
    def listed(ids: list[str]) -> str:
        return f"{counted(len(ids), 'session')}{f' ({some_of(ids, 3)})' if ids else ''}"

    delete, keep = ("Would delete", "Would keep") if dry_run else ("Deleted", "Kept")
    terminal.out(f"{delete} {listed(done.sessions)}.")
    if done.sessions:
        terminal.out("  Their conversations, private workspaces and stored artifacts go with them.")
        terminal.out("  Delivered files, bots' memories and workspaces, and the usage report stay.")
    if done.undoable:
        terminal.out(f"  `runs undo` will no longer work for {listed(done.undoable)}.")
    for reason, ids in done.kept.items():
        terminal.out(f"{keep} {listed(ids)} {_KEPT_FOR[reason]}.")
    if done.other_scopes:
        others = counted(done.other_scopes, "session")
        terminal.out(f"{keep} {others} of other scopes. --all-scopes includes those.")


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@options.JSON
@click.pass_context
def completion(context: click.Context, shell: str, as_json: bool) -> None:
    """Print the script that gives a shell Tab completion.

    \b
      eval "$(skillyard completion bash)"    # in ~/.bashrc
      eval "$(skillyard completion zsh)"     # in ~/.zshrc, after compinit
      skillyard completion fish | source     # in ~/.config/fish/config.fish
    """
    script = _SHELLS[shell](context.find_root().command, {}, "skillyard", "_SKILLYARD_COMPLETE")
    if as_json:
        terminal.out_json({"shell": shell, "script": script.source()})
    else:
        terminal.out(script.source(), end="")
