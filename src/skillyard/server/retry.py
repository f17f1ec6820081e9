"""Queues a failed or cancelled run's request again, with only the rights of a new request."""

import asyncio
from typing import Any

from skillyard.api.yard import Skillyard
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import RunStarted
from skillyard.core.jobs import Turn, WorkflowJob
from skillyard.core.limits import Limits
from skillyard.core.results import RunInfo, RunResult
from skillyard.core.states import started_of, state_of
from skillyard.server import policy


def can_retry(started: RunStarted, status: str) -> bool:
    is_request = isinstance(started.job, Turn | WorkflowJob) and not started.parent
    return is_request and status in ("failed", "cancelled")


async def retried_as(yard: Skillyard, run_id: str) -> str | None:
    """Return the id of the run that tried this one again, if any has."""
    return await yard.runs.amade_by(_key(run_id))


async def retry(yard: Skillyard, run_id: str) -> RunResult:
    """Queue the new run, or return it if it was made before."""
    info, events = await yard.runs.ainfo(run_id), await yard.runs.aevents(run_id)
    if made := await retried_as(yard, run_id):
        return await yard.runs.aresult(made)
    started, state = started_of(events), state_of(events)
    if not can_retry(started, state.status):
        message = "Only a task or a workflow that failed or was stopped can be tried again."
        raise bad_input("not_retryable", message, "Start a new run.")
    await policy.check_session(yard, info.session_id)
    narrowed = await policy.narrowed(yard, _terms(yard, started), bool(started.settings.questions))
    options: dict[str, Any] = {"idempotency_key": _key(run_id), "out": False}
    options |= {"files": started.inputs, "metadata": started.metadata}
    if isinstance(job := started.job, WorkflowJob):
        checked = await asyncio.to_thread(
            narrowed.workflows.admit,
            job.document,
            job.input,
            rubric=job.rubric or None,
            withheld=job.withheld,
        )
        return await checked.asubmit(session=await _session(yard, info, started), **options)
    is_gone = state.error and state.error.code == "model_not_found"
    pins = started.digests
    return await narrowed.asubmit(
        job.title,
        session=info.session_id,
        schema=job.schema if isinstance(job, Turn) else None,
        skills=[f"{name}@{pins[name]}" if name in pins else name for name in started.skills],
        system=started.settings.system.removeprefix(yard.settings.system).strip(),
        model=None if is_gone else await _model(yard, info, started.settings.model),
        **options,
    )


def _key(run_id: str) -> str:
    return f"retry of {run_id}"


def _terms(yard: Skillyard, started: RunStarted) -> policy.Restricting:
    """Return the run's restrictions, and those of its limits that are below the server's."""
    kept, own, servers = started.kept, started.settings.limits, yard.settings.limits
    lower = [name for name in Limits.__struct_fields__ if own.most(name) < servers.most(name)]
    return policy.Restricting(
        limits={name: getattr(own, name) for name in lower},
        read_only=kept.read_only,
        ask=list(kept.ask),
        disable_tools=list(kept.disable_tools),
        only_skills=None if kept.only_skills is None else list(kept.only_skills),
    )


async def _session(yard: Skillyard, info: RunInfo, started: RunStarted) -> str | None:
    """Choose the session for a workflow's retry, or None for a new one.

    A workflow that began its session gets a new one, without its half-made files. But if the host's
    `authorize` checked its calls it stays, since only the session remembers that rule.
    """
    first, *_ = await yard.sessions.aruns(info.session_id)
    return None if first.run_id == info.run_id and not started.authorized else info.session_id


async def _model(yard: Skillyard, info: RunInfo, model: str) -> str | None:
    """Name the run's model, unless it is the usual one or a request may no longer ask for it."""
    bots = (await yard.bots.ashow(info.bot)).model if info.bot else None
    try:
        policy.check_model(yard, model)
    except SkillyardError:
        return None
    return None if model == (bots or yard.settings.model) else model
