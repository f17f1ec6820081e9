"""The command that says what would stop a run, before one is paid for."""

from typing import Any

import click

from skillyard.cli import options, terminal
from skillyard.core.text import counted

_COLOURS = {"ok": "green", "advice": "yellow", "problem": "red"}


@click.command()
@click.argument("skill", required=False, shell_complete=options.completing("skill"))
@options.MODEL
@options.SKILLS
@options.SANDBOX
@options.JSON
def doctor(skill: str | None, as_json: bool, **given: Any) -> int:
    """Say what works on this machine, and how to mend what does not.

    With a SKILL, look for the programs, packages and secrets that it needs. Nothing of the skill
    is run, and nothing is installed or downloaded.
    """
    report = options.open_yard(given).doctor(skill)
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
