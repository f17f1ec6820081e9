"""A slow Chat Completions server for benchmarks, which costs next to no CPU itself."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

_CALL = {"index": 0, "id": "call", "function": {"name": "list_files", "arguments": "{}"}}


def answer(
    rounds: int, seconds: float
) -> Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]:
    """A handler for `asyncio.start_server`. It calls a tool in each round but the last."""

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = re.findall(rb"(?i)content-length: (\d+)", head)[0]
                done = (await reader.readexactly(int(length))).count(b'"role":"tool"')
                await asyncio.sleep(seconds)
                call = _CALL | {"id": f"call_{done}"}
                delta = {"tool_calls": [call]} if done < rounds - 1 else {"content": "Done."}
                chunk = json.dumps({"choices": [{"delta": delta, "finish_reason": "stop"}]})
                body = f"data: {chunk}\n\ndata: [DONE]\n\n"
                status = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
                writer.write(f"{status}content-length: {len(body)}\r\n\r\n{body}".encode())
        writer.close()

    return handle
