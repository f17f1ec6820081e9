"""A slow Chat Completions server for benchmarks, which costs next to no CPU itself."""

import asyncio
import json
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress


def reading() -> dict[str, str]:
    return {"name": "list_files", "arguments": "{}"}


def writing() -> dict[str, str]:
    """Contents that no store has yet."""
    arguments = {"path": "notes.txt", "text": secrets.token_hex(512)}
    return {"name": "write_file", "arguments": json.dumps(arguments)}


def answer(
    rounds: int, seconds: float, tool: Callable[[], dict[str, str]] = reading
) -> Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]:
    """A handler for `asyncio.start_server`. It calls a tool in each round but the last."""

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = re.findall(rb"(?i)content-length: (\d+)", head)[0]
                done = (await reader.readexactly(int(length))).count(b'"role":"tool"')
                await asyncio.sleep(seconds)
                call = {"index": 0, "id": f"call_{done}", "function": tool()}
                delta = {"tool_calls": [call]} if done < rounds - 1 else {"content": "Done."}
                chunk = json.dumps({"choices": [{"delta": delta, "finish_reason": "stop"}]})
                body = f"data: {chunk}\n\ndata: [DONE]\n\n"
                status = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
                writer.write(f"{status}content-length: {len(body)}\r\n\r\n{body}".encode())
        writer.close()

    return handle
