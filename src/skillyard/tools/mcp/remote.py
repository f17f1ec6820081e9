"""The transport to a remote server. The SDK follows a redirect only within the server's origin."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, cast

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from skillyard.core.http import async_client
from skillyard.core.mcp import Server
from skillyard.core.scope import Scope
from skillyard.sandbox.proxy.client import guarded_client
from skillyard.sandbox.proxy.hosts import HostGuard
from skillyard.tools.mcp.link import Link, failed
from skillyard.tools.mcp.oauth import auth_for

_IDLE_S = 24 * 3600
"""The read time-out. A stream may be silent for long, and each request has its own limit."""


@asynccontextmanager
async def remote(
    server: Server, scope: Scope, guard: HostGuard | None, link: Link
) -> AsyncIterator[Any]:
    """Give the SDK's pair of streams. With a `guard`, each request must pass it."""

    async def watch(response: httpx2.Response) -> None:
        if response.request.method == "POST" or server.transport == "sse":
            link.status = None if response.is_success else response.status_code
        if response.headers.get("content-encoding", "identity") != "identity":
            raise link.end(failed("It compressed its answer, although it was asked not to."))
        response.stream = _Counted(cast(httpx2.AsyncByteStream, response.stream), link)

    async def prepare(request: httpx2.Request) -> None:
        if client.auth and (token := request.headers.get("authorization", "").partition(" ")[2]):
            link.token = token
        request.headers["accept-encoding"] = "identity"  # so that what is counted is its real size

    client = guarded_client(guard, _IDLE_S) if guard else async_client(server.url, _IDLE_S)
    client.event_hooks["request"].append(prepare)
    client.event_hooks["response"].append(watch)
    client.headers.update({name: it.strip() for name, it in server.headers.items() if it.strip()})
    if "authorization" not in client.headers:
        client.auth = auth_for(server, scope)
    async with AsyncExitStack() as stack:
        if server.transport == "sse":
            transport = sse_client(
                server.url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=None
            )
        else:
            transport = streamable_http_client(
                server.url,
                http_client=await stack.enter_async_context(client),
                max_sse_event_size=None,
                keep_open_on_network_error=True,
            )
        yield await stack.enter_async_context(transport)


class _Counted(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, link: Link) -> None:
        self._stream, self._link = stream, link

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._link.count(chunk)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
