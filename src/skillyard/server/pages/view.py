"""A run as the pages show it. It holds none of the host's settings, so no template can."""

import asyncio
from collections.abc import Callable, Sequence

import msgspec

from skillyard.core import events as e
from skillyard.core.jobs import WorkflowJob
from skillyard.core.results import ENDED, RunResult
from skillyard.runtime.api import Skillyard
from skillyard.runtime.summary import summarize
from skillyard.server.pages.entries import Entry, entries_of
from skillyard.server.pages.steps import Step, steps_of
from skillyard.server.pages.wording import seconds_between, url
from skillyard.storage.ledger import RunInfo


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
    """Of the last event that is shown, which is where the page's stream starts."""
    seconds: float

    @property
    def goes_on(self) -> bool:
        return self.status in ("queued", "running")

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED

    @property
    def replies(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == "model"]


async def read_view(yard: Skillyard, info: RunInfo, sign: Callable[[str], str]) -> RunView:
    return await asyncio.to_thread(_view, info, await yard.runs.aevents(info.run_id), sign)


def _view(info: RunInfo, events: Sequence[e.Event], sign: Callable[[str], str]) -> RunView:
    # The events are newer than `info`. If they do not end in a wait, it has been answered.
    status = "running" if info.status == "waiting" else info.status
    result, started = summarize(info.run_id, info.session_id, status, events), events[0].data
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
