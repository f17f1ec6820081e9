"""`skillyard run` and `skillyard exec`: the commands that start one run and show it."""

from typing import Any, cast

import click
from msgspec.structs import replace

from skillyard.cli import options, process, streams
from skillyard.cli.first_run import offer_models
from skillyard.cli.presenter import Presenter
from skillyard.cli.process import OwnFailure
from skillyard.cli.trust import asker
from skillyard.cli.turn import TURN, introduce_model, open_turn, with_piped_input
from skillyard.core.results import ExecResult

_NO_STDIN = click.option("--no-stdin", is_flag=True, help="Do not read standard input.")


@click.command()
@click.argument("prompt", required=False, default="")
@TURN
@options.EPHEMERAL
@options.QUESTIONS
@_NO_STDIN
@options.JSON_OR_JSONL
def run(prompt: str, yes: bool, no_stdin: bool, as_json: bool, jsonl: bool, **given: Any) -> int:
    """Do a task with the skill that fits it.

    Prints the answer, and delivers the files that were made. Piped input is added to PROMPT.

    \b
      skillyard run "Give me a report on this table" -f sales.csv
    """
    if prompt.strip():
        offer_models(given, yes, no_stdin, as_json, jsonl)
    yard, task = open_turn(given | {"ask_trust": asker(yes, no_stdin, as_json, jsonl)})
    if not no_stdin:
        prompt, piped_files = with_piped_input(prompt, yard.settings)
        task["files"] = [*task["files"], *piped_files]
    if not prompt.strip():
        raise click.UsageError("There is no task. Give a PROMPT, or pipe one in.")
    introduce_model(yard.settings_for(**task), yes or as_json or jsonl)
    presenter = Presenter(yard, as_json, jsonl)
    return presenter.follow(lambda show: yard.run(prompt, **task, on_event=show))


@click.command("exec")
@options.argument("skill", completes="skill")
@options.argument("argv", nargs=-1, metavar="[-- ARG...]", completes="path")
@click.option("--shell", metavar="LINE", help="Run this line with bash.")
@click.option("--prompt", metavar="TEXT", help="Run the skill's scripts/run-workflow.sh with this.")
@options.FILES
@options.EPHEMERAL
@options.METADATA
@options.seconds("command_seconds", "the command, and for installing its packages")
@options.SKILLS
@options.ONLY_SKILL
@options.SANDBOX
@_NO_STDIN
@options.JSON_OR_JSONL
def exec_(
    skill: str,
    argv: tuple[str, ...],
    shell: str | None,
    prompt: str | None,
    no_stdin: bool,
    as_json: bool,
    jsonl: bool,
    **given: Any,
) -> int:
    """Run one command of a skill in the sandbox, with no model.

    The command gets piped input, and its output is passed on as it comes. Exits as the command
    did: 124 on a time-out, and 125 if Skillyard itself failed.

    \b
      skillyard exec csv-report -f sales.csv -- python scripts/report.py sales.csv
    """
    if sum([bool(argv), shell is not None, prompt is not None]) > 1:
        raise click.UsageError("Give only one of --shell, --prompt and -- ARG.")
    task = options.take(given, "files", "out", "workspace", "metadata")
    given["run_seconds"] = given["command_seconds"]
    command = argv if shell is None else shell
    task["stdin"] = None if no_stdin else streams.piped_input()
    outputs = {} if as_json or jsonl else {"stdout": streams.Output(1), "stderr": streams.Output(2)}
    task |= {"prompt": prompt or "", **outputs}
    try:
        yard = options.open_yard(**given, ask_trust=asker(no_stdin, as_json, jsonl))
        presenter = Presenter(yard, as_json, jsonl)
        result = presenter.watch(lambda show: yard.exec(skill, command, **task, on_event=show))
        if result.error and result.error.code == "output_closed":
            return process.BROKEN_PIPE
        if any(each.was_used for each in outputs.values()):  # it is printed already
            result = replace(cast(ExecResult, result), stdout="", stderr="")
        status = presenter.finish(result)
        process.check_stdout()
        return status
    except Exception as error:
        raise OwnFailure from error
