"""How Skillyard sets up an HTTP client: whom it trusts, and when it uses a proxy."""

import functools
import ipaddress
import ssl
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from skillyard.core.errors import SkillyardError

if TYPE_CHECKING:
    import httpx2


_Client = TypeVar("_Client")


def async_client(url: str, read_seconds: float) -> "httpx2.AsyncClient":
    """For `url` alone: it follows no redirect."""
    import httpx2

    return _build(httpx2.AsyncClient, url, read_seconds, uses_tls=not url.startswith("http:"))


def sync_client(url: str, read_seconds: float) -> "httpx2.Client":
    import httpx2

    return _build(httpx2.Client, url, read_seconds, uses_tls=True)


def _build(kind: Callable[..., _Client], url: str, read_seconds: float, uses_tls: bool) -> _Client:
    import httpx2

    try:
        return kind(
            verify=_trust_store() if uses_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # A proxy's loopback is not ours, and it has no business with a local conversation.
            trust_env=not _is_loopback(urlsplit(url).hostname or ""),
            timeout=httpx2.Timeout(read_seconds, connect=15),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            headers={"user-agent": "skillyard"},
        )
    except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
        raise SkillyardError(
            "network_settings_invalid",
            f"The proxy or certificate settings cannot be used ({type(error).__name__}).",
            "Check HTTPS_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE. SOCKS needs socksio.",
        ) from None


@functools.cache
def _trust_store() -> ssl.SSLContext:
    """The system's, loaded once: it costs more than all the rest of a client."""
    import httpx2

    return httpx2.create_ssl_context()


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
