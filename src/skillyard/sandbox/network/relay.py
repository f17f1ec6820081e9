"""Carries an allowed request to its server, and the answer back, in bounded memory."""

import asyncio
import contextlib
import re
from asyncio import StreamReader, StreamWriter

from skillyard.sandbox.network.messages import END_OF_HEAD, Request, parse_response, values
from skillyard.sandbox.network.upstream import Upstream

BLOCK = 1 << 16
BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)
"""How a peer that hangs up, or talks nonsense, shows."""

_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,15})(;.*)?\r\n")

Peer = tuple[StreamReader, StreamWriter]


async def tunnel(request: Request, upstream: Upstream | None, client: Peer, server: Peer) -> None:
    if upstream:
        server[1].write(request.head(to_proxy=True, extra=upstream.credentials))
        status = parse_response(await server[0].readuntil(END_OF_HEAD)).status
        if status // 100 != 2:
            raise ConnectionError(f"the host's own proxy answered {status}")
    client[1].write(b"HTTP/1.1 200 Connection established" + END_OF_HEAD)
    await asyncio.gather(_pour(client[0], server[1]), _pour(server[0], client[1]))


async def forward(request: Request, upstream: Upstream | None, client: Peer, server: Peer) -> None:
    credentials = upstream.credentials if upstream else ()
    server[1].write(request.head(to_proxy=upstream is not None, extra=credentials))
    # Beside the answer, since a client may wait for "100 Continue" before it sends its body.
    sending = asyncio.create_task(_send_body(request, client[0], server[1]))
    try:
        while (response := parse_response(await server[0].readuntil(END_OF_HEAD))).status < 200:
            client[1].write(response.head())
            await client[1].drain()
        # A proxy's own error page may quote the request, credentials and all.
        if upstream and (response.status == 407 or values(response.headers, "x-squid-error")):
            raise ConnectionError(f"the host's own proxy answered {response.status}")
        client[1].write(response.head())
        await _pour(server[0], client[1])
    finally:
        sending.cancel()
        await asyncio.wait([sending])


async def _send_body(request: Request, source: StreamReader, sink: StreamWriter) -> None:
    """The body and no more: the host's own proxy would take the rest for a request we allowed."""
    try:
        if request.body_bytes is not None:
            await _copy(source, sink, request.body_bytes)
            return
        while size := _chunk_size(await source.readline()):
            sink.write(b"%x\r\n" % size)
            await _copy(source, sink, size)
            await source.readline()
            sink.write(b"\r\n")
        sink.write(b"0" + END_OF_HEAD)
    except ConnectionError:
        return  # The server may have answered without waiting for all of it.
    except BROKEN:
        sink.transport.abort()


def _chunk_size(line: bytes) -> int:
    if found := _CHUNK_SIZE.fullmatch(line):
        return int(found[1], 16)
    raise ValueError("not a chunk")


async def _copy(source: StreamReader, sink: StreamWriter, size: int) -> None:
    for done in range(0, size, BLOCK):
        sink.write(await source.readexactly(min(BLOCK, size - done)))
        await sink.drain()


async def _pour(source: StreamReader, sink: StreamWriter) -> None:
    """Everything, and then the end itself, however it came."""
    with contextlib.suppress(OSError):
        while block := await source.read(BLOCK):
            sink.write(block)
            await sink.drain()
    with contextlib.suppress(OSError):
        if sink.can_write_eof():
            sink.write_eof()
        else:
            sink.close()
