"""`Skillyard.runs`: looking at runs, and going on with them."""

import builtins
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.events import Answered, CommandResult, Event, RunEnded
from skillyard.core.jobs import Exec
from skillyard.core.results import RunResult
from skillyard.runtime import lifecycle
from skillyard.runtime.blocking import blocking
from skillyard.runtime.lifecycle import Choice
from skillyard.runtime.options import Host, OnEvent
from skillyard.runtime.summary import read_result
from skillyard.runtime.tracing import traced
from skillyard.storage.ledger import RunInfo
from skillyard.storage.requests import unanswered


class Runs:
    """Each method that goes on with a run returns when that ends or waits again."""

    def __init__(self, host: Callable[[], Host]) -> None:
        self._host = host

    async def alist(self, limit: int = 50) -> builtins.list[RunInfo]:
        """The newest first."""
        return await self._host().ledger.runs(limit)

    async def aresult(self, run_id: str) -> RunResult:
        """As it stands now, whether or not the run has ended."""
        return await read_result(self._host().ledger, run_id)

    async def aevents(
        self, run_id: str, *, after: int = 0, limit: int | None = None
    ) -> builtins.list[Event]:
        """All of them, or up to `limit` of those whose `seq` is past `after`."""
        ledger = self._host().ledger
        await ledger.run(run_id)
        if limit is None:
            return (await ledger.events(run_id))[after:]
        return await ledger.trace(run_id, after, limit)

    async def aartifact(self, run_id: str, path: str) -> Iterator[bytes]:
        """The contents of one of its artifacts, from the store, in chunks."""
        for artifact in (await self.aresult(run_id)).artifacts:
            if artifact.path == path:
                return self._host().ledger.blobs.chunks(artifact.sha256)
        message = f"{run_id} has no artifact '{path}'."
        raise bad_input("artifact_not_found", message, f"See `skillyard runs show {run_id}`.")

    async def aresume(self, run_id: str, *, on_event: OnEvent = None) -> RunResult:
        """Go on with an interrupted or queued run. Any other is left as it is."""
        return await self._go_on(run_id, None, on_event)

    async def acancel(self, run_id: str) -> RunResult:
        return await lifecycle.cancel(self._host(), run_id)

    async def aapprove(
        self, run_id: str, *, request: str | None = None, on_event: OnEvent = None
    ) -> RunResult:
        answer = _answering(Answered(request or "", "approve"))
        return await self._go_on(run_id, answer, on_event)

    async def adeny(
        self, run_id: str, reason: str = "", *, request: str | None = None, on_event: OnEvent = None
    ) -> RunResult:
        answer = _answering(Answered(request or "", "deny", reason))
        return await self._go_on(run_id, answer, on_event)

    async def aresolve(
        self,
        run_id: str,
        how: Literal["retry", "result", "fail"],
        result: Any = None,
        *,
        request: str | None = None,
        on_event: OnEvent = None,
    ) -> RunResult:
        """Say what to do about a command whose outcome is unknown."""
        if how not in ("retry", "result", "fail"):
            raise ValueError(f"how must be 'retry', 'result' or 'fail', not {how!r}")
        answer = _answering(Answered(request or "", how, result))
        return await self._go_on(run_id, answer, on_event)

    async def _go_on(self, run_id: str, answer: Choice | None, on_event: OnEvent) -> RunResult:
        host = self._host()
        with traced(on_event, (await host.ledger.run(run_id)).session_id) as watcher:
            async with host.ledger.database.hold(run_id):
                return await lifecycle.take_up(host, run_id, watcher, answer)

    list = blocking(alist)
    result = blocking(aresult)
    events = blocking(aevents)
    artifact = blocking(aartifact)
    resume = blocking(aresume)
    cancel = blocking(acancel)
    approve = blocking(aapprove)
    deny = blocking(adeny)
    resolve = blocking(aresolve)


def _answering(answer: Answered) -> Choice:
    def choose(events: Sequence[Event]) -> Answered:
        run_id = events[0].run_id
        waiting = [] if isinstance(events[-1].data, RunEnded) else unanswered(events)
        waiting = [each for each in waiting if answer.request_id in ("", each.request_id)]
        if not waiting:
            message = f"{run_id} is not waiting for {answer.request_id or 'an answer'}."
            raise bad_input("not_waiting", message, f"See `skillyard runs show {run_id}`.")
        if len(waiting) > 1:
            ids = ", ".join(each.request_id for each in waiting)
            message = f"{run_id} waits for {len(waiting)} answers."
            raise bad_input("request_ambiguous", message, f"Name one with --request: {ids}.")
        resolves = waiting[0].reason == "outcome_unknown"
        if resolves == (answer.answer in ("approve", "deny")):
            message = f"That is no answer to a wait for {waiting[0].reason}."
            raise bad_input(
                "answer_invalid",
                message,
                "Use `resolve`." if resolves else "Use `approve` or `deny`.",
            )
        if answer.answer == "result" and isinstance(events[0].data.job, Exec):
            _check_result(answer.value)
        return msgspec.structs.replace(answer, request_id=waiting[0].request_id)

    return choose


def _check_result(result: Any) -> None:
    try:
        msgspec.convert(result, CommandResult)
    except msgspec.ValidationError as error:
        fix = 'Give one like {"exit_code": 0, "stdout": ""}.'
        raise bad_input("answer_invalid", f"That is no command's result: {error}.", fix) from None
