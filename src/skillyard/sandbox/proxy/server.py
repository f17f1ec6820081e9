"""Serves one connection of a command: checks its request, then relays it or says why not.

h11 parses each message and writes it anew, so the next hop cannot read a second request in what we
took for one. A connection carries one request, and a body passes a block at a time.
"""

import asyncio
import contextlib
import re
import socket
from asyncio import StreamReader, StreamWriter
from http import HTTPStatus
from typing import Any
from urllib.parse import quote_from_bytes, urlsplit

import h11
import msgspec

from skillyard.sandbox.proxy.hosts import (
    Address,
    HostGuard,
    Refused,
    as_address,
    authority,
    canonical,
)
from skillyard.sandbox.proxy.upstream import Upstream, is_proxy_error, upstream_for

CONNECT_S = 10
"""How long each address of a host gets to accept a connection."""
LOOKUP_S = 2
"""How long a lookup gets behind the host's own proxy, where outside names may never resolve."""
BLOCK = 1 << 16

_BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError, h11.ProtocolError)
"""What is raised when a peer hangs up, or does not speak HTTP."""
_NOT_HTTP = "it is not HTTP/1 as a proxy takes it"
_ALLOWED_LINE = re.compile(
    r"(?:CONNECT (\S+)|[A-Z-]+ (?i:http)://([^/?#\s]+)([^#\s]*)\S*) HTTP/1\.[01]"
)
_FOR_ONE_HOP = (b"connection", b"keep-alive", b"upgrade", b"proxy-")


class _Request(msgspec.Struct, frozen=True):
    head: h11.Request
    host: str
    port: int
    path: str

    @property
    def is_tunnel(self) -> bool:
        return self.head.method == b"CONNECT"


class _Peer:
    """The command or the server: a stream, and the state of the HTTP exchange on it."""

    def __init__(self, reader: StreamReader, writer: StreamWriter, our_role: Any) -> None:
        self.reader, self.writer = reader, writer
        self.http = h11.Connection(our_role, max_incomplete_event_size=BLOCK)

    async def receive(self) -> Any:
        try:
            while (event := self.http.next_event()) is h11.NEED_DATA:
                self.http.receive_data(await self.reader.read(BLOCK))
        except h11.RemoteProtocolError:  # Its text quotes the message, which may hold credentials.
            _, has_closed = self.http.trailing_data
            raise ValueError("it did not answer" if has_closed else _NOT_HTTP) from None
        return event

    async def send(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")
        await self.writer.drain()


async def serve(connection: socket.socket, guard: HostGuard) -> None:
    with contextlib.suppress(*_BROKEN):
        reader, writer = await asyncio.open_connection(sock=connection)
        writer.transport.set_write_buffer_limits(0)  # So that `drain` leaves nothing unsent.
        try:
            if answer := await _handle(_Peer(reader, writer, h11.SERVER), guard):
                writer.write(answer)
            await writer.drain()
            writer.write_eof()
            # To close with a body unread would reset the connection, and lose our answer.
            while await reader.read(BLOCK):
                pass
        finally:
            writer.transport.abort()


async def _handle(client: _Peer, guard: HostGuard) -> bytes | None:
    """Relay the client's request. If that cannot be done, return the error to answer with."""
    try:
        request = await _read_request(client)
    except (ValueError, asyncio.LimitOverrunError) as error:
        return _error(HTTPStatus.BAD_REQUEST, f"The sandbox refused the request: {error}.")
    try:
        guard.check_name(request.host, request.port)
        upstream = upstream_for(request.host, request.port, is_tunnel=request.is_tunnel)
        server = await _connect(request, upstream, guard)
        try:
            await (_tunnel if request.is_tunnel else _forward)(request, upstream, client, server)
        finally:
            server.writer.transport.abort()
    except Refused as refusal:
        return _error(HTTPStatus.FORBIDDEN, str(refusal))
    except _BROKEN as error:
        where, cause = authority(request.host, request.port), str(error) or "it did not answer"
        return _error(HTTPStatus.BAD_GATEWAY, f"{where} could not be reached: {cause}.")
    return None


async def _read_request(client: _Peer) -> _Request:
    first, _, rest = (await client.reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
    # Some clients send a URL that is not ASCII, or no Host. h11 would refuse both.
    line = quote_from_bytes(first, safe=bytes(range(128)))
    no_host = b"" if re.search(rb"(?im)^host:", rest) else b"Host: unknown\r\n"
    if not (found := _ALLOWED_LINE.fullmatch(line)):
        raise ValueError(_NOT_HTTP)
    client.http.receive_data(line.encode() + b"\r\n" + no_host + rest)
    head = await client.receive()
    if head.method == b"TRACE":  # Its answer would quote the credentials for the host's own proxy.
        raise ValueError("TRACE is not passed on")
    names = dict(head.headers)
    if b"transfer-encoding" in names and (b"content-length" in names or line.endswith("1.0")):
        raise ValueError("the length of its body is unclear")
    where = urlsplit(f"//{found[1] or found[2]}")
    port = where.port or (443 if found[1] else 80)
    path = "/" + (found[3] or "").removeprefix("/")
    return _Request(head, canonical(where.hostname or ""), port, path)


def _error(status: HTTPStatus, text: str) -> bytes:
    """Build an answer with `text` in its status line too, which is all that most clients show."""
    body, phrase = f"{text}\n".encode(), re.sub(r"[^ -~]", "?", text)
    return (
        f"HTTP/1.1 {status:d} {phrase}\r\nContent-Type: text/plain; charset=utf-8\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    ).encode() + body


async def _connect(request: _Request, upstream: Upstream | None, guard: HostGuard) -> _Peer:
    usable = await admitted(request.host, request.port, upstream, guard)
    if upstream:
        return await _open(upstream.host, upstream.port, is_tls=upstream.is_tls)
    # By address: a second lookup of the name could give one that was never checked.
    *firsts, last = usable
    for address in firsts:
        with contextlib.suppress(OSError):
            return await _open(str(address), request.port)
    return await _open(str(last), request.port)


async def admitted(
    host: str, port: int, upstream: Upstream | None, guard: HostGuard
) -> list[Address]:
    """Look an allowed name up, once, and return those of its addresses that may be reached."""
    addresses: list[Address] = []
    try:
        async with asyncio.timeout(LOOKUP_S if upstream else None):
            addresses = await resolve(host)
    except OSError:
        if not upstream:
            guard.admit(host, port, ())
            raise
    return guard.admit(host, port, addresses)


async def resolve(host: str) -> list[Address]:
    if address := as_address(host):
        return [address]
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(filter(None, (as_address(str(each[4][0])) for each in found))))


async def _open(host: str, port: int, *, is_tls: bool = False) -> _Peer:
    async with asyncio.timeout(CONNECT_S):
        reader, writer = await asyncio.open_connection(host, port, ssl=is_tls or None)
    if not is_tls:
        writer.transport.set_write_buffer_limits(0)
    return _Peer(reader, writer, h11.CLIENT)


async def _tunnel(
    request: _Request, upstream: Upstream | None, client: _Peer, server: _Peer
) -> None:
    if upstream:
        where = authority(request.host, request.port).encode()
        headers = [(b"Host", where), *upstream.credentials]
        await server.send(h11.Request(method="CONNECT", target=where, headers=headers))
        if (status := (await server.receive()).status_code) // 100 != 2:
            raise ConnectionError(f"the host's own proxy answered {status}")
    early_data, _ = server.http.trailing_data
    client.writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n" + early_data)
    await asyncio.gather(_pipe(client.reader, server.writer), _pipe(server.reader, client.writer))


async def _pipe(source: StreamReader, sink: StreamWriter) -> None:
    """Copy bytes until the source ends or fails, then end the sink too."""
    with contextlib.suppress(OSError):
        while block := await source.read(BLOCK):
            sink.write(block)
            await sink.drain()
    with contextlib.suppress(OSError):
        if sink.can_write_eof():
            sink.write_eof()
        else:
            sink.close()


async def _forward(
    request: _Request, upstream: Upstream | None, client: _Peer, server: _Peer
) -> None:
    # Host names the host that was checked, whatever the command put there.
    where = authority(request.host, request.port).removesuffix(":80")
    headers = [(b"Host", where.encode()), *_passed_on(request.head)]
    headers += upstream.credentials if upstream else ()
    target = f"http://{where}{request.path}" if upstream else request.path
    await server.send(h11.Request(method=request.head.method, target=target, headers=headers))
    # In a task of its own, since a client may wait for "100 Continue" before it sends its body.
    sending = asyncio.create_task(_send_request_body(client, server))
    try:
        while isinstance(response := await server.receive(), h11.InformationalResponse):
            if request.head.http_version == b"1.1":
                status, headers = response.status_code, response.headers.raw_items()
                await client.send(
                    h11.InformationalResponse(
                        status_code=status, headers=headers, reason=response.reason
                    )
                )
        status, headers = response.status_code, _passed_on(response)
        if upstream and is_proxy_error(status, response.headers):
            raise ConnectionError(f"the host's own proxy answered {status}")
        with contextlib.suppress(*_BROKEN):  # Too late for an error: the client sees it cut short.
            await client.send(
                h11.Response(status_code=status, reason=response.reason, headers=headers)
            )
            await _copy_body(server, client)
    finally:
        sending.cancel()
        await asyncio.wait([sending])


def _passed_on(head: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    """Return the headers for the next hop. They close the connection after this one exchange."""
    kept = [
        (name, value)
        for name, value in head.headers.raw_items()
        if name.lower() != b"host" and not name.lower().startswith(_FOR_ONE_HOP)
    ]
    return [*kept, (b"Connection", b"close")]


async def _send_request_body(client: _Peer, server: _Peer) -> None:
    try:
        await _copy_body(client, server)
    except ConnectionError:
        return  # The server may have answered without waiting for all of it.
    except _BROKEN:
        server.writer.transport.abort()


async def _copy_body(source: _Peer, sink: _Peer) -> None:
    """Copy one body and no more: the host's own proxy would take the rest for a new request."""
    while isinstance(event := await source.receive(), h11.Data):
        await sink.send(event)
    await sink.send(h11.EndOfMessage())
