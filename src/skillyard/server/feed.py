"""Follows a run: live while this process advances it, and from the ledger otherwise."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager

from skillyard.core import events as e
from skillyard.core.clock import iso, now_ms
from skillyard.core.results import RunResult
from skillyard.runtime.result import read_result
from skillyard.storage import queue
from skillyard.storage.ledger import Ledger

_POLL_S = 0.5
_LIVE_POLL_S = 5
_BURST_S = 0.03
_PAGE = 500


class _Follower:
    def __init__(self, so_far: list[e.Event], after: int) -> None:
        self.pending = deque(so_far)
        self._after = after
        """The last stored event that it has passed on."""
        self._position = 0
        """The last that it has taken from the pending, and so the one that a live event follows."""
        self._bell: asyncio.Future[None] | None = None
        self._is_rung = self.closed = False

    def next_batch(self) -> list[e.Event]:
        """The pending events that are news, up to any gap."""
        batch = []
        while self.pending and (self.pending[0].seq or 0) <= self._after + 1:
            event = self.pending.popleft()
            self._position = event.seq or self._position
            if self._position == self._after + (1 if event.seq else 0):
                batch.append(event)
                self._after = self._position
        return batch

    async def read(self, ledger: Ledger, run_id: str) -> list[e.Event]:
        """The next page of the ledger, less what is pending."""
        page = await ledger.trace(run_id, self._after, _PAGE)
        if first := next((event.seq for event in self.pending if event.seq), None):
            if not page and first > self._after + 1:  # the run was deleted
                self.pending.clear()
            page = page[: max(first - self._after - 1, 0)]
        self._after += len(page)
        return page

    async def wait(self, seconds: float) -> None:
        if self.pending or self.closed:
            return
        loop = asyncio.get_running_loop()
        self._bell, self._is_rung = loop.create_future(), False
        timer = loop.call_later(seconds, self.ring)
        try:
            await self._bell
        finally:
            timer.cancel()

    def take(self, event: e.Event) -> None:
        """Events come in bursts, and each waking costs a write to a socket."""
        self.pending.append(event)
        if not self._is_rung:
            self._is_rung = True
            asyncio.get_running_loop().call_later(_BURST_S, self.ring)

    def ring(self) -> None:
        if self._bell and not self._bell.done():
            self._bell.set_result(None)


class Feed:
    def __init__(self) -> None:
        self.closed = False
        self._logs: dict[str, list[e.Event]] = {}
        """Of each run that is at work here: its events since it was taken up."""
        self._followers: dict[str, set[_Follower]] = {}

    def publish(self, event: e.Event) -> None:
        if isinstance(event.data, e.RunResumed):
            self._logs[event.run_id] = []
        self._logs.get(event.run_id, []).append(event)
        if isinstance(event.data, e.RunWaiting | e.RunEnded):
            self._logs.pop(event.run_id, None)
        for follower in self._followers.get(event.run_id, ()):
            follower.take(event)

    def close(self) -> None:
        """Every follower stops, with no result."""
        self.closed = True
        for follower in (each for own in self._followers.values() for each in own):
            follower.closed = True
            follower.ring()

    async def follow(
        self, ledger: Ledger, run_id: str, after: int
    ) -> AsyncGenerator[list[e.Event]]:
        """In batches: every stored event past `after`, in order, and the live ones between them.

        An empty batch says that nothing has happened for a moment. When the run has ended, or
        needs a person, the last event has the type `result`.
        """
        with self._following(run_id, after) as follower:
            while not self.closed:
                if batch := follower.next_batch():
                    yield batch
                    if not isinstance(batch[-1].data, e.RunWaiting | e.RunEnded):
                        await follower.wait(_POLL_S if run_id not in self._logs else _LIVE_POLL_S)
                elif follower.pending:  # there is a gap before them
                    yield await follower.read(ledger, run_id)
                else:
                    goes_on = await _goes_on(ledger, run_id)
                    yield (page := await follower.read(ledger, run_id))
                    if len(page) == _PAGE or follower.pending:
                        continue
                    if not goes_on:
                        result = await read_result(ledger, run_id)
                        yield [e.Event(e.VERSION, run_id, None, iso(now_ms()), "result", result)]
                        return
                    await follower.wait(_POLL_S)

    async def result(self, ledger: Ledger, run_id: str) -> RunResult | None:
        """Once the run has ended or needs a person. None if the server stops first."""
        async with aclosing(self.follow(ledger, run_id, 1 << 62)) as batches:
            async for batch in batches:
                if batch and isinstance(result := batch[-1].data, RunResult):
                    return result
        return None

    @contextmanager
    def _following(self, run_id: str, after: int) -> Iterator[_Follower]:
        follower = _Follower(self._logs.get(run_id, []), after)
        self._followers.setdefault(run_id, set()).add(follower)
        try:
            yield follower
        finally:
            self._followers[run_id].remove(follower)
            if not self._followers[run_id]:
                del self._followers[run_id]


async def _goes_on(ledger: Ledger, run_id: str) -> bool:
    """Whether it will, with no person's help."""
    info = await ledger.run(run_id)
    if info.status != "interrupted":
        return info.status in ("queued", "running")
    places = await queue.in_session(ledger, info.session_id)
    return any(place.run_id == run_id and place.background for place in places)
