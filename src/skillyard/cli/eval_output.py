"""Outputs an eval's result: the table, the report files and the exit status."""

import math
import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import click
import msgspec

from skillyard.api.yard import Skillyard
from skillyard.cli import options, terminal
from skillyard.cli.presenter import describe_usage
from skillyard.core.text import counted, shorten
from skillyard.evals.reports import viewer, wording
from skillyard.evals.results import EvalResult

_COLOURS = {"helps": "green", "hurts": "red", "unclear": "yellow"}
_MOST_LISTED = 5


def _threshold(flag: str, what: str, least: int) -> options.Decorator:
    def convert(value: str) -> float:
        number = math.nan
        with suppress(ValueError):
            number = float(value)
        if least <= number <= 1:
            return number
        raise click.BadParameter(f"Give a number from {least} to 1, such as 0.8, not {value!r}.")

    text = f"Exit 1 if {what} is below this, from {least} to 1."
    return click.option(flag, type=convert, metavar="X", help=text)


OPTIONS = options.group(
    _threshold("--min-lift", "the lift", -1),
    _threshold("--min-pass", "the pass rate with the skill", 0),
    options.path("--report", "FILE.html", "Write a page with a chart and every attempt."),
    options.path("--junit", "FILE", "Write JUnit XML."),
    options.path("--viewer", "DIR", "Write the files that skill-creator's viewer reads."),
    options.JSON,
)


class Output(msgspec.Struct, frozen=True):
    """The values of `OPTIONS`: the minimums to reach, and the reports to write."""

    min_lift: float | None
    min_pass: float | None
    report: str | None
    junit: str | None
    viewer: str | None
    as_json: bool

    @classmethod
    def take(cls, given: dict[str, Any], eval_id: str | None = None) -> "Output":
        """Remove its options from `given`, and refuse a bad path before anything is spent."""
        output = cls(**options.take(given, *cls.__struct_fields__))
        named = {"--report": output.report, "--junit": output.junit, "--viewer": output.viewer}
        paths = {flag: Path(path).resolve() for flag, path in named.items() if path is not None}
        if len(set(paths.values())) < len(paths):
            raise click.UsageError("Give each report a path of its own.")
        for flag, path in paths.items():
            if problem := _problem(path, wants_folder=flag == "--viewer"):
                raise click.BadParameter(problem, param_hint=flag)
        if output.viewer is not None:
            viewer.check_folder(Path(output.viewer), eval_id)
        return output

    @property
    def minimums(self) -> dict[str, float]:
        named = {"min_lift": self.min_lift, "min_pass": self.min_pass}
        return {name: least for name, least in named.items() if least is not None}

    def give(self, yard: Skillyard, result: EvalResult, *, is_judged: bool = True) -> int:
        """Write the reports, print the result, and return the exit status."""
        written = self._write(yard, result)
        missed = yard.evals.shortfalls(result, **self.minimums) if is_judged else []
        if self.as_json:
            terminal.out_json(result)
        else:
            _print(result)
            for path in written:
                terminal.note(f"Wrote {path}", dim=True)
        for line in missed:
            terminal.note(line, fg="red")
        if result.status == "interrupted":
            fix = result.error.fix if result.error else ""
            terminal.note(fix or f"To go on: skillyard eval resume {result.eval_id}")
        return 1 if missed else 0

    def _write(self, yard: Skillyard, result: EvalResult) -> list[str]:
        if self.report:
            _save(self.report, yard.evals.html(result))
        if self.junit:
            _save(self.junit, yard.evals.junit(result, **self.minimums))
        if self.viewer is not None:
            yard.evals.write_viewer(result, self.viewer)
        return [path for path in (self.report, self.junit, self.viewer) if path]


def _problem(path: Path, *, wants_folder: bool) -> str | None:
    nearest = next(each for each in (path, *path.parents) if each.exists())
    if nearest.is_dir() != (wants_folder or nearest != path):
        return f"{nearest} is {'a' if nearest.is_dir() else 'not a'} folder."
    return None if os.access(nearest, os.W_OK) else f"You cannot write to {nearest}."


def _save(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, "utf-8")


def _print(result: EvalResult) -> None:
    terminal.out(f"{result.skill.name} on {result.model}: {wording.scope(result)}", bold=True)
    terminal.out(f"{result.eval_id}, {result.status}, {describe_usage(result.usage)}", dim=True)
    if any(arm.attempts for arm in result.arms.values()):
        rows = [["", "Pass rate", "95% interval", *wording.COSTS, ""]]
        for arm, rate in zip(result.arms, wording.pass_rates(result), strict=True):
            rows.append([*_cells(rate), *wording.costs(result, arm), "an attempt"])
        terminal.out()
        terminal.table([*rows, [*_cells(wording.lift(result)), "", "", "", ""]])
    if rates := wording.trigger_rates(result):
        terminal.out()
        terminal.table([["", "Loaded", "95% interval"], *map(_cells, rates)])
    terminal.out(f"\nVerdict: {result.verdict}. ", end="", fg=_COLOURS[result.verdict], bold=True)
    terminal.out(result.reason)
    failed = [
        f"{attempt.run_id}  {case.id}: {fault}"
        for case in result.cases
        for attempt, fault in islice(wording.faults(case), 1)
    ]
    _list(f"{counted(len(failed), 'case')} failed with the skill at least once:", failed)
    weak = [f"{check.case_id}: {check.text}" for check in result.weak_checks]
    _list(f"{counted(len(weak), 'check')} passed in both arms, which proves nothing:", weak)
    terminal.warn(*wording.caveats(result))


def _list(heading: str, lines: list[str]) -> None:
    if lines:
        terminal.out(f"\n{heading}")
    for line in lines[:_MOST_LISTED]:
        terminal.out("  " + shorten(line, 160))
    if len(lines) > _MOST_LISTED:
        terminal.out("  --report and --json list them all.", dim=True)


def _cells(estimate: wording.Estimate) -> list[str]:
    return [estimate.label, estimate.figure, estimate.range]
