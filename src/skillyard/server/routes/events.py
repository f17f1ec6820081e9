"""/v1/runs/ID/events and /trace: a run's events, as a stream or a page at a time."""

import time
from collections.abc import AsyncIterator
from typing import Annotated, TypeAlias

import msgspec
from litestar import get
from litestar.params import FromPath, HeaderParameter, QueryParameter
from litestar.response import Stream

from skillyard.core.errors import SkillyardError
from skillyard.core.events import Event
from skillyard.server import errors
from skillyard.server.context import Cursor, Limit, Shared, Yard, trimmed
from skillyard.server.shown import shown

SSE = "text/event-stream"
_KEEP_ALIVE_S = 15

After: TypeAlias = Annotated[
    int, QueryParameter(ge=0, le=1 << 31, description="The last `seq` seen.")
]
LastId: TypeAlias = Annotated[int | None, HeaderParameter(name="Last-Event-ID", ge=0, le=1 << 31)]


class EventPage(msgspec.Struct):
    events: list[Event]
    next_cursor: str | None


@get("/runs/{run_id:str}/events", media_type=SSE, opt={"events": Event})
async def stream_events(
    yard: Yard, server: Shared, run_id: FromPath[str], after: After = 0, last_id: LastId = None
) -> Stream:
    """Stream a run's events. The last is `result`, when the run has ended or waits for a person.

    To reconnect without a gap, send the last `id` as `Last-Event-ID` or `after`.
    """
    await yard.runs.ainfo(run_id)  # refuses an unknown run before the stream begins

    async def frames() -> AsyncIterator[bytes]:
        yield b"retry: 1000\n\n"
        async for batch in server.feed.follow(yard, run_id, after if last_id is None else last_id):
            yield b"".join(map(_sent, batch))

    return event_stream(frames())


@get("/runs/{run_id:str}/trace")
async def list_events(
    yard: Yard, run_id: FromPath[str], limit: Limit = 100, cursor: Cursor = "0"
) -> EventPage:
    """List a run's stored events as JSON."""
    events = await yard.runs.aevents(run_id, after=int(cursor), limit=limit + 1)
    return EventPage(*trimmed([*map(shown, events)], limit, cursor))


def _sent(event: Event) -> bytes:
    head = f"id: {event.seq}\n" if event.seq else ""
    return f"{head}event: {event.type}\n".encode() + frame(shown(event))


def frame(data: object) -> bytes:
    return b"data: " + msgspec.json.encode(data) + b"\n\n"


def event_stream(frames: AsyncIterator[bytes], quiet_s: float = _KEEP_ALIVE_S) -> Stream:
    """Send frames as server-sent events.

    An empty frame means that there is no news. After `quiet_s` it becomes a comment, since
    proxies drop a silent stream.
    """

    async def kept_alive() -> AsyncIterator[bytes]:
        last = time.monotonic()
        try:
            async for each in frames:
                if each or time.monotonic() - last > quiet_s:
                    last = time.monotonic()
                    yield each or b":\n\n"
        except SkillyardError as error:
            yield errors.as_event(errors.explain(error)[1])

    return Stream(kept_alive(), media_type=SSE, headers={"x-accel-buffering": "no"})
