"""/v1/evals: queues and reads evals of the host's skills, with their own cases."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any, TypeAlias

import msgspec
from litestar import Response, delete, get, post
from litestar.params import FromPath, JSONBody, QueryParameter
from msgspec.structs import asdict

from skillyard.api.evals import ATTEMPTS, EvalOptions
from skillyard.api.yard import Skillyard
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import Dollars
from skillyard.core.results import SkillRef
from skillyard.evals.create import MOST_ATTEMPTS
from skillyard.evals.reports.page import POLICY
from skillyard.evals.results import EvalResult
from skillyard.evals.stored import EvalInfo
from skillyard.server import policy
from skillyard.server.context import Cursor, Limit, Yard, trimmed
from skillyard.server.routes.runs import Key

_POLL_S = 0.25
_REPORT_POLICY = f"{POLICY}; sandbox; frame-ancestors 'self'"

Digest: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"^sha256:[0-9a-f]{12,64}$")]
Wait: TypeAlias = Annotated[
    int, QueryParameter(ge=0, le=600, description="Seconds to wait for the eval to end or stop.")
]
Threshold: TypeAlias = Annotated[float | None, QueryParameter(ge=-1, le=1)]


class NewEval(policy.Restricting, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """`against` is the digest of an older version that one of the caller's runs has used.

    `model` and `judge` must be of the server's provider. The limit on cost applies to the whole
    eval.
    """

    skill: policy.Name
    attempts: Annotated[int, msgspec.Meta(ge=1, le=MOST_ATTEMPTS)] = ATTEMPTS
    against: Digest | None = None
    model: policy.Name | None = None
    judge: policy.Name | None = None

    @property
    def options(self) -> EvalOptions:
        return {"attempts": self.attempts, "against": self.against, "judge": self.judge}


class EvalResumption(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`max_cost` is the new total, in US dollars. It can go as high as the server's."""

    max_cost: Dollars | None = None


class Eval(EvalResult, frozen=True, kw_only=True):
    """An eval so far: `done` of its `planned` attempts are graded."""

    done: int


class CaseOutline(msgspec.Struct):
    id: str | int
    prompt: str


class EvalSize(msgspec.Struct):
    """The eval would make `attempts` in `runs`, and a judge would decide `judge_runs` checks."""

    skill: SkillRef
    model: str
    cases: list[CaseOutline]
    attempts: int
    runs: int
    judge_runs: int
    warnings: list[str]


class EvalPage(msgspec.Struct):
    evals: list[EvalInfo]
    next_cursor: str | None


@post("/evals", status_code=202)
async def create_eval(yard: Yard, data: JSONBody[NewEval], key: Key = None, wait: Wait = 0) -> Eval:
    """Queue an eval of a skill, with the skill's own cases."""
    async with _asked_of(yard, data) as own:
        queued = await own.evals.asubmit(data.skill, idempotency_key=key, **data.options)
    return await eval_so_far(yard, queued.eval_id, wait)


@post("/evals/dry-run", status_code=200)
async def dry_run_eval(yard: Yard, data: JSONBody[NewEval]) -> EvalSize:
    """Read an eval's cases and count its runs, with no model."""
    async with _asked_of(yard, data) as own:
        dry = await own.evals.adry_run(data.skill, **data.options)
    cases = [CaseOutline(case.id, case.prompt) for case in dry.cases]
    warnings = await _without_folders(yard, *dry.warnings)
    return EvalSize(dry.skill, dry.model, cases, dry.attempts, dry.runs, dry.judge_runs, warnings)


@get("/evals")
async def list_evals(yard: Yard, limit: Limit = 50, cursor: Cursor = "0") -> EvalPage:
    """List evals with their progress, the newest first."""
    evals = await yard.evals.alist(limit=limit + 1, offset=int(cursor))
    return EvalPage(*trimmed(evals, limit, cursor))


@get("/evals/{eval_id:str}")
async def get_eval(yard: Yard, eval_id: FromPath[str], wait: Wait = 0) -> Eval:
    """Get an eval's result so far."""
    return await eval_so_far(yard, eval_id, wait)


@get("/evals/{eval_id:str}/report", media_type="text/html")
async def report_eval(yard: Yard, eval_id: FromPath[str]) -> Response[str]:
    """Get an eval's report as one HTML page."""
    html = await asyncio.to_thread(yard.evals.html, await eval_so_far(yard, eval_id))
    headers = {"content-security-policy": _REPORT_POLICY}
    return Response(html, media_type="text/html", headers=headers)


@get("/evals/{eval_id:str}/junit", media_type="application/xml")
async def junit_of_eval(
    yard: Yard, eval_id: FromPath[str], min_lift: Threshold = None, min_pass: Threshold = None
) -> str:
    """Get an eval's result as JUnit XML, with a failure for each minimum that it misses."""
    result = await eval_so_far(yard, eval_id)
    return await asyncio.to_thread(yard.evals.junit, result, min_lift=min_lift, min_pass=min_pass)


@post("/evals/{eval_id:str}/stop", status_code=202)
async def stop_eval(yard: Yard, eval_id: FromPath[str], wait: Wait = 0) -> Eval:
    """Start no more of an eval's attempts. It is then interrupted, and can be resumed."""
    await yard.evals.astop(eval_id)
    return await eval_so_far(yard, eval_id, wait)


@post("/evals/{eval_id:str}/resume", status_code=202)
async def resume_eval(
    yard: Yard, eval_id: FromPath[str], data: JSONBody[EvalResumption | None] = None, wait: Wait = 0
) -> Eval:
    """Queue an eval's attempts that are missing or ended in an error."""
    if max_cost := (data or EvalResumption()).max_cost:
        policy.checked_limits(yard, policy.Limiting(max_cost=max_cost))
    await yard.evals.ahand_over(eval_id, max_cost=max_cost)
    return await eval_so_far(yard, eval_id, wait)


@delete("/evals/{eval_id:str}")
async def delete_eval(yard: Yard, eval_id: FromPath[str]) -> None:
    """Delete an eval and its runs. One that is running must be stopped first."""
    await yard.evals.adelete(eval_id)


@asynccontextmanager
async def _asked_of(yard: Skillyard, data: NewEval) -> AsyncIterator[Skillyard]:
    """Yield a view with the request's model and restrictions. Its errors name no folder."""
    for model in (data.model, data.judge):
        policy.check_model(yard, model)
    own = await policy.narrowed(yard, data, None)
    try:
        yield own.with_model(data.model) if data.model else own
    except SkillyardError as error:
        if error.code == "limit" or not error.bad_input:
            raise
        message, fix = await _without_folders(yard, error.message, error.fix)
        raise bad_input(error.code, message, fix) from None


async def eval_so_far(yard: Skillyard, eval_id: str, wait: int = 0) -> Eval:
    """Read an eval, after waiting up to `wait` seconds for its end."""
    with suppress(TimeoutError):
        async with asyncio.timeout(wait):
            while wait and (await yard.evals.ainfo(eval_id)).status in ("queued", "running"):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_S)
    result = await yard.evals.ashow(eval_id)
    own: dict[str, Any] = {"warnings": await _without_folders(yard, *result.warnings)}
    return Eval(**asdict(result) | own, done=result.finished)


async def _without_folders(yard: Skillyard, *texts: str) -> list[str]:
    """Remove the host's part of each path, so that a case file is named from its skill on."""
    skills = (await asyncio.to_thread(yard.skills.list)).skills if "/" in "".join(texts) else []
    for folder in sorted({os.path.dirname(each.path) for each in skills}, reverse=True):
        texts = tuple(text.replace(f"{folder}/", "") for text in texts)
    return list(texts)
