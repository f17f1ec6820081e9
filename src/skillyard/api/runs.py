"""`Skillyard.runs`: looking at runs, and going on with them."""

import builtins
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

from skillyard.core.aio import blocking
from skillyard.core.errors import bad_input, check_count
from skillyard.core.events import Answered, Event, OnEvent
from skillyard.core.results import RunInfo, RunResult, Status
from skillyard.runtime import resume as lifecycle
from skillyard.runtime.deliver import contents, download
from skillyard.runtime.request import schema_for
from skillyard.runtime.result import read_result, typed
from skillyard.runtime.resume import Choice, answering
from skillyard.runtime.services import Services
from skillyard.runtime.tracing import traced
from skillyard.workspace.folders import default_out, output_folder


class Runs:
    """Each method that goes on with a run returns when that ends or waits again.

    The ledger keeps no Python type. Give a run's `schema` again, and its output is an instance.
    """

    def __init__(self, services: Callable[[], Services]) -> None:
        self._services = services

    async def alist(
        self,
        *,
        limit: int = 50,
        status: Status | None = None,
        session: str | None = None,
        bot: str | None = None,
        before: str | None = None,
    ) -> builtins.list[RunInfo]:
        """The newest first. For the next page, give the last one's id as `before`."""
        check_count("limit", limit)
        return await self._services().ledger.runs(limit, status, session, bot, before)

    async def aresult(self, run_id: str, *, schema: Any = None) -> RunResult:
        """As it stands now, whether or not the run has ended."""
        await schema_for(schema, self._services().settings.limits)
        return typed(await read_result(self._services().ledger, run_id), schema)

    async def aevents(
        self, run_id: str, *, after: int = 0, limit: int | None = None
    ) -> builtins.list[Event]:
        """All of them, or up to `limit` of those whose `seq` is past `after`."""
        ledger = self._services().ledger
        await ledger.run(run_id)
        if limit is None:
            return (await ledger.events(run_id))[after:]
        check_count("limit", limit)
        return await ledger.trace(run_id, after, limit)

    async def aartifact(self, run_id: str, path: str) -> Iterator[bytes]:
        """The contents of one of its artifacts, from the store, in chunks."""
        services = self._services()
        for artifact in (await self.aresult(run_id)).artifacts:
            if artifact.path == path:
                return await contents(run_id, artifact, services.ledger, services.settings)
        message = f"{run_id} has no artifact '{path}'."
        raise bad_input("artifact_not_found", message, f"See `skillyard runs show {run_id}`.")

    async def adownload(self, run_id: str, out: str | Path | None = None) -> RunResult:
        """Copy its artifacts from the store to a folder, by default `skillyard-out/<run id>`."""
        services, folder = self._services(), output_folder(Path(out or default_out(run_id)))
        return await download(
            await self.aresult(run_id), folder, services.ledger, services.settings
        )

    async def aresume(
        self, run_id: str, *, schema: Any = None, on_event: OnEvent = None
    ) -> RunResult:
        """Go on with an interrupted or queued run. Any other is left as it is."""
        return await self._take_up(run_id, None, schema, on_event)

    async def acancel(self, run_id: str) -> RunResult:
        return await lifecycle.cancel(self._services(), run_id)

    async def aapprove(
        self,
        run_id: str,
        *,
        request_id: str | None = None,
        schema: Any = None,
        on_event: OnEvent = None,
    ) -> RunResult:
        answer = answering(Answered(request_id or "", "approve"))
        return await self._take_up(run_id, answer, schema, on_event)

    async def adeny(
        self,
        run_id: str,
        reason: str = "",
        *,
        request_id: str | None = None,
        schema: Any = None,
        on_event: OnEvent = None,
    ) -> RunResult:
        answer = answering(Answered(request_id or "", "deny", reason))
        return await self._take_up(run_id, answer, schema, on_event)

    async def aresolve(
        self,
        run_id: str,
        how: Literal["retry", "result", "fail"],
        result: Any = None,
        *,
        request_id: str | None = None,
        schema: Any = None,
        on_event: OnEvent = None,
    ) -> RunResult:
        """Say what to do about a command whose outcome is unknown."""
        if how not in ("retry", "result", "fail"):
            raise ValueError(f"how must be 'retry', 'result' or 'fail', not {how!r}")
        answer = answering(Answered(request_id or "", how, result))
        return await self._take_up(run_id, answer, schema, on_event)

    async def _take_up(
        self, run_id: str, answer: Choice | None, schema: Any, on_event: OnEvent
    ) -> RunResult:
        await schema_for(schema, self._services().settings.limits)
        services = self._services()
        with traced(on_event, (await services.ledger.run(run_id)).session_id) as watcher:
            async with services.ledger.database.hold(run_id):
                result = await lifecycle.take_up(
                    services, run_id, watcher, answer, output_type=schema
                )
        return typed(result, schema)

    list = blocking(alist)
    result = blocking(aresult)
    events = blocking(aevents)
    artifact = blocking(aartifact)
    download = blocking(adownload)
    resume = blocking(aresume)
    cancel = blocking(acancel)
    approve = blocking(aapprove)
    deny = blocking(adeny)
    resolve = blocking(aresolve)
