"""The transport to a local server: lines of JSON, to and from a command in a sandbox."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter
from pydantic import ValidationError

from skillyard.core.aio import uncancellable
from skillyard.core.errors import SkillyardError
from skillyard.sandbox.policy import Live, StreamName
from skillyard.tools.mcp.link import Link, failed

_GOODBYE_S = 1
"""How long a server may take to end by itself, once its input is closed."""


@asynccontextmanager
async def local(run: Callable[[Live], Awaitable[SkillyardError]], link: Link) -> AsyncIterator[Any]:
    """Start a server, and yield the SDK's pair of streams. `run` runs it, and says how it ended."""
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
    unfinished, stop = bytearray(), asyncio.Event()

    async def read(name: StreamName, chunk: bytes) -> None:
        if name == "stderr":
            return
        link.count(chunk)
        lines, newline, rest = chunk.rpartition(b"\n")
        if newline:
            lines = bytes(unfinished) + lines
            unfinished.clear()
        unfinished.extend(rest)
        for line in lines.split(b"\n"):
            # Many servers also print their logs here.
            with suppress(ValidationError, anyio.BrokenResourceError, anyio.ClosedResourceError):
                if line.lstrip().startswith(b"{"):
                    message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                    await deliver.send(SessionMessage(message))

    async def write() -> None:
        async for each in to_send:
            text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            stdin.write(f"{text}\n".encode())

    async def serve() -> None:
        try:
            link.end(await run(Live(theirs, read, stop)))
        except (SkillyardError, OSError) as error:
            link.end(failed(str(error)))
        deliver.close()

    async def end() -> None:
        writing.cancel()
        incoming.close()
        stdin.abort()
        await asyncio.wait([serving], timeout=_GOODBYE_S)
        stop.set()
        await serving

    async with AsyncExitStack() as stack:
        theirs, ours = os.pipe()
        stack.callback(os.close, theirs)
        for stream in (deliver, incoming, outgoing, to_send):
            stack.callback(stream.close)
        pipe = stack.enter_context(os.fdopen(ours, "wb", 0))
        stdin, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, pipe)
        writing, serving = asyncio.create_task(write()), asyncio.create_task(serve())
        stack.push_async_callback(lambda: uncancellable(end()))
        yield incoming, outgoing
