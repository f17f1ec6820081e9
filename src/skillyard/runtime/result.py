"""Folds a run's events into its result."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from skillyard.core import events as e
from skillyard.core.errors import bad_input
from skillyard.core.events import SandboxApplied
from skillyard.core.jobs import Exec, Turn, WorkflowJob
from skillyard.core.results import (
    ACTIVE,
    ENDED,
    Artifact,
    ExecResult,
    RunResult,
    SandboxReport,
    SkillUse,
    Status,
    WorkflowResult,
)
from skillyard.core.states import state_of
from skillyard.core.text import shorten
from skillyard.runtime.metering import usage_of
from skillyard.storage.approvals import unanswered
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.tools.submit import as_output_type

_STAGES = {
    "entry_point_missing": "load",
    "install_failed": "packages",
    "sandbox_failed": "sandbox",
    "sandbox_unavailable": "sandbox",
    "command_failed": "execution",
    "timeout": "execution",
    "folder_unwritable": "delivery",
    "delivery_incomplete": "delivery",
}


async def read_result(ledger: Ledger, run_id: str) -> RunResult:
    info = await ledger.run(run_id)
    return summarize(run_id, info.session_id, info.status, await ledger.events(run_id))


def result_of(journal: Journal) -> RunResult:
    """Return the result as this process stops work on a run. If unfinished, it is `interrupted`."""
    return summarize(journal.run_id, journal.session_id, "interrupted", journal.events)


def typed(result: RunResult, output_type: Any) -> RunResult:
    """Make a completed run's output an instance, if the host's `schema=` is a type."""
    if result.status != "completed":
        return result
    try:
        return msgspec.structs.replace(result, output=as_output_type(result.output, output_type))
    except ValueError as error:
        message = f"The output of {result.run_id} does not fit: {shorten(str(error), 300)}."
        fix = "Give the type that it was started with, or read its result with no schema."
        raise bad_input("schema_invalid", message, fix) from None


def summarize(run_id: str, session_id: str, status: Status, events: Sequence[e.Event]) -> RunResult:
    """Fold the events. `status` tells an interrupted run from a live one, as they cannot."""
    started: e.RunStarted = events[0].data
    results = [settled.result for settled in e.facts_of(events, e.Settled)]
    artifacts, state = _artifacts(events), state_of(events)
    ended = list(e.facts_of(events, e.RunEnded))[-1] if state.status in ENDED else None
    stage = "model" if isinstance(started.job, Turn) else "execution"
    fields: dict[str, Any] = {
        "run_id": run_id,
        "session_id": session_id,
        "status": status,
        "out_dir": started.out_dir if artifacts else None,
        "artifacts": artifacts,
        "changes": list([e.FilesChanged(), *e.facts_of(events, e.FilesChanged)][-1].changes),
        "skills": _skills(events, has_model=not isinstance(started.job, Exec)),
        "usage": usage_of(events),
        "metadata": started.metadata,
        "warnings": list(dict.fromkeys(each.text for each in e.facts_of(events, e.Warned))),
        "sandbox": _sandbox(events, ended, stage),
    }
    if ended:
        fields |= {"status": ended.status, "output": ended.output, "error": ended.error}
    elif state.status == "waiting":
        fields |= {"status": "waiting", "waiting": unanswered(events)}
    elif state.status == "interrupted":
        fields |= {"status": "interrupted", "error": state.error}
    elif state.retry and (state.status == "queued" or status in ACTIVE):
        fields |= {"status": state.status, "retry": state.retry}
    if isinstance(started.job, WorkflowJob):
        if fields["status"] not in ACTIVE:  # while it runs, an unsettled call is just under way
            from skillyard.workflows.outcomes import Outcomes

            fields["unknown_effects"] = Outcomes(events).unknown
        return WorkflowResult(**fields, digest=started.job.digest, calls=_calls(events))
    if not isinstance(started.job, Exec):
        return RunResult(**fields)
    for stopped in e.facts_of(events, e.CommandStopped):
        fields |= {"stdout": stopped.stdout, "stderr": stopped.stderr}
    for result in results:
        if isinstance(result, e.CommandResult):
            fields |= {"exit_code": result.exit_code, "stdout": result.stdout}
            fields |= {"stderr": result.stderr, "timed_out": result.limit == "command_seconds"}
    for made in e.facts_of(events, e.ArtifactText):
        fields |= {"output_text": made.text, "output_text_truncated": made.truncated}
    return ExecResult(**fields)


def _skills(events: Sequence[e.Event], has_model: bool) -> list[SkillUse]:
    """List the skills that the run loaded, or read a file of."""
    used: dict[str, SkillUse] = {}
    for fact in (event.data for event in events):
        if isinstance(fact, e.SkillLoaded | e.SkillRead):
            paths = used.setdefault(fact.name, SkillUse(fact.name, fact.digest)).files_read
            if has_model and fact.path not in paths:
                paths.append(fact.path)
    return list(used.values())


def _artifacts(events: Sequence[e.Event]) -> list[Artifact]:
    """List the run's artifacts. Those delivered at an outage give way to the next delivery."""
    kept, so_far, batch = dict[str, Artifact](), dict[str, Artifact](), dict[str, Artifact]()
    for fact in (event.data for event in events):
        if isinstance(fact, Artifact):
            batch[fact.path] = fact
        elif isinstance(fact, e.RunEnded):
            kept, so_far, batch = kept | batch, {}, {}
        elif batch and isinstance(fact, e.RunInterrupted | e.RunQueued):
            so_far, batch = batch, {}
    return list((kept | so_far).values())


def _calls(events: Sequence[e.Event]) -> dict[str, int]:
    """Count a workflow's calls, as its limits do."""
    from skillyard.workflows.budget import calls_in

    calls = {call for event in events for call in calls_in(event.step, event.data)}
    counts = Counter(limit for limit, _ in calls)
    limits = {"agent": "agent_calls", "judge": "judge_calls", "tool": "workflow_tool_calls"}
    return {name: counts[limit] for name, limit in limits.items()}


def _sandbox(
    events: Sequence[e.Event], ended: e.RunEnded | None, stage: str
) -> SandboxReport | None:
    """Report on the run's sandbox. `stage` is where a failure lies if its code does not say."""
    reports = list(e.facts_of(events, SandboxApplied))
    if not reports:
        return None
    report = partial(SandboxReport, (last := reports[-1]).backend, last.applied, last.unsupported)
    if ended is None:
        return report()
    failed_at = _STAGES.get(ended.error.code, stage) if ended.error else None
    return report("ok", failed_at) if ended.cleaned else report("failed", failed_at or "cleanup")
