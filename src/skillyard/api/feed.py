"""Streams a run's events to those who follow it.

The events come from memory while this process advances the run, and from the ledger otherwise.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager

from msgspec.structs import replace

from skillyard.api.yard import Skillyard, result_event, services_of
from skillyard.core import events as e
from skillyard.core.results import ACTIVE, RunResult
from skillyard.core.states import status_after
from skillyard.runtime.result import read_result
from skillyard.storage import queue
from skillyard.storage.ledger import Ledger

_POLL_S = 0.5
_LIVE_POLL_S = 5
_BURST_S = 0.03
_PAGE = 500
_MOST_OUTPUTS = 64
"""The most pieces of command output that are buffered for one reader."""
_SKIPPED = "\n[… some not shown]\n"


class _Follower:
    """One reader's position in one run's events."""

    def __init__(self, so_far: list[e.Event], after: int) -> None:
        self.pending = deque(so_far)
        self._after = after
        """The `seq` of the last stored event that was passed on."""
        self._position = 0
        """The last `seq` taken from `pending`. An unstored event, such as a delta, follows it."""
        self._outputs = 0
        self._wakeup: asyncio.Future[None] | None = None
        self._is_wake_due = self.closed = False

    def next_batch(self) -> list[e.Event]:
        """Take the pending events up to the first gap, and return those not yet passed on."""
        batch = []
        while self.pending and (self.pending[0].seq or 0) <= self._after + 1:
            event = self.pending.popleft()
            self._outputs -= isinstance(event.data, e.CommandOutput)
            self._position = event.seq or self._position
            if self._position == self._after + (1 if event.seq else 0):
                batch.append(event)
                self._after = self._position
        return batch

    async def read(self, ledger: Ledger, run_id: str) -> list[e.Event]:
        """Read the next page of events from the ledger, stopping before the first pending one."""
        page = await ledger.trace(run_id, self._after, _PAGE)
        if first := next((event.seq for event in self.pending if event.seq), None):
            if not page and first > self._after + 1:  # the run was deleted
                self.pending.clear()
            page = page[: max(first - self._after - 1, 0)]
        self._after += len(page)
        return page

    async def wait(self, seconds: float) -> None:
        """Wait until there is an event or the feed closes, for at most `seconds`."""
        if self.pending or self.closed:
            return
        loop = asyncio.get_running_loop()
        self._wakeup, self._is_wake_due = loop.create_future(), False
        timer = loop.call_later(seconds, self.wake)
        try:
            await self._wakeup
        finally:
            timer.cancel()

    def take(self, event: e.Event) -> None:
        """Add an event, and wake the reader after a short delay, so that a burst is sent at once.

        A reader that has fallen behind misses some command output, and gets a note that says so.
        """
        if isinstance(event.data, e.CommandOutput):
            if self._outputs > _MOST_OUTPUTS:
                return
            if self._outputs == _MOST_OUTPUTS:
                event = replace(event, data=replace(event.data, text=_SKIPPED))
            self._outputs += 1
        self.pending.append(event)
        if not self._is_wake_due:
            self._is_wake_due = True
            asyncio.get_running_loop().call_later(_BURST_S, self.wake)

    def wake(self) -> None:
        if self._wakeup and not self._wakeup.done():
            self._wakeup.set_result(None)


class Feed:
    """Passes the events that this process's worker publishes to those who follow their runs."""

    def __init__(self) -> None:
        self.closed = False
        self._live_events: dict[str, list[e.Event]] = {}
        """For each run that this process is advancing, its events since it was resumed."""
        self._followers: dict[str, set[_Follower]] = {}

    def publish(self, event: e.Event) -> None:
        if isinstance(event.data, e.RunResumed):
            self._live_events[event.run_id] = []
        if not isinstance(event.data, e.CommandOutput):  # it has no bound, so it is not replayed
            self._live_events.get(event.run_id, []).append(event)
        if _stops_run(event):
            self._live_events.pop(event.run_id, None)
        for follower in self._followers.get(event.run_id, ()):
            follower.take(event)

    def close(self) -> None:
        """Stop every follower, with no result."""
        self.closed = True
        for follower in (each for own in self._followers.values() for each in own):
            follower.closed = True
            follower.wake()

    async def follow(
        self, yard: Skillyard, run_id: str, after: int, *, is_eager: bool = False
    ) -> AsyncGenerator[list[e.Event]]:
        """Yield a run's events after the `seq` `after`, in batches, with live events in between.

        An empty batch means that nothing has happened for a while: half a second if `is_eager`, and
        otherwise up to five. When the run has ended or waits for a person, the last event has the
        type `result`.
        """
        ledger = services_of(yard).ledger
        with self._following(run_id, after) as follower:
            while not self.closed:
                if batch := follower.next_batch():
                    yield batch
                    if not _stops_run(batch[-1]):
                        can_rest = run_id in self._live_events and not is_eager
                        await follower.wait(_LIVE_POLL_S if can_rest else _POLL_S)
                elif follower.pending:  # there is a gap before them
                    yield await follower.read(ledger, run_id)
                else:
                    continues = await _will_continue(ledger, run_id)
                    yield (page := await follower.read(ledger, run_id))
                    if len(page) == _PAGE or follower.pending:
                        continue
                    if not continues:
                        yield [result_event(await read_result(ledger, run_id))]
                        return
                    await follower.wait(_POLL_S)

    async def result(self, yard: Skillyard, run_id: str) -> RunResult | None:
        """Wait until the run ends or needs a person. Return None if the feed is closed first."""
        async with aclosing(self.follow(yard, run_id, 1 << 62)) as batches:
            async for batch in batches:
                if batch and isinstance(result := batch[-1].data, RunResult):
                    return result
        return None

    @contextmanager
    def _following(self, run_id: str, after: int) -> Iterator[_Follower]:
        follower = _Follower(self._live_events.get(run_id, []), after)
        self._followers.setdefault(run_id, set()).add(follower)
        try:
            yield follower
        finally:
            self._followers[run_id].remove(follower)
            if not self._followers[run_id]:
                del self._followers[run_id]


def _stops_run(event: e.Event) -> bool:
    """Whether this event ends the run, or pauses it."""
    return status_after(event.data) not in (None, "running")


async def _will_continue(ledger: Ledger, run_id: str) -> bool:
    """Whether the run will make progress without a person's help."""
    info = await ledger.run(run_id)
    if info.status != "interrupted":
        return info.status in ACTIVE
    places = await queue.in_session(ledger, info.session_id)
    return any(place.run_id == run_id and place.background for place in places)
