"""Finds the host's own proxy for a request, from HTTP_PROXY, HTTPS_PROXY and NO_PROXY."""

import base64
import contextlib
import ipaddress
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import getproxies_environment

import msgspec

from skillyard.sandbox.proxy.hosts import as_address, authority, is_local

_PORTS = {"http": 80, "https": 443}


class Upstream(msgspec.Struct, frozen=True):
    host: str
    port: int
    is_tls: bool
    credentials: tuple[tuple[bytes, bytes], ...]
    """The header that logs in to it, if it needs one."""


def upstream_for(host: str, port: int, *, is_tunnel: bool) -> Upstream | None:
    """Return the proxy to use, if any. No error quotes its URL, which may hold a password."""
    proxies = getproxies_environment()
    url = proxies.get("https" if is_tunnel else "http") or proxies.get("all")
    if not url or _is_exempt(host, port, proxies.get("no", "")):
        return None
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        usual_port = _PORTS[parts.scheme]
        proxy_port = parts.port or usual_port
    except (KeyError, ValueError):
        raise ValueError("the host's own proxy must be an http:// or https:// URL") from None
    pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    login = (b"Proxy-Authorization", b"Basic " + base64.b64encode(pair))
    credentials = (login,) if parts.username else ()
    return Upstream(parts.hostname or "", proxy_port, parts.scheme == "https", credentials)


def is_proxy_error(status: int, headers: Iterable[tuple[bytes, bytes]]) -> bool:
    """Whether an answer is the proxy's own page, which may quote our credentials for it."""
    return status == 407 or any(name.lower() == b"x-squid-error" for name, _ in headers)


def _is_exempt(host: str, port: int, no_proxy: str) -> bool:
    if is_local(host):  # To a proxy, that would mean its own.
        return True
    address = as_address(host)
    for entry in no_proxy.lower().replace(",", " ").split():
        suffix = f".{entry.lstrip('*.')}"
        if entry == "*" or any(f".{it}".endswith(suffix) for it in (host, authority(host, port))):
            return True
        with contextlib.suppress(ValueError):
            if address and address in ipaddress.ip_network(entry, strict=False):
                return True
    return False
