"""`skillyard runs`: the commands that read, continue and undo runs."""

from datetime import datetime
from typing import Any, Literal

import click
import msgspec

from skillyard.cli import changes, options, terminal
from skillyard.cli.presenter import Presenter, describe_usage, show_artifacts
from skillyard.cli.requests import chosen, explain_wait
from skillyard.core.json_text import load_json
from skillyard.core.messages import NO_USAGE
from skillyard.core.results import ENDED, ExecResult, RunInfo, RunResult, WorkflowResult
from skillyard.core.states import started_of
from skillyard.core.text import counted, shorten
from skillyard.core.timeline import describe, nested

_COLOURS = {"call": "cyan", "error": "red", "warning": "yellow", "file": "green"}
_RUN_ID = options.argument("run_id", metavar="ID", completes="run")
_CONTINUING = options.group(_RUN_ID, options.JSON_OR_JSONL)
_REQUEST = click.option(
    "--request", metavar="ID", help="The request to answer, if there are several."
)


@click.group()
def runs() -> None:
    """Inspect, continue and undo runs."""


@runs.command("list")
@options.FILTERS
@options.limit(50)
@options.JSON
def list_runs(limit: int, as_json: bool, **filters: Any) -> None:
    """List runs, the newest first."""
    yard = options.open_yard()
    found = yard.runs.list(limit=limit + 1, **filters)
    if_empty = "No run matches." if any(filters.values()) else "No runs yet."
    terminal.listing(as_json, "runs", found, limit, _row, if_empty)
    if as_json:
        return
    for run_id in (each.run_id for each in found[:limit] if each.status == "waiting"):
        for question in filter(None, (each.question for each in yard.runs.result(run_id).waiting)):
            terminal.note(f"{run_id} asks: {shorten(question, 200)}", fg="yellow")


def _row(run: RunInfo) -> tuple[str, ...]:
    title = terminal.with_metadata(run.title, run.metadata)
    return run.run_id, run.status, terminal.local_time(run.created_at), title


@runs.command()
@_RUN_ID
@options.JSON
def show(run_id: str, as_json: bool) -> None:
    """Show what a run did, step by step."""
    yard = options.open_yard()
    result, events = yard.runs.result(run_id), yard.runs.events(run_id)
    if as_json:
        terminal.out_json({**msgspec.structs.asdict(result), "events": events})
        return
    terminal.out(f"{run_id}  {result.status}", bold=True)
    model, start = started_of(events).settings.model, datetime.fromisoformat(events[0].at)
    when = terminal.local_time(events[0].at)
    terminal.out(f"{when}, {model}, session {result.session_id}", dim=True)
    terminal.out(terminal.as_pairs(result.metadata) + "\n" * bool(result.metadata), dim=True)
    for indent, event in nested(events):
        if described := describe(event.data):
            label, text = described
            elapsed = (datetime.fromisoformat(event.at) - start).total_seconds()
            terminal.out(f"{elapsed:7.1f}s  ", end="", dim=True)
            terminal.out(f"{indent}{label:9}", end="", fg=_COLOURS.get(label), bold=True)
            terminal.out(text)
    if result.output:
        terminal.out("\n" + terminal.as_text(result.output))
    if result.usage != NO_USAGE:
        terminal.out("\n" + describe_usage(result.usage), dim=True)
    if result.waiting:
        explain_wait(result)
    if result.error and result.status == "interrupted":
        terminal.out(f"\n{result.error.fix}")
    if result.changes and events[0].data.settings.undo:
        made = counted(len(result.changes), "change")
        terminal.out(f"\nTo see its {made}: skillyard runs diff {run_id}", dim=True)
    if result.out_dir:
        terminal.out(f"\nThe files are in {terminal.nearby(result.out_dir)}", dim=True)
    elif result.artifacts:
        terminal.out(f"\nTo get the files: skillyard runs download {run_id}", dim=True)


@runs.command()
@_RUN_ID
@options.path("--out", "DIR", "Where to put them. [default: skillyard-out/RUN]")
@options.JSON
def download(run_id: str, out: str | None, as_json: bool) -> None:
    """Copy the files that a run made from the store to a folder."""
    yard = options.open_yard()
    known, result = yard.runs.result(run_id).warnings, yard.runs.download(run_id, out)
    if as_json:
        terminal.out_json(result)
        return
    terminal.warn(*result.warnings[len(known) :])
    if result.artifacts:
        show_artifacts(result)
    else:
        terminal.note(f"{run_id} is {result.status}, and has no files.")


@runs.command()
@_RUN_ID
@options.JSON
def diff(run_id: str, as_json: bool) -> None:
    """Show what a run changed in its --workspace, as a patch."""
    changes.show_diff(options.open_yard(), run_id, as_json)


@runs.command()
@_RUN_ID
@options.JSON
def undo(run_id: str, as_json: bool) -> int:
    """Undo what a run changed in its --workspace.

    A file that has changed again since the run is kept, and the exit status is then 1.
    """
    return changes.undo(options.open_yard(), run_id, as_json)


@runs.command()
@_CONTINUING
@options.LIMITS
@options.MODEL
def resume(run_id: str, as_json: bool, jsonl: bool, **given: Any) -> int:
    """Continue an interrupted run. No finished step is done again.

    It keeps its model and limits, unless you give others. A run that failed at a limit continues if
    you raise that limit.
    """
    yard, asked = options.open_yard(), options.settings_from(given)
    presenter = Presenter(yard, as_json, jsonl)
    result = presenter.watch(lambda show: yard.runs.resume(run_id, on_event=show, **asked))
    status = presenter.finish(result)
    if result.status in ENDED and not presenter.saw_events:
        terminal.note(f"{run_id} had already ended ({result.status}), so nothing was tried now.")
        if result.status != "completed" and run_id not in getattr(result.error, "fix", ""):
            terminal.note(_how_to_try_again(result))
    return status


def _how_to_try_again(result: RunResult) -> str:
    if isinstance(result, ExecResult | WorkflowResult):
        command = "exec" if isinstance(result, ExecResult) else "workflow run"
        return f"To try again, start a new run with `skillyard {command}`."
    return f"To try again: skillyard run PROMPT --session {result.session_id}, with its options."


@runs.command()
@_CONTINUING
@_REQUEST
def approve(run_id: str, request: str | None, as_json: bool, jsonl: bool) -> int:
    """Allow the call that a run waits for, and continue the run."""
    yard = options.open_yard()
    return Presenter(yard, as_json, jsonl).follow(
        lambda show: yard.runs.approve(run_id, request_id=request, on_event=show)
    )


@runs.command()
@_CONTINUING
@_REQUEST
@click.option("--reason", default="", metavar="TEXT", help="What to tell the model.")
def deny(run_id: str, request: str | None, reason: str, as_json: bool, jsonl: bool) -> int:
    """Refuse a run's call or question, and continue the run."""
    yard = options.open_yard()
    return Presenter(yard, as_json, jsonl).follow(
        lambda show: yard.runs.deny(run_id, reason, request_id=request, on_event=show)
    )


@runs.command()
@_CONTINUING
@click.argument("text")
@_REQUEST
def answer(run_id: str, text: str, request: str | None, as_json: bool, jsonl: bool) -> int:
    """Answer the question that a run waits on, and continue the run.

    TEXT is your own words, or the number or letter of one of the options.
    """
    yard = options.open_yard()
    waiting = yard.runs.result(run_id).waiting
    asked = [each for each in waiting if request in (None, each.request_id)]
    if len(asked) == 1:
        request, text = asked[0].request_id, chosen(asked[0].options, text)
    return Presenter(yard, as_json, jsonl).follow(
        lambda show: yard.runs.answer(run_id, text, request_id=request, on_event=show)
    )


@runs.command()
@_CONTINUING
@_REQUEST
@click.option("--retry", is_flag=True, help="It did not happen: do it again.")
@click.option("--result", metavar="JSON", help="It happened, with this result.")
@click.option("--fail", is_flag=True, help="Count it as failed.")
def resolve(
    run_id: str,
    request: str | None,
    retry: bool,
    result: str | None,
    fail: bool,
    as_json: bool,
    jsonl: bool,
) -> int:
    """Say what became of an interrupted step, and continue the run.

    Use it when a run waits because the step's outcome is unknown.
    """
    if retry + fail + (result is not None) != 1:
        raise click.UsageError("Give one of --retry, --result and --fail.")
    yard = options.open_yard()
    value = None if result is None else load_json(result, yard.settings.limits, "--result")
    how: Literal["retry", "fail", "result"] = "retry" if retry else "fail" if fail else "result"
    return Presenter(yard, as_json, jsonl).follow(
        lambda show: yard.runs.resolve(run_id, how, value, request_id=request, on_event=show)
    )


@runs.command()
@_RUN_ID
@options.JSON
def cancel(run_id: str, as_json: bool) -> None:
    """End a run for good, whichever process it is in. Its files are delivered."""
    result = options.open_yard().runs.cancel(run_id)
    if as_json:
        terminal.out_json(result)
    elif result.status == "running":
        terminal.out(f"{run_id} will be cancelled as soon as its process responds.")
    else:
        terminal.out(f"{run_id} is {result.status}.")
