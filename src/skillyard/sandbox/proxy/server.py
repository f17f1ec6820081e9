"""Serves one connection of a command: judges its request, then relays it or says why not.

Carries an allowed request to its server, and the answer back, in bounded memory.
"""

import asyncio
import contextlib
import re
import socket
from asyncio import StreamReader, StreamWriter
from http import HTTPStatus

from skillyard.sandbox.proxy.guard import Guard, Refused
from skillyard.sandbox.proxy.hosts import Address, as_address, authority
from skillyard.sandbox.proxy.messages import (
    END_OF_HEAD,
    Request,
    own_answer,
    parse_request,
    parse_response,
    values,
)
from skillyard.sandbox.proxy.upstream import Upstream, upstream_for

CONNECT_S = 10
"""For each address of a host."""
LOOKUP_S = 2
"""Behind a proxy, where the local resolver may never answer for an outside name."""
BLOCK = 1 << 16
BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)
"""How a peer that hangs up, or talks nonsense, shows."""
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,15})(;.*)?\r\n")
Peer = tuple[StreamReader, StreamWriter]


async def serve(connection: socket.socket, guard: Guard) -> None:
    with contextlib.suppress(*BROKEN):
        reader, writer = client = await asyncio.open_connection(sock=connection)
        writer.transport.set_write_buffer_limits(0)  # So that `drain` leaves nothing unsent.
        try:
            if answer := await _handle(client, guard):
                writer.write(answer)
            await writer.drain()
            writer.write_eof()
            # To close with a body unread would reset the connection, and lose our answer.
            while await reader.read(BLOCK):
                pass
        finally:
            writer.transport.abort()


async def resolve(host: str) -> list[Address]:
    if address := as_address(host):
        return [address]
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(filter(None, (as_address(str(each[4][0])) for each in found))))


async def _handle(client: Peer, guard: Guard) -> bytes | None:
    """Returns our own answer, if the server's is not to be had."""
    try:
        request = parse_request(await client[0].readuntil(END_OF_HEAD))
    except (ValueError, asyncio.LimitOverrunError) as error:
        return own_answer(HTTPStatus.BAD_REQUEST, f"The sandbox refused the request: {error}.")
    try:
        guard.check_name(request.host, request.port)
        upstream = upstream_for(request)
        server = await _connect(request, upstream, guard)
        try:
            await (tunnel if request.is_tunnel else forward)(request, upstream, client, server)
        finally:
            server[1].transport.abort()
    except Refused as refusal:
        return own_answer(HTTPStatus.FORBIDDEN, str(refusal))
    except BROKEN as error:
        where, cause = authority(request.host, request.port), str(error) or "it did not answer"
        return own_answer(HTTPStatus.BAD_GATEWAY, f"{where} could not be reached: {cause}.")
    return None


async def _connect(request: Request, upstream: Upstream | None, guard: Guard) -> Peer:
    addresses: list[Address] = []
    try:
        async with asyncio.timeout(LOOKUP_S if upstream else None):
            addresses = await resolve(request.host)
    except OSError:
        if not upstream:
            guard.admit(request.host, request.port, ())
            raise
    usable = guard.admit(request.host, request.port, addresses)
    if upstream:
        return await _open(upstream.host, upstream.port, is_tls=upstream.is_tls)
    # By address: asked again, the name could give one that was never judged.
    *firsts, last = usable
    for address in firsts:
        with contextlib.suppress(OSError):
            return await _open(str(address), request.port)
    return await _open(str(last), request.port)


async def _open(host: str, port: int, *, is_tls: bool = False) -> Peer:
    async with asyncio.timeout(CONNECT_S):
        reader, writer = await asyncio.open_connection(host, port, ssl=is_tls or None)
    if not is_tls:
        writer.transport.set_write_buffer_limits(0)
    return reader, writer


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
