"""An HTTP client for requests that Skillyard makes for a model. It reaches only allowed hosts."""

import contextlib
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from skillyard.core.http import trust_store
from skillyard.sandbox.proxy.hosts import Address, HostGuard, authority, canonical
from skillyard.sandbox.proxy.server import CONNECT_S, admitted
from skillyard.sandbox.proxy.upstream import Upstream, is_proxy_error, upstream_for


def guarded_client(guard: HostGuard, read_seconds: float) -> httpx2.AsyncClient:
    """Build a client whose every request `guard` decides on, or else raises `Refused`.

    It follows no redirect, and keeps no cookie.
    """
    return httpx2.AsyncClient(
        transport=_Guarded(guard),
        trust_env=False,
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
        timeout=httpx2.Timeout(read_seconds, connect=CONNECT_S),
        headers={"user-agent": "skillyard"},
    )


class _Guarded(httpx2.AsyncBaseTransport):
    def __init__(self, guard: HostGuard) -> None:
        self._guard = guard
        # One for each name: a connection to an address proves only the name that it was made for.
        self._pools: dict[tuple[str, Upstream | None], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, is_tls = request.url, request.url.scheme == "https"
        try:
            host, port = canonical(url.raw_host.decode()), url.port or (443 if is_tls else 80)
            if not 0 < port < 1 << 16:
                raise ValueError(f"not a port: {port}")
            self._guard.check_name(host, port)
            upstream = upstream_for(host, port, is_tunnel=is_tls)
            addresses = await admitted(host, port, upstream, self._guard)
            pool = self._pool(host, upstream)
        except (OSError, ValueError) as error:
            raise httpx2.ConnectError(str(error)) from None
        if upstream:
            response = await pool.handle_async_request(request)
            if not is_tls and is_proxy_error(response.status_code, response.headers.raw):
                await response.aclose()
                raise httpx2.ProxyError(f"the host's own proxy answered {response.status_code}")
            return response
        *firsts, last = addresses
        for address in firsts:
            with contextlib.suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await pool.handle_async_request(_sent_to(address, host, request))
        return await pool.handle_async_request(_sent_to(last, host, request))

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    def _pool(self, host: str, upstream: Upstream | None) -> httpx2.AsyncHTTPTransport:
        if (key := (host, upstream)) not in self._pools:
            proxy = _proxy(upstream) if upstream else None
            self._pools[key] = httpx2.AsyncHTTPTransport(verify=trust_store(), proxy=proxy)
        return self._pools[key]


def _sent_to(address: Address, host: str, request: httpx2.Request) -> httpx2.Request:
    """Send by address, since a second lookup could give one that was never checked."""
    return httpx2.Request(
        request.method,
        request.url.copy_with(host=str(address)),
        headers=request.headers,
        stream=request.stream,
        extensions={**request.extensions, "sni_hostname": host},
    )


def _proxy(upstream: Upstream) -> httpx2.Proxy:
    url = f"{'https' if upstream.is_tls else 'http'}://{authority(upstream.host, upstream.port)}"
    return httpx2.Proxy(url, headers=upstream.credentials)
