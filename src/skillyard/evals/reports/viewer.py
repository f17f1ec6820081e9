"""An eval as the folder that skill-creator's viewer reads.

The viewer pastes text into a script element as it is, and evidence into an attribute. So nothing
that it shows as text may hold a script tag, and that evidence no double quote.
"""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import bad_input
from skillyard.core.fs.safe_dir import free_name
from skillyard.core.fs.write import write_file
from skillyard.evals.reports import wording
from skillyard.evals.results import Attempt, EvalResult

ReadArtifact: TypeAlias = Callable[[str, str], Iterable[bytes]]
"""Gives the chunks of a file, from its run's id and its path."""
_SCRIPT_TAG = re.compile(rb"<(?=/?script)", re.IGNORECASE)
_DELTAS = {"pass_rate": "+.2f", "time_seconds": "+.1f", "tokens": "+.0f"}


def check_folder(folder: Path, eval_id: str | None) -> None:
    """Refuse a folder that is not empty, unless a marker file says that it has this eval."""
    if folder.exists() and any(folder.iterdir()) and not (eval_id and (folder / eval_id).exists()):
        message = f"{folder} is not empty, and the viewer would mix its files with this eval's."
        raise bad_input("folder_not_empty", message, "Name a new folder.")


def write_viewer(result: EvalResult, folder: Path, read: ReadArtifact) -> None:
    """Write `benchmark.json`, and a folder for each attempt.

    The viewer would count an attempt with no score as a fail, so those are left out.
    """
    check_folder(folder, result.eval_id)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / result.eval_id).touch()
    runs = []
    for position, case in enumerate(result.cases, 1):
        # The viewer sorts by `eval_id`, and puts it in its page unescaped.
        names = {"eval_id": position, "eval_name": str(case.id)}
        for attempt in (each for each in case.attempts if each.score is not None):
            place = folder / f"eval-{position}" / attempt.arm / f"run-{attempt.number}"
            _write_outputs(attempt, place / "outputs", read)
            figures = _figures(attempt)
            timing = {"total_tokens": figures["tokens"], "total_duration_seconds": attempt.seconds}
            _write(place / "eval_metadata.json", names | {"prompt": case.prompt})
            _write(place / "grading.json", {"expectations": attempt.checks, "summary": figures})
            _write(place / "timing.json", timing)
            which = {"configuration": attempt.arm, "run_number": attempt.number}
            checks = [replace(c, evidence=c.evidence.replace('"', "'")) for c in attempt.checks]
            runs.append(names | which | {"result": figures, "expectations": checks})
    _write(folder / "benchmark.json", _benchmark(result, runs))


def _write_outputs(attempt: Attempt, folder: Path, read: ReadArtifact) -> None:
    """Write an attempt's files side by side, since the viewer shows no subfolder."""
    folder.mkdir(parents=True, exist_ok=True)
    write_file(folder / "answer.md", _defused(attempt.answer.encode()))
    taken = {"answer.md"}
    for artifact in attempt.artifacts:
        content = b"".join(read(attempt.run_id, artifact.path))
        name = Path(artifact.path).name + (".download" if _SCRIPT_TAG.search(content) else "")
        taken.add(name := free_name(name, taken.__contains__))
        write_file(folder / name, content)


def _figures(attempt: Attempt) -> dict[str, Any]:
    passed, total = sum(bool(check.passed) for check in attempt.checks), len(attempt.checks)
    return {
        "passed": passed,
        "failed": total - passed,
        "total": total,
        "pass_rate": attempt.score,
        "time_seconds": attempt.seconds,
        "tokens": attempt.usage.input_tokens + attempt.usage.output_tokens,
    }


def _benchmark(result: EvalResult, runs: list[dict[str, Any]]) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    for arm in result.arms:
        own = [run["result"] for run in runs if run["configuration"] == arm]
        summary[arm] = {name: _spread([each[name] for each in own]) for name in _DELTAS if own}
    new, old = summary.values()
    summary["delta"] = {
        name: format(new[name]["mean"] - old[name]["mean"], form)
        for name, form in _DELTAS.items()
        if new and old
    }
    lift = wording.lift(result)
    verdict = f"Verdict: {result.verdict}. {result.reason}"
    spread = f"The 95% interval of the lift, by cases, is {lift.range or 'unknown'}."
    weak = [f"Case {c.case_id} passes this in both arms: {c.text}" for c in result.weak_checks]
    return {
        "metadata": {
            "skill_name": result.skill.name,
            "executor_model": result.model,
            "evals_run": sorted({run["eval_id"] for run in runs}),
            "runs_per_configuration": max((run["run_number"] for run in runs), default=0),
        },
        "runs": runs,
        "run_summary": summary,
        "notes": [verdict, spread, *wording.caveats(result), *weak],
    }


def _spread(values: list[float]) -> dict[str, float]:
    deviation = stdev(values) if len(values) > 1 else 0.0
    return {"mean": fmean(values), "stddev": deviation, "min": min(values), "max": max(values)}


def _write(path: Path, document: object) -> None:
    write_file(path, _defused(msgspec.json.format(msgspec.json.encode(document))) + b"\n")


def _defused(text: bytes) -> bytes:
    return _SCRIPT_TAG.sub(b"< ", text)
