"""Follows a run: live while this process advances it, and from the ledger otherwise."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

from skillyard.core import events as e
from skillyard.core.clock import iso, now_ms
from skillyard.runtime.summary import read_result
from skillyard.storage import queue
from skillyard.storage.ledger import Ledger

_POLL_S = 0.5
_PAGE = 500


class _Follower:
    def __init__(self, so_far: list[e.Event]) -> None:
        self.pending, self.bell = deque(so_far), asyncio.Event()

    async def wait(self) -> None:
        self.bell.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL_S):
                await self.bell.wait()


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
            follower.pending.append(event)
            follower.bell.set()

    def close(self) -> None:
        """Every follower stops within a moment, with no result."""
        self.closed = True

    async def follow(
        self, ledger: Ledger, run_id: str, after: int
    ) -> AsyncIterator[e.Event | None]:
        """Every stored event past `after`, in order, and the live ones between them.

        None says that nothing has happened for a moment. When the run has ended, or needs a
        person, the last event has the type `result`.
        """
        position = 0  # of the last stored event among the pending, which a live one follows
        with self._following(run_id) as follower:
            while not self.closed:
                event = follower.pending.popleft() if follower.pending else None
                if event and event.seq is None:
                    if position == after:
                        yield event
                elif event and event.seq:
                    position = event.seq
                    while position > after + 1:
                        missed = await ledger.trace(run_id, after, min(position - 1 - after, _PAGE))
                        for each in missed:
                            yield each
                        after += len(missed) or position
                    if position > after:
                        yield event
                        after = position
                if not event or isinstance(event.data, e.RunWaiting | e.RunEnded):
                    goes_on = await _goes_on(ledger, run_id)
                    while not follower.pending and (
                        page := await ledger.trace(run_id, after, _PAGE)
                    ):
                        for each in page:
                            yield each
                        after += len(page)
                    if not (goes_on or follower.pending):
                        result = await read_result(ledger, run_id)
                        yield e.Event(e.VERSION, run_id, None, iso(now_ms()), "result", result)
                        return
                    yield None
                if not follower.pending:
                    await follower.wait()

    @contextmanager
    def _following(self, run_id: str) -> Iterator[_Follower]:
        follower = _Follower(self._logs.get(run_id, []))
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
