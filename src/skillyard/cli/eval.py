"""`skillyard eval`: the commands that measure whether a skill helps."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from skillyard.api.yard import Skillyard
from skillyard.cli import eval_output, options, terminal
from skillyard.cli.eval_output import Output
from skillyard.cli.first_run import offer_models
from skillyard.cli.progress import Bar
from skillyard.cli.turn import introduce_model
from skillyard.core.results import OnProgress, Progress
from skillyard.core.text import counted, shorten
from skillyard.evals.results import EvalResult

if TYPE_CHECKING:
    from skillyard.evals.create import DryRun
    from skillyard.evals.stored import EvalInfo

_EVAL_ID = options.argument("eval_id", metavar="ID", completes="eval")
_PARALLEL = options.number("--parallel", "How many attempts to run at once.")


@click.group("eval")
def eval_() -> None:
    """Measure whether a skill helps."""


@eval_.command()
@options.argument("name", completes="skill")
@options.path("--cases", "PATH", "A file or folder of cases. [default: the skill's own]")
@options.number("--attempts", "Tries of each case, on each side. [default: 3]", default=3)
@options.path("--against", "PATH|DIGEST", "Compare with this older version, not with no skill.")
@click.option("--judge", metavar="MODEL", help="The model that grades. [default: the same]")
@click.option("--judge-base-url", metavar="URL", help="The judge's server, with its /v1.")
@click.option(
    "--judge-api-key-env", metavar="NAME", help="The variable that holds the judge's key."
)
@_PARALLEL
@options.MAX_COST
@click.option("--dry-run", is_flag=True, help="List the cases and count the runs. Call no model.")
@eval_output.OPTIONS
@options.MODEL
@options.SKILLS
@options.SANDBOX
@options.YES
def run(name: str, parallel: int | None, dry_run: bool, yes: bool, **given: Any) -> int:
    """Run a skill's cases with it and without it, and compare.

    Exits 1 if the eval is not complete, a case has only errors on one side, or a minimum is missed.

    \b
      skillyard eval run csv-report --report report.html
    """
    output = Output.take(given)
    plan = options.take(given, "cases", "attempts", "against")
    plan |= options.take(given, "judge", "judge_base_url", "judge_api_key_env")
    offer_models(given, yes, dry_run, output.as_json)
    yard = options.open_yard(**given)
    if dry_run:
        _show_plan(yard.evals.dry_run(name, **plan), output.as_json)
        return 0
    introduce_model(yard.settings, yes or output.as_json)
    plan["parallel"] = parallel
    return _follow(yard, output, lambda show: yard.evals.run(name, **plan, on_progress=show))


@eval_.command()
@options.argument("name", completes="skill or path")
@click.option("--from-run", metavar="ID", help="Make one case of this run. Call no model.")
@options.path("--cases", "PATH", "The file or folder to add to. [default: the skill's evals/]")
@options.MODEL
@options.SKILLS
@options.YES
@options.JSON
def init(name: str, from_run: str | None, yes: bool, as_json: bool, **given: Any) -> None:
    """Add cases to a skill: drafted by a model, or made from a run."""
    where = options.take(given, "cases")
    offer_models(given, yes, from_run is not None, as_json)
    yard = options.open_yard(**given)
    if from_run is None:
        introduce_model(yard.settings, yes or as_json)
    added = yard.evals.init(name, from_run=from_run, **where)
    if as_json:
        terminal.out_json(added)
        return
    terminal.table([(str(case["id"]), shorten(case["prompt"], 200)) for case in added.cases])
    terminal.out(f"\nAdded {counted(len(added.cases), 'case')} to {added.path}.")
    terminal.note("Read what the model wrote before you rely on it.", dim=True)
    terminal.warn(*added.warnings)


@eval_.command()
@_EVAL_ID
@_PARALLEL
@options.MAX_COST
@eval_output.OPTIONS
def resume(eval_id: str, parallel: int | None, cost_usd: float | None, **given: Any) -> int:
    """Continue an eval, and retry the attempts that ended in an error.

    --max-cost is the new total, including what is already spent.
    """
    output, yard = Output.take(given, eval_id), options.open_yard()
    asked: dict[str, Any] = {"max_cost": cost_usd, "parallel": parallel}
    return _follow(yard, output, lambda show: yard.evals.resume(eval_id, **asked, on_progress=show))


@eval_.command()
@_EVAL_ID
@eval_output.OPTIONS
def show(eval_id: str, **given: Any) -> int:
    """Show an eval's result so far. Given a minimum, it exits as `eval run` does."""
    output, yard = Output.take(given, eval_id), options.open_yard()
    return output.give(yard, yard.evals.show(eval_id), is_judged=bool(output.minimums))


@eval_.command("list")
@options.limit(50)
@options.JSON
def list_evals(limit: int, as_json: bool) -> None:
    """List evals, the newest first."""
    found = options.open_yard().evals.list(limit=limit + 1)
    terminal.listing(as_json, "evals", found, limit, _row, "No evals yet.")


def _row(info: "EvalInfo") -> tuple[str, ...]:
    when = terminal.local_time(info.created_at)
    return info.eval_id, info.status, when, f"{info.skill} on {info.model}"


@eval_.command()
@_EVAL_ID
@options.JSON
def delete(eval_id: str, as_json: bool) -> None:
    """Delete an eval and its runs."""
    options.open_yard().evals.delete(eval_id)
    terminal.report(as_json, {"deleted": eval_id}, f"Deleted {eval_id}.")


def _follow(yard: Skillyard, output: Output, start: Callable[[OnProgress], EvalResult]) -> int:
    """Show a progress bar while the eval runs, then its result. After Ctrl-C, the result so far."""
    eval_id = None

    def show_progress(progress: Progress) -> None:
        nonlocal eval_id
        eval_id = progress.label
        if not output.as_json:
            bar.show(progress)

    try:
        with closing(Bar()) as bar:
            result = start(show_progress)
    except KeyboardInterrupt:
        if eval_id is None:
            raise
        output.give(yard, yard.evals.show(eval_id))
        return 130
    return output.give(yard, result)


def _show_plan(plan: "DryRun", as_json: bool) -> None:
    if as_json:
        terminal.out_json(plan)
        return
    terminal.table([(case.id, shorten(case.prompt, 200)) for case in plan.cases])
    judged = f", and {plan.judge_runs:,} short ones for the judge" if plan.judge_runs else ""
    scope = f"{counted(len(plan.cases), 'case')}, {counted(plan.attempts, 'attempt')}"
    terminal.out(f"\n{scope}: {counted(plan.runs, 'run')}{judged}.")
    if written := sum(case.model_written for case in plan.cases):
        terminal.warn(f"A model wrote {written:,} of them.")
    terminal.warn(*plan.warnings)
