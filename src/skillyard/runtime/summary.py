"""Folds a run's events into its result. No I/O."""

from collections.abc import Sequence
from typing import Any

import msgspec

from skillyard.core.events import (
    Event,
    RunEnded,
    RunStarted,
    SandboxApplied,
    Settled,
    SkillLoaded,
    Warned,
)
from skillyard.core.messages import AssistantMessage, Usage
from skillyard.core.results import Artifact, RunResult, SandboxReport, SkillRef, Status


def summarize(run_id: str, session_id: str, status: Status, events: Sequence[Event]) -> RunResult:
    """`status` is for a run that has not ended: its events cannot say whether its owner lives."""
    started: RunStarted = events[0].data
    artifacts: list[Artifact] = []
    skills: dict[str, SkillRef] = {}
    warnings: list[str] = []
    usage = Usage()
    sandbox = None
    ending: dict[str, Any] = {"status": status}
    for event in events:
        match event.data:
            case Settled(result=AssistantMessage() as reply):
                usage += reply.usage
            case SkillLoaded(name=name, digest=digest):
                skills[name] = SkillRef(name, digest)
            case SandboxApplied(backend=backend, applied=applied, unsupported=unsupported):
                sandbox = SandboxReport(backend, applied, unsupported)
            case Artifact():
                artifacts.append(event.data)
            case Warned(text=text):
                warnings.append(text)
            case RunEnded() as end:
                ending = {"status": end.status, "output": end.output, "error": end.error}
                if sandbox:
                    cleanup = "ok" if end.cleaned else "failed"
                    sandbox = msgspec.structs.replace(sandbox, cleanup=cleanup)
    return RunResult(
        run_id=run_id,
        session_id=session_id,
        out_dir=started.out_dir if artifacts else None,
        artifacts=artifacts,
        skills=list(skills.values()),
        usage=usage,
        warnings=warnings,
        sandbox=sandbox,
        **ending,
    )
