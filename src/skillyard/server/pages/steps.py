"""A workflow's outline, with what has become of each step in a run. No I/O."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import msgspec

from skillyard.core import events as e
from skillyard.core.jobs import WorkflowJob
from skillyard.core.results import ENDED, RunResult

_REPEAT = re.compile(r"/(?:items|iterations)/\d+(?=/body)")
# A step that runs many times shows the first of these that any of its times is in.
_STATES = ("waiting", "running", "interrupted", "failed", "stopped", "done")


class Step(msgspec.Struct, frozen=True):
    node: str
    label: str
    detail: str
    writes: str | None
    branch: str | None
    children: "list[Step]"
    state: str | None
    """None outside a run."""
    times: dict[str, int]
    """How many of its times are in each state."""


def drawn(
    node: Mapping[str, Any], times: Mapping[str, Counter[str]], unreached: str | None = None
) -> Step:
    """`node` is one of `graph.outline`."""
    path = node["path"].replace("~1", "/").replace("~0", "~")  # a run's paths are not escaped
    counts = times.get(_REPEAT.sub("", path), Counter())
    own = {state: counts[state] for state in _STATES if counts[state]}
    return Step(
        node["node"],
        node.get("label") or "",
        node["detail"],
        node["as"],
        node["branch"],
        [drawn(child, times, unreached) for child in node["children"]],
        next(iter(own), unreached),
        own,
    )


def steps_of(job: WorkflowJob, result: RunResult, events: Sequence[e.Event]) -> Step:
    from skillyard.workflows.document import Workflow
    from skillyard.workflows.graph import outline

    items = list(e.facts_of(events, e.ItemFailed))
    errors = [result.error, *(item.error for item in items)]
    failed = _with_parents(error.step for error in errors if error and error.step)
    waiting = _with_parents(request.key.partition("#")[0] for request in result.waiting)
    ended = {step.path for step in e.facts_of(events, e.StepEnded)}
    given_up = {item.path for item in items}
    has_ended = result.status in ENDED
    at_work = {"running": "running", "queued": "running", "interrupted": "interrupted"}

    def state(path: str) -> str:
        if path in ended:
            return "done"
        if path in waiting:
            return "waiting"
        if has_ended or not given_up.isdisjoint(_with_parents([path])):
            return "failed" if path in failed else "stopped"
        return at_work.get(result.status, "stopped")

    times = defaultdict[str, Counter[str]](Counter)
    for step in e.facts_of(events, e.StepStarted):
        times[_REPEAT.sub("", step.path)][state(step.path)] += 1
    root = outline(msgspec.convert(job.document, Workflow))
    return drawn(root, times, "skipped" if has_ended else "pending")


def _with_parents(paths: Iterable[str]) -> set[str]:
    return {each for path in paths for each in accumulate(path.split("/"), "{}/{}".format)}
