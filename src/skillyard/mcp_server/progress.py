"""Reports a long call's progress over HTTP, so that its client does not give up on it.

The SDK answers a whole session either in JSON, which has no room for progress, or in events, which
the official Python client refuses past 1 MiB. So it is left to answer in JSON, and here the answer
becomes a stream only if the client asked for progress and the call turns out to be long.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillyard.tools.paging import head_and_tail

HEARTBEAT_S: float = 10
_EVENT_BYTES = 1_000_000
_TOO_LARGE = "The result was too large to stream, so it is cut, and has no images."
_HEADERS = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]


def still_at_work(seconds: float) -> str:
    return f"Still at work after {seconds:g} s."


def with_progress(app: ASGIApp) -> ASGIApp:
    """Wrap an application, so that a long tool call that asks for progress gets it."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if request.method != "POST" or "text/event-stream" not in request.headers.get("accept", ""):
            await app(scope, receive, send)
            return
        unread = [{"type": "http.request", "body": (body := await request.body())}]

        async def replayed() -> Message:
            return unread.pop() if unread else await receive()

        try:
            call = msgspec.json.decode(body)
        except ValueError:
            call = None
        match call:
            case {"method": "tools/call", "id": id_, "params": {"_meta": {"progressToken": token}}}:
                async with _streaming_if_long(send, id_, token) as sending:
                    await app(scope, replayed, sending)
            case _:
                await app(scope, replayed, send)

    return serve


@asynccontextmanager
async def _streaming_if_long(send: Send, id_: object, token: object) -> AsyncIterator[Send]:
    """Yield a `send` for the JSON answer, which is the last event if there has been progress."""
    is_streaming, answer = False, bytearray()

    async def beat() -> None:
        nonlocal is_streaming
        for waited in count(HEARTBEAT_S, HEARTBEAT_S):
            await asyncio.sleep(HEARTBEAT_S)
            if not is_streaming:
                is_streaming = True
                await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            params = {"progressToken": token, "progress": waited, "message": still_at_work(waited)}
            note = {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
            await send(_event(note) | {"more_body": True})

    async def sending(message: Message) -> None:
        beating.cancel()
        if not is_streaming:
            await send(message)
            return
        answer.extend(message.get("body", b""))
        if answer and not message.get("more_body"):  # a refusal has no id, which a stream needs
            reply = msgspec.json.decode(answer) | {"id": id_}
            await send(_event(_cut(reply) if len(answer) > _EVENT_BYTES else reply))

    beating = asyncio.create_task(beat())
    try:
        yield sending
    finally:
        beating.cancel()


def _event(message: object) -> dict[str, Any]:
    data = msgspec.json.encode(message)
    return {"type": "http.response.body", "body": b"event: message\ndata: " + data + b"\n\n"}


def _cut(reply: dict[str, Any]) -> dict[str, Any]:
    """Shorten a result to fit one event: keep its links, and the start and end of its text."""
    blocks = reply.get("result", {}).get("content", [])
    text = "\n".join(each["text"] for each in blocks if each["type"] == "text")
    text = f"{head_and_tail(text, _EVENT_BYTES // 8, 'Ask for less at a time.')}\n{_TOO_LARGE}"
    links = [each for each in blocks if each["type"] == "resource_link"]
    blocks[:] = [{"type": "text", "text": text}, *links]
    return reply
