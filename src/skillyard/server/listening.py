"""The socket, and uvicorn on it."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import uvicorn

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.server.connection import Connection
from skillyard.server.guard import App
from skillyard.storage.finishing import finishing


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
    """Until it is cancelled. Requests under way then get a moment to end."""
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
        await finishing(serving)


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the host's."""
        yield
