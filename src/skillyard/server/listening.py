"""Binds the socket and runs uvicorn on it, with limits on large headers and slow requests."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Iterator
from functools import partial
from http import HTTPStatus
from typing import Any

import msgspec
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from skillyard.core.aio import uncancellable
from skillyard.core.errors import SkillyardError
from skillyard.core.limits import KIB, Limits
from skillyard.server import errors
from skillyard.server.guard import App

_BYTES_A_SECOND = 4 * KIB


def bind(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "that is not an address"
        message = f"Cannot listen on {host} port {port}: {reason.partition(' (')[0]}."
        raise SkillyardError("listen_failed", message, "Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


async def listen(
    app: App, listener: socket.socket, limits: Limits, stopping: Callable[[], None]
) -> None:
    """Serve `app` until cancelled. Requests under way then get a moment to end."""
    connection: Any = partial(Connection, limits)
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=connection,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    server = _Uvicorn(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        stopping()
        server.should_exit = True
        await uncancellable(serving)


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the program that embeds the server."""
        yield


class Connection(HttpToolsProtocol):
    """uvicorn's HTTP connection, with limits on the size of headers and on slow requests."""

    def __init__(self, limits: Limits, **options: Any) -> None:
        super().__init__(**options)
        self._limits = limits
        self._header_bytes = 0
        self._has_headers = False
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._allow(self._limits.request_seconds)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """Feed the parser in parts, since it would otherwise buffer headers without limit."""
        if not self._timer:
            self._allow(self._limits.request_seconds)
        while data and not self.transport.is_closing():
            room = self._limits.header_bytes - self._header_bytes
            if not room:
                return self._refuse("header_bytes", "The request's address and headers")
            part, data = data[:room], data[room:]
            self._header_bytes += len(part)
            super().data_received(part)
        return None

    def on_headers_complete(self) -> None:
        self._header_bytes, self._has_headers = 0, True
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        if not self.cycle.response_complete:  # the rest of a refused body earns no time
            self._allow(len(body) / _BYTES_A_SECOND)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes, self._has_headers = 0, False
        self._stop_timer()
        super().on_message_complete()

    def _allow(self, seconds: float) -> None:
        """Give the request more time, but never more than `request_seconds` from now."""
        now = self.loop.time()
        due = self._timer.when() if self._timer else now
        self._stop_timer()
        due = min(due + seconds, now + self._limits.request_seconds)
        self._timer = self.loop.call_at(due, self._refuse, "request_seconds", "Sending the request")

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _refuse(self, limit: str, what: str) -> None:
        if not (self._has_headers and self.cycle.response_started):
            status, failure = errors.explain(self._limits.exceeded(limit, what))
            body = msgspec.json.encode(errors.Problem(failure))
            head = (
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\n"
                f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        self.transport.close()
