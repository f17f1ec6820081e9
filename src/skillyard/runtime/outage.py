"""Decides whether a run whose model's server is down fails, is interrupted, or is put off.

A run whose scope has reached its daily cap is stopped in the same ways.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from datetime import UTC, datetime
from itertools import takewhile

import msgspec

from skillyard.core import events as e
from skillyard.core.errors import Outage, SkillyardError
from skillyard.core.limits import DAILY_CAP
from skillyard.core.messages import AssistantMessage
from skillyard.core.results import Progress, Retry
from skillyard.core.settings import Settings
from skillyard.core.states import is_reply
from skillyard.models.model import Model, Request
from skillyard.storage.journal import Journal

FIRST_WAIT_SECONDS, MAX_WAIT_SECONDS = 2.0, 60.0
"""A worker puts a run off for half as long as the outage has lasted, within these."""
REST_SECONDS = 5.0
"""How long a worker leaves a server alone after a call has failed."""

PASSING = ("model_unavailable", "model_unreachable", "rate_limited")
QUOTA = "model_quota"
MISCONFIGURED = ("model_auth", "model_not_found", "base_url_invalid", "tools_unsupported")
"""Wrong settings. They fail a run at its first call. Later they mean that the server changed."""


class Breaker:
    """A circuit breaker: while a server is down, a worker's runs try it in turn, with pauses."""

    def __init__(self) -> None:
        self._fault: SkillyardError | None = None
        self._rests_until, self._trying = 0.0, asyncio.Lock()

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as trial:
            if self._fault:
                await trial.enter_async_context(self._trying)
            if not self._fault:  # the run ahead of us may have just found it well again
                await trial.aclose()
            elif time.monotonic() < self._rests_until:
                raise _as_outage(self._fault)
            try:
                yield
            except SkillyardError as error:
                self._fault = error if error.code in PASSING else None
                self._rests_until = time.monotonic() + REST_SECONDS
                raise
            self._fault = None


class Breakers:
    """A worker's breakers, one for each model on each server."""

    def __init__(self) -> None:
        self._all = defaultdict[object, Breaker](Breaker)

    def of(self, settings: Settings) -> Breaker:
        return self._all[settings.model, settings.base_url, settings.api_key_env]


class Waits:
    """Passes a model's progress on, and records each wait to retry, for other processes to see."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._appends = journal, list[asyncio.Task[None]]()

    def on_progress(self, progress: Progress) -> None:
        self._journal.announce(progress)
        if progress.retry:
            self._appends.append(asyncio.create_task(self._journal.append(progress.retry)))

    async def recorded(self) -> None:
        while self._appends:
            await self._appends.pop()


class WatchedModel(msgspec.Struct, frozen=True):
    """A run's model, whose server's faults are raised as an `Outage`."""

    model: Model
    waits: Waits
    breaker: Breaker | None

    @property
    def name(self) -> str:
        return self.model.name

    async def respond(self, request: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        try:
            async with self.breaker.attempt() if self.breaker else nullcontext():
                return await self.model.respond(request, on_text)
        except SkillyardError as error:
            if error.code not in (*PASSING, QUOTA, *MISCONFIGURED):
                raise
            raise _as_outage(error) from None
        finally:
            await self.waits.recorded()


def _as_outage(error: SkillyardError) -> Outage:
    outage = Outage(error.code, error.message, error.fix, **error.details)
    outage.retry_after = error.retry_after
    return outage


def facts_after(error: SkillyardError, journal: Journal, in_worker: bool) -> list[msgspec.Struct]:
    """Return the facts that put the run off or interrupt it, or none if `error` is to fail it."""
    if journal.started.ephemeral:
        return []
    events, limits = journal.events, journal.started.settings.limits
    since_reply = list(takewhile(lambda fact: not is_reply(fact), (x.data for x in events[::-1])))
    is_changed = any(isinstance(fact, e.RunChanged) for fact in since_reply)
    if not (isinstance(error, Outage) or (is_changed and error.code == "request_rejected")):
        return []
    failure, is_patient = error.failure, in_worker and limits.outage_seconds > 0
    if error.code == DAILY_CAP:
        if is_patient and not journal.started.parent:  # an eval stops, and says so
            return [e.RunQueued(background=True), Retry.after(failure, error.retry_after or 0)]
    elif is_patient and error.code in PASSING:
        lasted = _seconds_down(events)
        wait = min(max(lasted / 2, FIRST_WAIT_SECONDS), MAX_WAIT_SECONDS) * random.uniform(0.75, 1)
        left = limits.outage_seconds - lasted
        if (asked := error.retry_after or 0) < left:
            retry = Retry.after(failure, max(min(wait, left), asked))
            return [e.RunQueued(background=True), retry]
        note = f"A worker waits for at most {limits.describe('outage_seconds')} (outage_seconds)."
        failure = msgspec.structs.replace(failure, fix=f"{note} {failure.fix}")
    elif not (_has_work_to_lose(events) or (is_patient and error.code == QUOTA)):
        return []
    fix = f"{failure.fix} To go on: skillyard runs resume {journal.run_id}".strip()
    return [e.RunInterrupted(msgspec.structs.replace(failure, fix=fix))]


def _has_work_to_lose(events: Sequence[e.Event]) -> bool:
    """Whether the run has had a reply or acted, or was told before that it can be resumed."""
    queued = sum(isinstance(each.data, e.RunQueued) for each in events)
    return queued > 1 or any(
        is_reply(fact)
        or isinstance(fact, e.RunInterrupted)
        or (isinstance(fact, e.Prepared) and not fact.repeatable)
        for fact in (each.data for each in events)
    )


def _seconds_down(events: Sequence[e.Event]) -> float:
    """Return how long the outage has lasted: since the first retry after the last reply."""
    first = now = datetime.now(UTC)
    for event in reversed(events):
        if is_reply(event.data) or isinstance(event.data, e.RunInterrupted | e.RunChanged):
            break
        if isinstance(event.data, Retry):
            if event.data.error.code == DAILY_CAP:
                break
            first = datetime.fromisoformat(event.at)
    return (now - first).total_seconds()


def seconds_to(retry: Retry) -> float:
    """Return what is left of a wait. If the clock was set back, the wait is over."""
    left = (datetime.fromisoformat(retry.at) - datetime.now(UTC)).total_seconds()
    return left if 0 < left <= retry.seconds + 60 else 0
