"""`skillyard workflow`: the commands that check, draw and run workflows."""

import sys
from collections.abc import Callable, Sequence
from typing import IO, TYPE_CHECKING, Any

import click

from skillyard.cli import options, terminal
from skillyard.cli.first_run import offer_models
from skillyard.cli.presenter import Presenter
from skillyard.cli.trust import asker
from skillyard.cli.turn import introduce_model, with_questions_if
from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.text import counted, decode

if TYPE_CHECKING:
    from skillyard.workflows.dry_run import DryRun

_DRY_RUN_ENDS = {
    "passed": "The dry run passed.",
    "failed": "The dry run failed. Its answers were made up from their schemas.",
    "not_run": "The dry run could not go on, so it shows nothing about the steps after that.",
}
_ADMISSION = options.group(
    click.argument("file", type=click.Path()),
    click.option(
        "--rubric",
        type=click.File("rb"),
        metavar="FILE",
        help="A Markdown file with the sections that steps name in sopSection.",
    ),
    click.option("--allow-code", is_flag=True, help="Allow code nodes and executor calls."),
    click.option("--allow-shell", is_flag=True, help="Allow shell calls."),
    options.SKILLS,
    options.ONLY_SKILL,
)


@click.group()
def workflow() -> None:
    """Check, draw and run workflows."""


@workflow.command()
@_ADMISSION
@options.JSON
def check(file: str, rubric: IO[bytes] | None, as_json: bool, **given: Any) -> int:
    """Report every problem in a workflow, with its line and a fix. Nothing is executed."""
    yard = options.open_yard(**given)
    problems = yard.workflows.check(file, rubric=_text(rubric, yard.settings.limits))
    if as_json:
        terminal.out_json(
            {"valid": not problems, "problems": problems, "warnings": problems.warnings}
        )
    else:
        terminal.warn(*problems.warnings)
        _list(problems)
        terminal.note(f"{counted(len(problems), 'problem')}." if problems else "No problems.")
    return 2 if problems else 0


@workflow.command()
@click.argument("file", type=click.Path())
@click.option("--mermaid", is_flag=True, help="Print a Mermaid flowchart instead.")
@options.JSON
def graph(file: str, mermaid: bool, as_json: bool) -> None:
    """Print a workflow as a tree."""
    inspection = options.open_yard().workflows.inspect(file)
    drawing = inspection.mermaid if mermaid else inspection.tree
    terminal.report(as_json, inspection, drawing.rstrip("\n"))


@workflow.command()
@_ADMISSION
@click.option(
    "--input",
    type=click.Path(allow_dash=True),
    metavar="FILE",
    help="The workflow's input, as JSON or YAML; - reads stdin.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Try it with made-up answers. Only code nodes run, and nothing is stored.",
)
@options.FILES
@options.EPHEMERAL
@options.SYSTEM
@options.METADATA
@options.ASK
@options.QUESTIONS
@options.seconds("run_seconds", "the run")
@options.MODEL
@options.MAX_COST
@options.SANDBOX
@options.YES
@options.JSON_OR_JSONL
def run(
    file: str,
    input: str | None,
    rubric: IO[bytes] | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    jsonl: bool,
    **given: Any,
) -> int:
    """Run a workflow, and print its output.

    \b
      skillyard workflow run FLOW.yaml --input INPUT.json
      echo '{"name": "Ada"}' | skillyard workflow run FLOW.yaml --input -
    """
    task = options.take(given, "files", "out", "workspace", "metadata")
    is_present = asker(yes, as_json, jsonl) is not None
    yard = with_questions_if(is_present, options.open_yard(**given))
    sections = _text(rubric, yard.settings.limits)
    state: str | bytes | None = input
    if input == "-":
        state = sys.stdin.buffer.read(yard.settings.limits.parse_bytes + 1) if sys.stdin else b""
    elif input is None and file != "/dev/stdin" and terminal.has_piped_input():
        terminal.warn("Piped input is not read. To make it the first state, add --input -.")
    if dry_run:
        return _show_dry_run(yard.workflows.dry_run(file, state, rubric=sections), as_json or jsonl)
    try:
        admitted = yard.workflows.admit(file, state, rubric=sections)
    except SkillyardError as error:
        if error.code == "input_invalid" and input is None:
            error.fix = "None was given: add --input FILE, or --input - to read it from stdin."
        if len(error.failure.problems) > 1 and not (as_json or jsonl):
            _list(error.failure.problems, terminal.note)
        raise
    if admitted.needs_model and offer_models(given, yes, as_json, jsonl):
        yard = with_questions_if(is_present, options.open_yard(**given))
        admitted = yard.workflows.admit(file, state, rubric=sections)
    if admitted.needs_model:
        introduce_model(yard.settings, yes or as_json or jsonl)
    return Presenter(yard, as_json, jsonl).follow(lambda show: admitted.run(**task, on_event=show))


def _show_dry_run(result: "DryRun", as_json: bool) -> int:
    if as_json:
        terminal.out_json(result)
    else:
        _list(result.problems)
        for why in result.skipped:
            terminal.out(why)
        terminal.note(_DRY_RUN_ENDS[result.status])
    return 1 if result.status == "failed" else 0


def _list(problems: Sequence[Any], show: Callable[[str], None] = terminal.out) -> None:
    for problem in problems:
        show(f"{problem.file}:{problem.line}: {problem.message} {problem.fix}")


def _text(rubric: IO[bytes] | None, limits: Limits) -> str | None:
    if rubric is None:
        return None
    if len(content := rubric.read(limits.parse_bytes + 1)) > limits.parse_bytes:
        raise limits.exceeded("parse_bytes", "The rubric")
    if (text := decode(content)) is None:
        raise click.BadParameter("It is not text.", param_hint="--rubric")
    return text
