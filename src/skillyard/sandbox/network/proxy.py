"""Serves one connection of a command: judges its request, then relays it or says why not."""

import asyncio
import contextlib
import socket
from http import HTTPStatus

from skillyard.sandbox.network.guard import Guard, Refused
from skillyard.sandbox.network.hosts import Address, as_address, authority
from skillyard.sandbox.network.messages import END_OF_HEAD, Request, own_answer, parse_request
from skillyard.sandbox.network.relay import BLOCK, BROKEN, Peer, forward, tunnel
from skillyard.sandbox.network.upstream import Upstream, upstream_for

CONNECT_S = 10
"""For each address of a host."""

LOOKUP_S = 2
"""Behind a proxy, where the local resolver may never answer for an outside name."""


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
