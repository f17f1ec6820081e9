"""`skillyard completion`, and what a shell is offered beyond commands, flags and choices."""

import io
from collections.abc import Iterable
from contextlib import redirect_stderr, redirect_stdout, suppress

import click
from click.shell_completion import BashComplete, CompletionItem, FishComplete, ZshComplete

from skillyard.api.yard import Skillyard
from skillyard.cli import options, terminal
from skillyard.core.paths import data_dir
from skillyard.core.settings import SANDBOXES
from skillyard.core.text import shorten

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}
_NEWEST = 200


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


def offers(kind: options.Completed, context: click.Context, start: str) -> list[CompletionItem]:
    """Nothing if anything is wrong: a message would land in the middle of the user's line."""
    if kind == "path":
        return [CompletionItem(start, type="file")]
    found: list[CompletionItem] = []
    with (
        suppress(Exception),
        redirect_stdout(io.StringIO()),  # a plugin may print as it is loaded
        redirect_stderr(io.StringIO()),
        Skillyard(skill_dirs=context.params.get("skill_dirs") or None) as yard,
    ):
        found = [
            CompletionItem(name, help=shorten(" ".join(terminal.plain(about).split()), 60))
            for name, about in _named(kind, yard)
            if name.startswith(start)
        ]
    return found or (offers("path", context, start) if kind == "skill or path" else [])


def _named(kind: options.Completed, yard: Skillyard) -> Iterable[tuple[str, str]]:
    if kind in ("skill", "skill or path"):
        return [(skill.name, skill.description) for skill in yard.skills.list().skills]
    if kind == "sandbox":
        return [(name, "") for name in SANDBOXES]
    if not (yard.settings.database or (data_dir() / "ledger.db").exists()):
        return []  # to ask would make one
    if kind == "run":
        return [(run.run_id, f"{run.status}: {run.title}") for run in yard.runs.list(limit=_NEWEST)]
    if kind == "session":
        return [(each.session_id, each.title) for each in yard.sessions.list(limit=_NEWEST)]
    return [(bot.name, bot.description) for bot in yard.bots.list()]
