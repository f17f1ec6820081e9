"""`skillyard exec`."""

from typing import Any

import click

from skillyard.cli import options, streams, terminal
from skillyard.cli.failures import OwnFailure
from skillyard.cli.presenter import Presenter


@click.command("exec")
@click.argument("skill", shell_complete=options.completing("skill"))
@click.argument("argv", nargs=-1, metavar="[-- ARG...]", shell_complete=options.completing("path"))
@click.option("--shell", metavar="LINE", help="Run this line with bash.")
@click.option("--prompt", metavar="TEXT", help="Run the skill's scripts/run-workflow.sh with this.")
@options.FILES
@options.seconds("command_seconds", "the command, and for installing its packages")
@options.SKILLS
@options.SANDBOX
@options.JSON
@options.JSONL
def exec_(
    skill: str,
    argv: tuple[str, ...],
    shell: str | None,
    prompt: str | None,
    as_json: bool,
    jsonl: bool,
    **given: Any,
) -> int:
    """Run one command of a skill in the sandbox, with no model.

    Exits as the command did: 124 on a time-out, and 125 if Skillyard itself failed.

    \b
      skillyard exec csv-report -f sales.csv -- python scripts/report.py sales.csv
    """
    if sum([bool(argv), shell is not None, prompt is not None]) > 1:
        raise click.UsageError("Give only one of --shell, --prompt and -- ARG.")
    task = {name: given.pop(name) for name in ("files", "out", "workspace")}
    given["run_seconds"] = given["command_seconds"]
    command = argv if shell is None else shell
    if terminal.has_piped_input():
        terminal.warn("The command gets no standard input. Give it a file with -f.")
    try:
        yard = options.open_yard(given)
        status = Presenter(yard, as_json, jsonl).follow(
            lambda show: yard.exec(skill, command, prompt=prompt or "", **task, on_event=show)
        )
        streams.check_stdout()
        return status
    except Exception as error:
        raise OwnFailure from error
