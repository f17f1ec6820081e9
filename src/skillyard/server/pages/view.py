"""Folds a run's events into what the pages show: its timeline, and a workflow's steps.

A view holds none of the host's settings, so no template can reveal them.
"""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, Literal

import msgspec

from skillyard.api.yard import Skillyard
from skillyard.core import events as e
from skillyard.core.events import CommandEnded
from skillyard.core.jobs import WorkflowJob
from skillyard.core.judgement import Judgement
from skillyard.core.messages import AssistantMessage, ToolCall, ToolResult, Usage
from skillyard.core.results import ACTIVE, ENDED, Retry, RunInfo, RunResult, Wait
from skillyard.core.text import counted, shorten
from skillyard.core.timeline import describe, describe_call
from skillyard.server.pages.rendering import as_text, seconds_between, url

_REPEAT = re.compile(r"/(?:items|iterations)/\d+(?=/body)")
# A step that runs many times shows the first of these that any of its repeats is in.
_STATES = ("waiting", "running", "interrupted", "failed", "stopped", "done")


class Entry(msgspec.Struct, kw_only=True):
    """A model call or a tool call with its outcome, or a note of anything else."""

    seq: int
    at: str
    kind: Literal["model", "command", "tool", "note"]
    label: str
    title: str = ""
    key: str = ""
    step: str = ""
    """The path of the agent step that it belongs to."""
    asked: str = ""
    """Its arguments, where the title does not say all of them."""
    text: str = ""
    """What came of it."""
    settled: bool = True
    repeatable: bool = False
    failed: bool = False
    calls: int = 0
    usage: Usage | None = None
    seconds: float | None = None
    exit_code: int | None = None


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
    """For each state, how many of the step's repeats are in it."""


class RunView(msgspec.Struct, frozen=True, kw_only=True):
    info: RunInfo
    result: RunResult
    status: str
    task: str
    inputs: tuple[e.Input, ...]
    entries: list[Entry]
    files: dict[str, str]
    """The address of each artifact."""
    stream: str
    """The address of its events."""
    graph: Step | None
    seq: int
    """The last event that is shown, which is where the page's stream starts."""
    seconds: float

    @property
    def goes_on(self) -> bool:
        return self.status in ACTIVE

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED

    @property
    def replies(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == "model"]


async def read_view(yard: Skillyard, info: RunInfo, sign: Callable[[str], str]) -> RunView:
    result, events = await yard.runs.asnapshot(info)
    return await asyncio.to_thread(_view, info, result, events, sign)


def _view(
    info: RunInfo, result: RunResult, events: Sequence[e.Event], sign: Callable[[str], str]
) -> RunView:
    started = events[0].data
    job, base = started.job, url("/v1/runs", info.run_id, "artifacts")
    return RunView(
        info=info,
        result=result,
        status=result.status,
        task=job.title,
        inputs=started.inputs,
        entries=entries_of(events),
        files={each.path: sign(url(base, *each.path.split("/"))) for each in result.artifacts},
        stream=sign(url("/v1/runs", info.run_id, "events")),
        graph=steps_of(job, result, events) if isinstance(job, WorkflowJob) else None,
        seq=len(events),
        seconds=seconds_between(events[0].at, events[-1].at),
    )


def entries_of(events: Sequence[e.Event]) -> list[Entry]:
    entries: list[Entry] = []
    begun: dict[str, Entry] = {}
    command: CommandEnded | None = None
    for event in events:
        match event.data:
            case e.Prepared(key=key, action=e.ModelCall(model=model)) if key in begun:
                begun[key].title = model  # the run was resumed with another
            case Retry() if entries and entries[-1].label == "retry":
                entries[-1].at, entries[-1].title = event.at, str(event.data)
            case e.Prepared(key=key, repeatable=repeatable):
                begun[key] = _new_entry(event)
                begun[key].repeatable = repeatable
                entries.append(begun[key])
            case CommandEnded():  # it is committed with the result that follows it
                command = event.data
            case e.Settled(key=key) if key in begun:
                _settle(begun.pop(key), event, command)
                command = None
            case e.RunStarted() | e.RunQueued() | e.RunDequeued() | e.RunResumed():
                pass
            case _ if note := _note(event.data):
                label, title = note
                seq, failed = event.seq or 0, label == "error"
                entries.append(
                    Entry(
                        seq=seq, at=event.at, kind="note", label=label, title=title, failed=failed
                    )
                )
    return entries


def _note(data: object) -> tuple[str, str] | None:
    """Describe an event as the terminal does, without the ids that only commands need."""
    match data:
        case Wait(question=str(question)):
            return "wait", f"question: {shorten(question, 160)}"
        case Wait(reason=reason, tool=tool, stage=stage):
            return "wait", f"{reason.replace('_', ' ')}: {tool or stage}"
        case e.Answered(answer=answer, value=value, by=by):
            said = f"{answer}, by {by}" if by else answer
            return "person", said + (f": {shorten(as_text(value), 160)}" if value else "")
        case e.RunEnded(status=status):
            return "end", status
    return describe(data)


def _new_entry(event: e.Event) -> Entry:
    entry = Entry(seq=event.seq or 0, at=event.at, kind="model", label="model", settled=False)
    entry.key, entry.step = event.data.key, event.step or ""
    match event.data.action:
        case e.ModelCall(model=model, asked=asked):
            entry.label, entry.title = "judge" if asked else "model", model
        case ToolCall() as call:
            entry.kind, entry.title, entry.asked = _describe_tool_call(call)
            entry.label = entry.kind
    return entry


def _describe_tool_call(call: ToolCall) -> tuple[Literal["command", "tool"], str, str]:
    try:
        arguments = msgspec.json.decode(call.arguments or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return "tool", call.name, call.arguments
    if call.name != "bash" or not isinstance(command := arguments.get("command"), str):
        return "tool", describe_call(call), as_text(arguments) if arguments else ""
    title = shorten(command, 160)
    asked = ["" if command.strip() == title else command.strip()]
    asked.append(f"env: {as_text(arguments['env'])}" if arguments.get("env") else "")
    return "command", title, "\n".join(filter(None, asked))


def _settle(entry: Entry, event: e.Event, command: CommandEnded | None) -> None:
    entry.settled, entry.seconds = True, seconds_between(entry.at, event.at)
    match event.data.result:
        case AssistantMessage(text=text, calls=calls, usage=usage):
            entry.text, entry.calls, entry.usage = text, len(calls), usage
        case Judgement(answers=answers, usage=usage):
            said = describe(event.data)
            entry.title, entry.usage = said[1] if said else counted(len(answers), "answer"), usage
        case ToolResult(text=text, is_error=failed):
            entry.text, entry.failed = text, failed
        case e.CommandResult(stdout=stdout, stderr=stderr, notes=notes, exit_code=code):
            entry.text = "\n".join(filter(None, [stdout, stderr, *notes]))
            entry.failed = code != 0
        case e.ValueResult(value=value, error=error):
            entry.text, entry.failed = error or as_text(value), error is not None
    if command:
        entry.exit_code = command.exit_code
        entry.text = entry.text.removesuffix(f"[exit code {command.exit_code}]")


def step_tree(
    node: Mapping[str, Any], times: Mapping[str, Counter[str]], unreached: str | None = None
) -> Step:
    """Turn a node of `graph.outline` into steps, each with its state from `times`."""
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
    return step_tree(root, times, "skipped" if has_ended else "pending")


def _with_parents(paths: Iterable[str]) -> set[str]:
    return {each for path in paths for each in accumulate(path.split("/"), "{}/{}".format)}
