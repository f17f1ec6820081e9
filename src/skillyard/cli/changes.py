"""Shows what a run changed in the user's folder, as a list or a patch, and undoes it."""

import sys
from collections.abc import Callable, Sequence

from skillyard.api.yard import Skillyard
from skillyard.cli import terminal
from skillyard.core.results import Change
from skillyard.core.text import counted
from skillyard.workspace.set_aside import KEPT_DAYS

_MOST_SHOWN = 20
_KINDS = {"added": "green", "changed": "yellow", "deleted": "red"}
_SIGNS = {"+": "green", "-": "red", "@": "cyan", "!": "yellow"}


def list_changes(heading: str, changes: Sequence[Change], more: int = 0) -> None:
    """List changes. If there are too many to show, deletions are shown before the others."""
    terminal.note(heading, bold=True)
    shown = sorted(changes, key=lambda each: each.kind != "deleted")[:_MOST_SHOWN]
    for change in sorted(shown, key=lambda each: each.path):
        terminal.note(f"  {change.kind:8}", end="", fg=_KINDS[change.kind])
        terminal.note(terminal.escaped(change.path, but=""))
    if rest := len(changes) - len(shown) + more:
        terminal.note(f"  and {rest:,} more")


def colour_diff(diff: str, write: Callable[..., None], indent: str = "") -> None:
    """Write a diff in colour, with unprintable characters as escapes."""
    for line in diff.removesuffix("\n").split("\n"):
        colour = _SIGNS.get(line[:1])
        write(indent + terminal.escaped(line, but="\t"), **{"fg": colour} if colour else {})


def show_diff(yard: Skillyard, run_id: str, as_json: bool) -> None:
    """Print a run's patch: in colour on a terminal, and otherwise byte for byte."""
    patch = yard.runs.diff(run_id)
    if as_json:
        changes = yard.runs.result(run_id).changes
        terminal.out_json({"run_id": run_id, "changes": changes, "diff": patch})
    elif not patch:
        terminal.note(f"{run_id} changed no files.", dim=True)
    elif sys.stdout.isatty():
        colour_diff(patch, terminal.out)
    else:
        terminal.pass_on(patch)


def undo(yard: Skillyard, run_id: str, as_json: bool) -> int:
    """Undo a run, and return the exit status: 1 if a file had to be left."""
    undone = yard.runs.undo(run_id)
    if as_json:
        terminal.out_json(undone)
    elif not (undone.restored or undone.kept):
        terminal.out(f"{run_id} has nothing to put back.")
    else:
        files = [path for path in undone.restored if ".git" not in path.split("/")]
        _list_paths("Put back {}:", files, _MOST_SHOWN)
        if files != undone.restored:
            terminal.out("Put back git's own state.", bold=True)
        _list_paths("Left {} that changed again after the run:", undone.kept, len(undone.kept))
        if undone.set_aside:
            place = terminal.escaped(undone.set_aside, but="")
            terminal.out(f"What this removed or replaced is kept for {KEPT_DAYS} days in {place}")
    return 1 if undone.kept else 0


def _list_paths(heading: str, paths: list[str], most: int) -> None:
    if paths:
        terminal.out(heading.format(counted(len(paths), "file")), bold=True)
    for path in paths[:most]:
        terminal.out(f"  {terminal.escaped(path, but='')}")
    if len(paths) > most:
        terminal.out(f"  and {len(paths) - most:,} more")
