"""`skillyard run`."""

from typing import Any

import click

from skillyard.cli import options
from skillyard.cli.presenter import Presenter
from skillyard.cli.turn import TURN, introduce_model, open_turn, settings_for, with_piped_input


@click.command()
@click.argument("prompt", required=False, default="")
@TURN
@options.JSON
@options.JSONL
def run(prompt: str, yes: bool, as_json: bool, jsonl: bool, **given: Any) -> int:
    """Do a task with the skill that fits it.

    Prints the answer, and delivers the files that were made. Piped input is added to PROMPT.

    \b
      skillyard run "Give me a report on this table" -f sales.csv
    """
    yard, task = open_turn(given)
    prompt, piped_files = with_piped_input(prompt, yard.settings)
    task["files"] = [*task["files"], *piped_files]
    if not prompt.strip():
        raise click.UsageError("There is no task. Give a PROMPT, or pipe one in.")
    introduce_model(settings_for(yard, task), yes)
    presenter = Presenter(yard, as_json, jsonl)
    return presenter.follow(lambda show: yard.run(prompt, **task, on_event=show))
