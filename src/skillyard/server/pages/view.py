"""Gathers what the pages show of a run: its timeline, what it waits for, and a workflow's steps.

A view holds none of the host's settings, so no template can reveal them.
"""

import asyncio
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from skillyard.api.yard import Skillyard
from skillyard.core import events as e
from skillyard.core.clock import iso, now_ms
from skillyard.core.jobs import WorkflowJob
from skillyard.core.results import ACTIVE, ENDED, RunInfo, RunResult, SessionMessage
from skillyard.core.states import started_of, stopping_limit
from skillyard.server.pages.entries import Entry, entries_of
from skillyard.server.pages.rendering import seconds_between, url
from skillyard.server.retry import can_retry, retried_as
from skillyard.server.wording import for_page, warning_for_page

_REPEAT = re.compile(r"/(?:items|iterations)/\d+(?=/body)")
# A step that runs many times shows the first of these that any of its repeats is in.
_STATES = ("waiting", "running", "interrupted", "failed", "stopped", "done")


class Step(msgspec.Struct, frozen=True):
    """One step of a workflow's graph."""

    node: str
    label: str
    detail: str
    writes: str | None
    branch: str | None
    children: "list[Step]"
    state: str | None
    """None outside a run."""
    times: dict[str, int]
    """For each state, how many of the step's repeats are in it."""


class Queued(msgspec.Struct, frozen=True):
    """Why a run is queued."""

    behind: RunInfo | None
    has_worker: bool


class Recovery(msgspec.Struct, frozen=True):
    """How a run that failed or was cancelled can be continued."""

    retried_as: str | None
    limits: dict[str, float] = {}
    """The higher limit with which it can be resumed, if there is one."""
    limit_shown: str = ""


class RunView(msgspec.Struct, frozen=True, kw_only=True):
    info: RunInfo
    result: RunResult
    status: str
    task: str
    inputs: dict[str, str | None]
    """The address of each file that it was given. None for one that was not copied."""
    entries: list[Entry]
    files: dict[str, str]
    """The address of each artifact, and of each file of an earlier turn that it names."""
    stream: str
    """The address of its events."""
    graph: Step | None
    seq: int
    """The last event that is shown, which is where the page's stream starts."""
    seconds: float
    now: str
    workflow: WorkflowJob | None
    queued: Queued | None = None
    recovery: Recovery | None = None

    @property
    def goes_on(self) -> bool:
        return self.status in ACTIVE

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED

    @property
    def replies(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == "model"]

    @property
    def awaited(self) -> Entry | None:
        """The model call that is under way. None while the run waits to retry one."""
        retry = self.result.retry
        if self.status != "running" or (retry and seconds_between(self.now, retry.at) > 0):
            return None
        return next((entry for entry in reversed(self.replies) if not entry.settled), None)

    def seconds_since(self, entry: Entry) -> float:
        return seconds_between(self.result.retry.at if self.result.retry else entry.at, self.now)


async def read_view(yard: Skillyard, info: RunInfo, sign: Callable[[str], str]) -> RunView:
    result, events = await yard.runs.asnapshot(info)
    view = await asyncio.to_thread(_view, info, result, events, sign)
    if linking := unquote(" ".join(each.text for each in view.replies if "]" in each.text)):
        for path, run_id in (await yard.runs.aearlier_artifacts(info)).items():
            if path in linking:
                view.files.setdefault(path, sign(_address(run_id, path)))
    if view.status == "queued" and not result.retry:
        behind, has_worker = await yard.runs.afirst_ahead(info), await yard.schedules.ahas_worker()
        return replace(view, queued=Queued(behind, has_worker))
    started = started_of(events)
    if can_retry(started, view.status) and not started.workspace:
        return replace(view, recovery=await _recovery(yard, result, started))
    return view


async def in_full(yard: Skillyard, run: RunView, seq: int) -> list[Entry]:
    """Return the one entry `seq`, with all of its output."""
    entries = [each for each in run.entries if each.seq == seq]
    for entry in entries:
        if entry.whole:
            entry.text = await yard.runs.aprinted(run.info.run_id, entry.whole)
    return entries


def by_turn(
    messages: Iterable[SessionMessage], runs: Sequence[RunInfo]
) -> defaultdict[int, list[SessionMessage]]:
    """Group a session's appended messages by how many of its runs came before them."""
    groups = defaultdict[int, list[SessionMessage]](list)
    for each in messages:
        groups[bisect_left(runs, each.created_at, key=lambda run: run.created_at)].append(each)
    return groups


async def _recovery(yard: Skillyard, result: RunResult, started: e.RunStarted) -> Recovery:
    """Offer twice the limit that failed the run, as far as the server's own allows."""
    way = Recovery(await retried_as(yard, result.run_id))
    own, name = started.settings.limits, stopping_limit(started, result.error)
    if way.retried_as or not name or own.most(name) >= yard.settings.limits.most(name):
        return way
    [last] = await yard.runs.alist(limit=1, session=result.session_id)
    if last.run_id != result.run_id:
        return way
    twice = 2 * getattr(own, name) or 1
    higher = min(twice, getattr(yard.settings.limits, name) or twice)
    return Recovery(None, {name: higher}, replace(own, **{name: higher}).describe(name))


def _view(
    info: RunInfo, result: RunResult, events: Sequence[e.Event], sign: Callable[[str], str]
) -> RunView:
    started, now = events[0].data, iso(now_ms())
    workflow = started.job if isinstance(started.job, WorkflowJob) else None
    error = for_page(result.error) if result.error else None
    return RunView(
        info=info,
        result=replace(result, error=error, warnings=[*map(warning_for_page, result.warnings)]),
        status=result.status,
        task=started.job.title,
        inputs={
            each.path: each.sha256 and sign(_address(info.run_id, each.path, "inputs"))
            for each in started.inputs
        },
        entries=entries_of(events),
        files={each.path: sign(_address(info.run_id, each.path)) for each in result.artifacts},
        stream=sign(url("/v1/runs", info.run_id, "events")),
        graph=steps_of(workflow, result, events) if workflow else None,
        seq=len(events),
        seconds=seconds_between(events[0].at, events[-1].at if result.status in ENDED else now),
        now=now,
        workflow=workflow,
    )


def _address(run_id: str, path: str, kind: str = "artifacts") -> str:
    return url("/v1/runs", run_id, kind, *path.split("/"))


def step_tree(
    node: Mapping[str, Any], times: Mapping[str, Counter[str]], unreached: str | None = None
) -> Step:
    """Turn a node of `drawing.outline` into steps, each with its state from `times`."""
    path = node["path"].replace("~1", "/").replace("~0", "~")  # a run's paths are not escaped
    counts = times.get(_REPEAT.sub("", path), Counter())
    own = {state: counts[state] for state in _STATES if counts[state]}
    return Step(
        node["node"],
        node.get("label") or "",
        node["detail"],
        node["as"],
        node["branch"],
        [step_tree(child, times, unreached) for child in node["children"]],
        next(iter(own), unreached),
        own,
    )


def steps_of(job: WorkflowJob, result: RunResult, events: Sequence[e.Event]) -> Step:
    from skillyard.workflows.document import Workflow
    from skillyard.workflows.drawing import outline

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
    return step_tree(root, times, "skipped" if has_ended else "pending")


def _with_parents(paths: Iterable[str]) -> set[str]:
    return {each for path in paths for each in accumulate(path.split("/"), "{}/{}".format)}
