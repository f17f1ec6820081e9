"""Completes the names of skills, runs, evals, sessions and bots when Tab is pressed in a shell."""

import io
from collections.abc import Iterable
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import Literal, TypeAlias

import click
from click.shell_completion import CompletionItem

from skillyard.api.yard import Skillyard
from skillyard.cli import terminal
from skillyard.core.paths import data_dir
from skillyard.core.settings import SANDBOXES
from skillyard.core.text import shorten

Completed: TypeAlias = Literal[
    "skill", "skill or path", "path", "run", "eval", "session", "bot", "sandbox"
]
_NEWEST = 200


def offers(kind: Completed, context: click.Context, start: str) -> list[CompletionItem]:
    """List the completions. An error gives none, since its message would garble the user's line."""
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
            for name, about in _candidates(kind, yard)
            if name.startswith(start)
        ]
    return found or (offers("path", context, start) if kind == "skill or path" else [])


def _candidates(kind: Completed, yard: Skillyard) -> Iterable[tuple[str, str]]:
    if kind in ("skill", "skill or path"):
        return [(skill.name, skill.description) for skill in yard.skills.list().skills]
    if kind == "sandbox":
        return [(name, "") for name in SANDBOXES]
    if not (yard.settings.database or (data_dir() / "ledger.db").exists()):
        return []  # asking would create a ledger
    if kind == "run":
        return [(run.run_id, f"{run.status}: {run.title}") for run in yard.runs.list(limit=_NEWEST)]
    if kind == "eval":
        return [(e.eval_id, f"{e.status}: {e.skill}") for e in yard.evals.list(limit=_NEWEST)]
    if kind == "session":
        return [(each.session_id, each.title) for each in yard.sessions.list(limit=_NEWEST)]
    return [(bot.name, bot.description) for bot in yard.bots.list()]
