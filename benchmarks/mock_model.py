"""A Chat Completions server for benchmarks, which costs next to no CPU itself."""

import asyncio
import json
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

Call = dict[str, str]
Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


def reading() -> Call:
    return {"name": "list_files", "arguments": "{}"}


def writing() -> Call:
    """Contents that no store has yet."""
    arguments = {"path": "notes.txt", "text": secrets.token_hex(512)}
    return {"name": "write_file", "arguments": json.dumps(arguments)}


def answer(rounds: int, seconds: float, tool: Callable[[], Call] = reading) -> Handler:
    """A slow model. It calls a tool in each round but the last."""
    return handler(lambda done, _: tool() if done < rounds - 1 else "Done.", seconds)


def handler(reply: Callable[[int, bytes], Call | str], seconds: float = 0) -> Handler:
    """For `asyncio.start_server`. `reply` gets a request's count of tool results, and its body."""

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = re.findall(rb"(?i)content-length: (\d+)", head)[0]
                request = await reader.readexactly(int(length))
                done = request.count(b'"role":"tool"')
                await asyncio.sleep(seconds)
                writer.write(_response(request, done, reply(done, request)))
        writer.close()

    return handle


def _response(request: bytes, done: int, reply: Call | str) -> bytes:
    """Streamed, in one chunk, if the request asks for that."""
    message: dict[str, Any]
    if isinstance(reply, str):
        message, finish = {"content": reply}, "stop"
    else:
        call = {"index": 0, "id": f"call_{done}", "type": "function", "function": reply}
        message, finish = {"tool_calls": [call]}, "tool_calls"
    streamed = b'"stream":true' in request
    part = {"delta" if streamed else "message": {"role": "assistant", **message}}
    tokens = len(request) // 4
    body = json.dumps(
        {
            "id": f"reply_{done}",
            "object": "chat.completion.chunk" if streamed else "chat.completion",
            "created": 1,
            "model": "mock",
            "choices": [{"index": 0, "finish_reason": finish, **part}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9},
        }
    )
    kind = "application/json"
    if streamed:
        kind, body = "text/event-stream", f"data: {body}\n\ndata: [DONE]\n\n"
    head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n\r\n"
    return (head + body).encode()
