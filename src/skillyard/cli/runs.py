"""`skillyard runs`."""

from datetime import datetime

import click
import msgspec

from skillyard.cli import approvals, options, terminal
from skillyard.cli.presenter import Presenter, show_artifacts
from skillyard.core.json_text import load_json
from skillyard.core.results import ENDED, ExecResult, RunResult, WorkflowResult
from skillyard.core.timeline import describe

_COLOURS = {"call": "cyan", "error": "red", "warning": "yellow", "file": "green"}
_ID = click.argument("run_id", metavar="ID", shell_complete=options.completing("run"))


@click.group()
def runs() -> None:
    """Look at runs, and go on with them."""


@runs.command("list")
@options.limit(50)
@options.JSON
def list_runs(limit: int, as_json: bool) -> None:
    """List runs, the newest first."""
    found = options.open_yard({}).runs.list(limit=limit + 1)
    shown = found[:limit]
    if as_json:
        terminal.out_json({"runs": shown, "more": len(found) > limit})
        return
    terminal.table(
        [(run.run_id, run.status, local_time(run.created_at), run.title) for run in shown]
    )
    if len(found) > limit or not found:
        terminal.note("There are older runs; raise --limit." if found else "No runs yet.", dim=True)


@runs.command()
@_ID
@options.JSON
def show(run_id: str, as_json: bool) -> None:
    """Show what a run did, step by step."""
    yard = options.open_yard({})
    result, events = yard.runs.result(run_id), yard.runs.events(run_id)
    if as_json:
        terminal.out_json({**msgspec.structs.asdict(result), "events": events})
        return
    terminal.out(f"{run_id}  {result.status}", bold=True)
    model, start = events[0].data.settings.model, datetime.fromisoformat(events[0].at)
    terminal.out(f"{local_time(events[0].at)}, {model}, session {result.session_id}\n", dim=True)
    for event in events:
        if described := describe(event.data):
            label, text = described
            elapsed = (datetime.fromisoformat(event.at) - start).total_seconds()
            terminal.out(f"{elapsed:7.1f}s  ", end="", dim=True)
            terminal.out(f"{label:9}", end="", fg=_COLOURS.get(label), bold=True)
            terminal.out(text)
    if result.output:
        output = result.output
        terminal.out(
            "\n" + (output if isinstance(output, str) else msgspec.json.encode(output).decode())
        )
    if result.waiting:
        approvals.explain(result)
    if result.out_dir:
        terminal.out(f"\nThe files are in {terminal.nearby(result.out_dir)}", dim=True)
    elif result.artifacts:
        terminal.out(f"\nTo get the files: skillyard runs download {run_id}", dim=True)


@runs.command()
@_ID
@click.option(
    "--out",
    metavar="DIR",
    shell_complete=options.completing("path"),
    help="Where they go. [default: skillyard-out/RUN]",
)
@options.JSON
def download(run_id: str, out: str | None, as_json: bool) -> None:
    """Copy the files that a run made from the store to a folder."""
    yard = options.open_yard({})
    known, result = yard.runs.result(run_id).warnings, yard.runs.download(run_id, out)
    if as_json:
        terminal.out_json(result)
        return
    for warning in result.warnings[len(known) :]:
        terminal.warn(warning)
    if result.artifacts:
        show_artifacts(result)
    else:
        terminal.note(f"{run_id} is {result.status}, and has no files.")


_RUN = options.group(_ID, options.JSON, options.JSONL)
_REQUEST = click.option("--request", metavar="ID", help="Which one, if the run waits for several.")


@runs.command()
@_RUN
def resume(run_id: str, as_json: bool, jsonl: bool) -> int:
    """Go on with an interrupted run. Nothing that had settled is done again."""
    yard = options.open_yard({})
    presenter = Presenter(yard, as_json, jsonl)
    result = presenter.watch(lambda show: yard.runs.resume(run_id, on_event=show))
    status = presenter.finish(result)
    if result.status in ENDED and not presenter.saw_events:
        terminal.note(f"{run_id} had already ended ({result.status}), so nothing was tried now.")
        if result.status != "completed":
            terminal.note(_how_to_try_again(result))
    return status


def _how_to_try_again(result: RunResult) -> str:
    if isinstance(result, ExecResult | WorkflowResult):
        command = "exec" if isinstance(result, ExecResult) else "workflow run"
        return f"To try again, start a new run with `skillyard {command}`."
    return f"To try again: skillyard run PROMPT --session {result.session_id}, with its options."


@runs.command()
@_RUN
@_REQUEST
def approve(run_id: str, request: str | None, as_json: bool, jsonl: bool) -> int:
    """Allow the call that a run waits for, and go on."""
    yard = options.open_yard({})
    return Presenter(yard, as_json, jsonl).follow(
        lambda show: yard.runs.approve(run_id, request_id=request, on_event=show)
    )


@runs.command()
@_RUN
@_REQUEST
@click.option("--reason", default="", metavar="TEXT", help="What to tell the model.")
def deny(run_id: str, request: str | None, reason: str, as_json: bool, jsonl: bool) -> int:
    """Refuse the call that a run waits for, and go on."""
    yard = options.open_yard({})
    return Presenter(yard, as_json, jsonl).follow(
        lambda show: yard.runs.deny(run_id, reason, request_id=request, on_event=show)
    )


@runs.command()
@_RUN
@_REQUEST
@click.option("--retry", is_flag=True, help="It did not happen: do it again.")
@click.option("--result", metavar="JSON", help="It happened, with this result.")
@click.option("--fail", is_flag=True, help="Give up.")
def resolve(
    run_id: str,
    request: str | None,
    retry: bool,
    result: str | None,
    fail: bool,
    as_json: bool,
    jsonl: bool,
) -> int:
    """Say what became of a step whose outcome is unknown, and go on."""
    if retry + fail + (result is not None) != 1:
        raise click.UsageError("Give one of --retry, --result and --fail.")
    yard = options.open_yard({})
    value = None if result is None else load_json(result, yard.settings.limits, "--result")
    return Presenter(yard, as_json, jsonl).follow(
        lambda show: yard.runs.resolve(
            run_id,
            "retry" if retry else "fail" if fail else "result",
            value,
            request_id=request,
            on_event=show,
        )
    )


@runs.command()
@_ID
@options.JSON
def cancel(run_id: str, as_json: bool) -> None:
    """End a run for good, in whichever process it is. What it made is delivered."""
    result = options.open_yard({}).runs.cancel(run_id)
    if as_json:
        terminal.out_json(result)
    elif result.status == "running":
        terminal.out(f"{run_id} will be cancelled as soon as its process responds.")
    else:
        terminal.out(f"{run_id} is {result.status}.")


def local_time(iso: str) -> str:
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M")
