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
    """The options of an eval."""

    cases: PathLike | None
    """A file or folder of cases to use instead of the skill's own."""
    attempts: int
    """How many times to try each case with the skill, and without it. The default is 3."""
    against: PathLike | None
    """The folder or digest of an older version, to compare with instead of no skill."""
    judge: str | None
    """The model that grades the checks written in words. The default is the tested model."""
    judge_base_url: str | None
    """The address of the judge's server."""
    judge_api_key_env: str | None
    """The variable that holds the judge's API key."""


class Evals:
    """Measures whether a skill helps, by running its cases with it and without it.

    `limits.cost_usd` applies to a whole eval, and every other limit to each attempt. An eval that
    stops early does not raise: look at its result's `status` and `error`.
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
        """Run an eval of a skill, and return its result.

        `parallel` is how many attempts run at once. The label that `on_progress` gets is the eval's
        id.
        """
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
        """Add cases to a skill: a model's drafts, or one case made from the run `from_run`.

        With `cases`, they go to that file or folder instead.
        """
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
        """Run the attempts that are missing or ended in an error.

        `max_cost` is the new limit for the whole eval, including what it has already spent.
        """
        _check_parallel(parallel)
        await engine.advance(self._services(), eval_id, max_cost, parallel, on_progress)
        return await self.ashow(eval_id)

    async def ahand_over(self, eval_id: str, *, max_cost: float | None = None) -> None:
        """Internal: queue an eval for a worker, which does what `resume` would."""
        await engine.hand_over(self._services(), eval_id, max_cost)

    async def astop(self, eval_id: str) -> None:
        """Internal: have workers start no more attempts. Those already queued still finish."""
        await (await Stored.open(self._services().ledger, eval_id)).set_queued(False)

    async def ainfo(self, eval_id: str) -> EvalInfo:
        """Return an eval's status and progress, as `list` gives them."""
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
        """List the reasons why a result fails, such as a missed minimum. Empty if it passes."""
        return thresholds.shortfalls(result, min_lift, min_pass)

    def html(self, result: EvalResult) -> str:
        """Return the report as one self-contained HTML page."""
        return page.page(result)

    def junit(
        self, result: EvalResult, *, min_lift: float | None = None, min_pass: float | None = None
    ) -> str:
        """Return the result as JUnit XML, with a failure for each minimum that it misses."""
        return junit.junit(result, thresholds.shortfalls(result, min_lift, min_pass))

    def write_viewer(self, result: EvalResult, folder: PathLike) -> None:
        """Write the files that skill-creator's viewer reads to a new folder."""
        viewer.write_viewer(result, Path(folder), Runs(self._services).artifact)

    run = blocking(arun)
    submit = blocking(asubmit)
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
