"""/v1/runs: queues, reads and answers runs. A worker advances them."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from litestar import get, post
from litestar.params import FromPath, FromQuery, HeaderParameter, JSONBody, QueryParameter

from skillyard.api.yard import Skillyard
from skillyard.core.events import Answered, Input
from skillyard.core.results import RunInfo, RunResult, Status
from skillyard.server import ephemeral, policy, retry
from skillyard.server.context import Caller, Limit, Search, Server, Shared, Yard

Key: TypeAlias = Annotated[
    str | None,
    HeaderParameter(
        name="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="A request that is sent again with the same key gives the same run.",
    ),
]
WaitSeconds: TypeAlias = Annotated[
    int,
    QueryParameter(
        ge=0, le=600, description="Seconds to wait for the run to end or need a person."
    ),
]


class Task(policy.Asking, frozen=True, kw_only=True):
    prompt: str
    skills: policy.Names = []
    bot: policy.Name | None = None
    model: policy.Name | None = None
    schema: dict[str, Any] | None = None
    system: str = ""

    def options(self, yard: Skillyard) -> dict[str, Any]:
        """Check the model and the prompt, and return the options for the task's runs."""
        policy.check_model(yard, self.model)
        policy.check_prompt(yard, self.prompt)
        named = {name: getattr(self, name) for name in ("skills", "bot", "model", "schema")}
        named |= {"system": self.system} if self.system else {}
        return named | {"session": self.session_id, "metadata": self.metadata, "out": False}


class NewRun(Task, frozen=True, kw_only=True):
    """`files` are the ids of uploads. With `questions`, the model may ask the user, and wait."""

    files: list[str] = []
    questions: bool | None = None
    ephemeral: bool = False


class RunPage(msgspec.Struct):
    runs: list[RunInfo]
    next_cursor: str | None


class Resumption(policy.Limiting, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """`limits` and `max_cost` can go as high as the server's."""

    model: policy.Name | None = None


class Approval(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """`request_id` is needed only if the run waits for several answers."""

    request_id: str = ""


class Denial(Approval, frozen=True, kw_only=True):
    reason: str = ""


class Reply(Approval, frozen=True, kw_only=True):
    text: str


class Resolution(Approval, frozen=True, kw_only=True):
    how: Literal["retry", "result", "fail"]
    result: Any = None


@post("/runs", status_code=202)
async def create_run(
    yard: Yard, server: Shared, data: JSONBody[NewRun], key: Key = None, wait: WaitSeconds = 0
) -> RunResult:
    """Queue a task. With `ephemeral`, do it now, return its files inline, and store nothing."""
    options = data.options(yard)
    narrowed = await policy.narrowed(yard, data, data.questions)
    if data.ephemeral:
        ephemeral.check_request(data, data.files, key)
        options["on_event"] = server.metrics.count
        return await ephemeral.run_now(
            narrowed, server, lambda own: own.arun(data.prompt, **options)
        )
    files = await inputs(yard, data.files)
    queued = await narrowed.asubmit(data.prompt, idempotency_key=key, files=files, **options)
    return await wake_and_wait(yard, server, queued, wait)


@get("/runs")
async def list_runs(
    yard: Yard,
    limit: Limit = 50,
    cursor: FromQuery[str | None] = None,
    status: FromQuery[Status | None] = None,
    session_id: FromQuery[str | None] = None,
    bot: FromQuery[str | None] = None,
    q: Search = "",
) -> RunPage:
    """List runs, the newest first. `q` searches their tasks and answers."""
    if cursor:  # a run's id: refuse a deleted one, which would look like the list's end
        await yard.runs.ainfo(cursor)
    runs = await yard.runs.alist(
        limit=limit + 1, status=status, session=session_id, bot=bot, before=cursor, search=q
    )
    return RunPage(runs[:limit], runs[limit - 1].run_id if len(runs) > limit else None)


@get("/runs/{run_id:str}")
async def get_run(
    yard: Yard, server: Shared, run_id: FromPath[str], wait: WaitSeconds = 0
) -> RunResult:
    """Get a run's result so far."""
    return await _wait_for(yard, server, await yard.runs.aresult(run_id), wait)


@post("/runs/{run_id:str}/cancel", status_code=200)
async def cancel_run(yard: Yard, run_id: FromPath[str]) -> RunResult:
    """End a run for good."""
    return await yard.runs.acancel(run_id)


@post("/runs/{run_id:str}/resume", status_code=202)
async def resume_run(
    yard: Yard,
    server: Shared,
    run_id: FromPath[str],
    data: JSONBody[Resumption | None] = None,
    wait: WaitSeconds = 0,
) -> RunResult:
    """Continue an interrupted run, or one that failed at a limit which this request raises."""
    data = data or Resumption()
    policy.check_model(yard, data.model)
    given: dict[str, Any] = {
        "model": data.model,
        "limits": policy.checked_limits(yard, data),
    }
    if changes := {name: value for name, value in given.items() if value}:
        await policy.check_session(yard, (await yard.runs.ainfo(run_id)).session_id)
    return await wake_and_wait(yard, server, await yard.runs.ahand_over(run_id, **changes), wait)


@post("/runs/{run_id:str}/retry", status_code=202)
async def retry_run(
    yard: Yard, server: Shared, run_id: FromPath[str], wait: WaitSeconds = 0
) -> RunResult:
    """Queue a failed or cancelled run's request again. A second call gives the same new run."""
    return await wake_and_wait(yard, server, await retry.retry(yard, run_id), wait)


@post("/runs/{run_id:str}/approve", status_code=202)
async def approve_run(
    yard: Yard,
    caller: Caller,
    server: Shared,
    run_id: FromPath[str],
    data: JSONBody[Approval | None] = None,
    wait: WaitSeconds = 0,
) -> RunResult:
    """Allow the call that a run waits for."""
    answer = Answered((data or Approval()).request_id, "approve", by=caller)
    return await _answer(yard, server, run_id, answer, wait)


@post("/runs/{run_id:str}/deny", status_code=202)
async def deny_run(
    yard: Yard,
    caller: Caller,
    server: Shared,
    run_id: FromPath[str],
    data: JSONBody[Denial | None] = None,
    wait: WaitSeconds = 0,
) -> RunResult:
    """Refuse the call that a run waits for, or decline its question."""
    data = data or Denial()
    answer = Answered(data.request_id, "deny", data.reason, caller)
    return await _answer(yard, server, run_id, answer, wait)


@post("/runs/{run_id:str}/answer", status_code=202)
async def answer_run(
    yard: Yard,
    caller: Caller,
    server: Shared,
    run_id: FromPath[str],
    data: JSONBody[Reply],
    wait: WaitSeconds = 0,
) -> RunResult:
    """Answer the question that a run waits on, with `text`."""
    answer = Answered(data.request_id, "answer", data.text, caller)
    return await _answer(yard, server, run_id, answer, wait)


@post("/runs/{run_id:str}/resolve", status_code=202)
async def resolve_run(
    yard: Yard,
    caller: Caller,
    server: Shared,
    run_id: FromPath[str],
    data: JSONBody[Resolution],
    wait: WaitSeconds = 0,
) -> RunResult:
    """Say what became of a call whose outcome is unknown: `how` is retry, result or fail."""
    answer = Answered(data.request_id, data.how, data.result, caller)
    return await _answer(yard, server, run_id, answer, wait)


async def inputs(yard: Skillyard, upload_ids: list[str]) -> list[Input]:
    """Turn the ids of uploads into a run's files."""
    policy.check_files(yard, len(upload_ids))
    return await yard.uploads.ainputs(upload_ids)


async def wake_and_wait(yard: Skillyard, server: Server, queued: RunResult, wait: int) -> RunResult:
    """Tell the worker of a queued run, and wait up to `wait` seconds for its result."""
    server.wake()
    return await _wait_for(yard, server, queued, wait)


async def _answer(
    yard: Skillyard, server: Server, run_id: str, answer: Answered, wait: int
) -> RunResult:
    return await wake_and_wait(yard, server, await yard.runs.ahand_over(run_id, answer), wait)


async def _wait_for(yard: Skillyard, server: Server, run: RunResult, wait: int) -> RunResult:
    if not wait:
        return run
    with suppress(TimeoutError):
        async with asyncio.timeout(wait):
            if result := await server.feed.result(yard, run.run_id):
                return result
    return await yard.runs.aresult(run.run_id)
