"""`Skillyard.runs`: reads runs, and resumes, answers, cancels and undoes them."""

import asyncio
import builtins
import os
import pwd
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, Unpack

from skillyard.core.aio import blocking
from skillyard.core.errors import bad_input, check_count
from skillyard.core.events import Answered, CommandPrinted, Event, OnEvent, RunStarted
from skillyard.core.results import Artifact, RunInfo, RunResult, Status, Undone
from skillyard.core.states import started_of
from skillyard.core.text import shorten, well_formed
from skillyard.runtime import resume, undo
from skillyard.runtime.cancel import cancel
from skillyard.runtime.changes import Changes
from skillyard.runtime.deliver import contents, download
from skillyard.runtime.idempotency import id_for
from skillyard.runtime.request import check_options, schema_for
from skillyard.runtime.result import read_result, summarize, typed
from skillyard.runtime.services import Services
from skillyard.storage import queue
from skillyard.workspace.folders import default_out, output_folder


class Runs:
    """Reads runs, answers what they wait for, and resumes, cancels and undoes them.

    A method that continues a run returns when the run ends or waits again. If a run waits for
    several answers, `request_id` says which is meant. `by` records who answered, and by default is
    this process's login name. Python types are not stored, so pass a run's `schema` again to get
    its output as an instance.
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
        search: str = "",
    ) -> builtins.list[RunInfo]:
        """List runs, the newest first. For the next page, give the last one's id as `before`.

        `search` keeps only the runs that have all of its words in their task or their answer.
        """
        check_count("limit", limit)
        return await self._services().ledger.runs(limit, status, session, bot, before, search)

    async def ainfo(self, run_id: str) -> RunInfo:
        """Internal: return a run's status and title, as `list` gives them."""
        return await self._services().ledger.run(run_id)

    async def astarted(self, run_id: str) -> RunStarted:
        """Internal: return the data of a run's first event: its job, inputs and settings."""
        return started_of(await self.aevents(run_id, limit=1))

    async def amade_by(self, idempotency_key: str) -> str | None:
        """Internal: return the id of the run that was submitted with this key, if any."""
        ledger = self._services().ledger
        run_id = id_for("run", ledger.scope, idempotency_key)
        return run_id if await ledger.trace(run_id, 0, 1) else None

    async def afirst_ahead(self, info: RunInfo) -> RunInfo | None:
        """Internal: return the run of the same session or bot that a queued run waits behind."""
        return await resume.first_ahead(self._services().ledger, info)

    async def acount_unfinished(self) -> dict[str, int]:
        """Internal: count the unfinished runs of every scope, by status."""
        return await queue.census(self._services().ledger.database)

    async def aresult(self, run_id: str, *, schema: Any = None) -> RunResult:
        """Return a run's result so far, whether or not it has ended."""
        await schema_for(schema, self._services().settings.limits)
        return typed(await read_result(self._services().ledger, run_id), schema)

    async def aevents(
        self, run_id: str, *, after: int = 0, limit: int | None = None
    ) -> builtins.list[Event]:
        """Return a run's stored events whose `seq` is greater than `after`, up to `limit`."""
        check_count("after", after, least=0)
        ledger = self._services().ledger
        await ledger.run(run_id)  # refuses an unknown id
        if limit is None:
            return (await ledger.events(run_id))[after:]
        check_count("limit", limit)
        return await ledger.trace(run_id, after, limit)

    async def asnapshot(self, info: RunInfo) -> tuple[RunResult, builtins.list[Event]]:
        """Internal: return a run's result, with exactly the events that it was made from."""
        events = await self.aevents(info.run_id)
        # The run may have been resumed since `info` was read, so the events decide if it waits.
        status = "running" if info.status in ("waiting", "failed") else info.status
        result = await asyncio.to_thread(summarize, info.run_id, info.session_id, status, events)
        return result, events

    async def aartifact(self, run_id: str, path: str) -> Iterator[bytes]:
        """Return the contents of a file that a run made, in chunks."""
        services = self._services()
        for artifact in (await self.aresult(run_id)).artifacts:
            if artifact.path == path:
                return await contents(run_id, artifact, services.ledger, services.settings)
        message = f"{run_id} has no artifact '{path}'."
        raise bad_input("artifact_not_found", message, f"See `skillyard runs show {run_id}`.")

    async def ainput(self, run_id: str, path: str) -> Iterator[bytes]:
        """Return the contents of a file that was copied into a run, in chunks."""
        services = self._services()
        for given in (await self.astarted(run_id)).inputs:
            if given.path == path and given.sha256:
                file = Artifact(path, given.size, given.sha256)
                return await contents(run_id, file, services.ledger, services.settings)
        message = f"{run_id} keeps no input '{shorten(path, 200)}'."
        raise bad_input("input_not_found", message, "Its first event lists them.")

    async def aearlier_artifacts(self, info: RunInfo) -> dict[str, str]:
        """Internal: map each file that the session's earlier runs made to the last such run."""
        events = await self._services().ledger.artifacts_before(info)
        return {event.data.path: event.run_id for event in events}

    async def aprinted(self, run_id: str, printed: CommandPrinted) -> str:
        """Internal: return the output that a `command.printed` event refers to."""
        services, file = self._services(), Artifact("output", printed.size, printed.sha256)
        chunks = await contents(run_id, file, services.ledger, services.settings)
        return (await asyncio.to_thread(b"".join, chunks)).decode(errors="replace")

    async def adownload(self, run_id: str, out: str | Path | None = None) -> RunResult:
        """Copy the files that a run made to a folder, by default `skillyard-out/<run id>`."""
        services, folder = self._services(), output_folder(Path(out or default_out(run_id)))
        return await download(
            await self.aresult(run_id), folder, services.ledger, services.settings
        )

    async def adiff(self, run_id: str) -> str:
        """Return what a run changed in its `workspace`, as a patch that `git apply` takes."""
        return await undo.diff(self._services(), run_id)

    async def aundo(self, run_id: str) -> Undone:
        """Undo what a run changed in its `workspace`. Files that changed again since are kept."""
        return await undo.undo(self._services(), run_id)

    async def aresume(
        self,
        run_id: str,
        *,
        schema: Any = None,
        on_event: OnEvent = None,
        **changes: Unpack[Changes],
    ) -> RunResult:
        """Continue an interrupted or queued run, with another `model` or `limits` if given.

        A run that failed at a limit continues if you raise that limit. Any other run is returned
        unchanged.
        """
        check_options("resume", changes, Changes)
        return await self._continue(run_id, None, schema, on_event, changes)

    async def acancel(self, run_id: str) -> RunResult:
        """End a run for good, whichever process it is in. The files that it made are delivered."""
        return await cancel(self._services(), run_id)

    async def arequest_cancel(self, run_id: str) -> None:
        """Internal: ask the process that owns a run to cancel it, and return at once."""
        await queue.request_cancel(self._services().ledger, run_id)

    async def aapprove(
        self,
        run_id: str,
        *,
        request_id: str | None = None,
        by: str | None = None,
        schema: Any = None,
        on_event: OnEvent = None,
    ) -> RunResult:
        """Allow the call that a run waits for, and continue the run."""
        answer = Answered(request_id or "", "approve", by=_who(by))
        return await self._continue(run_id, answer, schema, on_event)

    async def adeny(
        self,
        run_id: str,
        reason: str = "",
        *,
        request_id: str | None = None,
        by: str | None = None,
        schema: Any = None,
        on_event: OnEvent = None,
    ) -> RunResult:
        """Refuse the call or question that a run waits on. The model is told, and continues."""
        answer = Answered(request_id or "", "deny", reason, _who(by))
        return await self._continue(run_id, answer, schema, on_event)

    async def aanswer(
        self,
        run_id: str,
        text: str,
        *,
        request_id: str | None = None,
        by: str | None = None,
        schema: Any = None,
        on_event: OnEvent = None,
    ) -> RunResult:
        """Answer the model's question, with one of its options or with any other text."""
        answer = Answered(request_id or "", "answer", text, _who(by))
        return await self._continue(run_id, answer, schema, on_event)

    async def aresolve(
        self,
        run_id: str,
        how: Literal["retry", "result", "fail"],
        result: Any = None,
        *,
        request_id: str | None = None,
        by: str | None = None,
        schema: Any = None,
        on_event: OnEvent = None,
    ) -> RunResult:
        """Say what became of a call that was interrupted, and continue the run.

        "retry" makes the call again, "result" records `result` as its outcome, and "fail" gives it
        up.
        """
        if how not in ("retry", "result", "fail"):
            raise ValueError(f"how must be 'retry', 'result' or 'fail', not {how!r}")
        answer = Answered(request_id or "", how, result, _who(by))
        return await self._continue(run_id, answer, schema, on_event)

    async def ahand_over(
        self, run_id: str, answer: Answered | None = None, **changes: Unpack[Changes]
    ) -> RunResult:
        """Internal: queue an interrupted run for a worker, or a waiting one with its `answer`."""
        return await resume.hand_over(self._services(), run_id, answer, changes)

    async def _continue(
        self,
        run_id: str,
        answer: Answered | None,
        schema: Any,
        on_event: OnEvent,
        changes: Changes | None = None,
    ) -> RunResult:
        services = self._services()
        await schema_for(schema, services.settings.limits)
        result = await resume.resume(
            services, run_id, on_event, answer, output_type=schema, changes=changes
        )
        return typed(result, schema)

    list = blocking(alist)
    started = blocking(astarted)
    result = blocking(aresult)
    events = blocking(aevents)
    artifact = blocking(aartifact)
    input = blocking(ainput)
    download = blocking(adownload)
    diff = blocking(adiff)
    undo = blocking(aundo)
    resume = blocking(aresume)
    cancel = blocking(acancel)
    approve = blocking(aapprove)
    deny = blocking(adeny)
    answer = blocking(aanswer)
    resolve = blocking(aresolve)


def _who(by: str | None) -> str:
    """Name who gave an answer: `by`, or else this process's user."""
    try:
        return shorten(well_formed(by or pwd.getpwuid(os.getuid()).pw_name), 200)
    except KeyError:  # a container's user may have no name
        return f"uid {os.getuid()}"
