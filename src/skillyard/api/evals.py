"""`Skillyard.evals`: runs a skill's cases with and without it, and reads the results."""

import asyncio
import builtins
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict, Unpack

from skillyard.api.runs import Runs
from skillyard.core.aio import blocking
from skillyard.core.errors import check_count
from skillyard.core.results import OnProgress
from skillyard.evals import create, engine, stored, thresholds
from skillyard.evals.cases.adding import AddedCases, CaseFile
from skillyard.evals.cases.draft import draft
from skillyard.evals.cases.from_run import add_run
from skillyard.evals.create import DryRun
from skillyard.evals.judge import Judge
from skillyard.evals.reports import junit, page, viewer
from skillyard.evals.results import EvalResult
from skillyard.evals.stored import EvalInfo, Stored
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.request import check_options
from skillyard.runtime.services import Services
from skillyard.skills.catalog import catalog_for
from skillyard.storage.ledger import new_id

ATTEMPTS = 3


class EvalOptions(TypedDict, total=False):
    cases: PathLike | None
    """A file or folder of cases, in place of the skill's own."""
    attempts: int
    """How often each case is tried in each arm."""
    against: PathLike | None
    """The folder or the digest of an older version, to compare with in place of no skill."""
    judge: str | None
    """The model that decides the checks in words. By default, the one that is tested."""
    judge_base_url: str | None
    judge_api_key_env: str | None


class Evals:
    """`limits.cost_usd` holds for a whole eval, and every other limit for each attempt.

    An eval that stops early is a result too: look at `status` and `error`. `parallel` is how many
    attempts are under way at once. The label that `on_progress` gets is the eval's id.
    """

    def __init__(self, services: Callable[[], Services]) -> None:
        self._services = services

    async def arun(
        self,
        skill: str,
        *,
        parallel: int | None = None,
        on_progress: OnProgress = lambda _: None,
        **options: Unpack[EvalOptions],
    ) -> EvalResult:
        _check_parallel(parallel)
        eval_id = new_id("eval")
        await create.create(self._services(), _request("run", skill, options), eval_id)
        return await self.aresume(eval_id, parallel=parallel, on_progress=on_progress)

    async def asubmit(
        self, skill: str, *, idempotency_key: str | None = None, **options: Unpack[EvalOptions]
    ) -> EvalResult:
        """Queue an eval for a worker, and return at once. A repeated key gives the same eval."""
        asked = _request("submit", skill, options)
        return await self.ashow(await create.submit(self._services(), asked, idempotency_key))

    async def adry_run(self, skill: str, **options: Unpack[EvalOptions]) -> DryRun:
        """Read the cases and count the runs, with no model."""
        return await create.dry_run(self._services(), _request("dry_run", skill, options))

    async def ainit(
        self, skill: str, *, from_run: str | None = None, cases: PathLike | None = None
    ) -> AddedCases:
        """Add cases that a model drafts, or one made `from_run`, to the skill or to `cases`."""
        services = self._services()
        entry = (await asyncio.to_thread(catalog_for, services.settings)).require(skill)
        path = None if cases is None else Path(cases).expanduser()
        into = CaseFile(Path(entry.path), entry.name, path, services.settings.limits)
        if from_run is not None:
            return await add_run(services, from_run, into)
        return await draft(services, Path(entry.file), into)

    async def aresume(
        self,
        eval_id: str,
        *,
        max_cost: float | None = None,
        parallel: int | None = None,
        on_progress: OnProgress = lambda _: None,
    ) -> EvalResult:
        """Make the attempts that are missing or ended in an error. `max_cost` is the new total."""
        _check_parallel(parallel)
        await engine.advance(self._services(), eval_id, max_cost, parallel, on_progress)
        return await self.ashow(eval_id)

    async def ahand_over(self, eval_id: str, *, max_cost: float | None = None) -> None:
        """Queue an eval for a worker, which does what `resume` would."""
        await engine.hand_over(self._services(), eval_id, max_cost)

    async def astop(self, eval_id: str) -> None:
        """Take an eval from the workers. The runs that it has queued still end."""
        await (await Stored.open(self._services().ledger, eval_id)).set_queued(False)

    async def ainfo(self, eval_id: str) -> EvalInfo:
        """Return an eval's entry in the list, which says how far it has come."""
        return await stored.info(self._services().ledger, eval_id)

    async def ashow(self, eval_id: str) -> EvalResult:
        """Return an eval's result so far."""
        return await (await Stored.open(self._services().ledger, eval_id)).result()

    async def alist(self, *, limit: int = 50, offset: int = 0) -> builtins.list[EvalInfo]:
        """List evals, the newest first."""
        check_count("limit", limit)
        check_count("offset", offset, least=0)
        return await stored.newest(self._services().ledger, limit, offset)

    async def adelete(self, eval_id: str) -> None:
        """Delete an eval, with its runs and their workspaces. `gc` then frees its blobs."""
        await stored.delete(self._services().ledger, eval_id)

    def shortfalls(
        self, result: EvalResult, *, min_lift: float | None = None, min_pass: float | None = None
    ) -> builtins.list[str]:
        """Return each reason why `eval run` would exit 1."""
        return thresholds.shortfalls(result, min_lift, min_pass)

    def html(self, result: EvalResult) -> str:
        """Return the report as one page. It has its own style, and no script."""
        return page.page(result)

    def junit(
        self, result: EvalResult, *, min_lift: float | None = None, min_pass: float | None = None
    ) -> str:
        return junit.junit(result, thresholds.shortfalls(result, min_lift, min_pass))

    def write_viewer(self, result: EvalResult, folder: PathLike) -> None:
        """Fill a new folder with the files that skill-creator's viewer reads."""
        viewer.write_viewer(result, Path(folder), Runs(self._services).artifact)

    run = blocking(arun)
    submit = blocking(asubmit)
    hand_over = blocking(ahand_over)
    stop = blocking(astop)
    info = blocking(ainfo)
    dry_run = blocking(adry_run)
    init = blocking(ainit)
    resume = blocking(aresume)
    show = blocking(ashow)
    list = blocking(alist)
    delete = blocking(adelete)


def _request(call: str, skill: str, options: EvalOptions) -> create.Request:
    check_options(call, options, EvalOptions)
    cases, against = options.get("cases"), options.get("against")
    server = options.get("judge_base_url"), options.get("judge_api_key_env")
    return create.Request(
        skill,
        None if cases is None else Path(cases).expanduser(),
        options.get("attempts", ATTEMPTS),
        None if against is None else os.fspath(against),
        Judge(options.get("judge"), *server),
    )


def _check_parallel(parallel: int | None) -> None:
    if parallel is not None:
        check_count("number of attempts at once", parallel, most=engine.MOST_PARALLEL)
