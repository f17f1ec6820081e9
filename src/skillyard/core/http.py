"""What every HTTP request of Skillyard's shares: the client's set-up, and reading Retry-After."""

import functools
import ipaddress
import re
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from skillyard.core.errors import SkillyardError

if TYPE_CHECKING:
    import httpx2


_Client = TypeVar("_Client")


def async_client(url: str, read_seconds: float) -> "httpx2.AsyncClient":
    """Build a client for `url` alone: it follows no redirect."""
    import httpx2

    return _build(httpx2.AsyncClient, url, read_seconds, uses_tls=not url.startswith("http:"))


def sync_client(url: str, read_seconds: float) -> "httpx2.Client":
    """Build a client for a download that starts at `url`, and may be redirected to https."""
    import httpx2

    return _build(httpx2.Client, url, read_seconds, uses_tls=True)


def is_loopback(host: str) -> bool:
    """Whether `host` is `localhost` or a loopback address. Nothing is looked up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def retry_after(header: str, now: float) -> float | None:
    """Read a Retry-After header, in seconds or as a date, as the seconds to wait from `now`."""
    from email.utils import mktime_tz, parsedate_tz

    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", header):
        return float(header)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(header):
            return max(0.0, mktime_tz(date) - now)
    return None


def _build(kind: Callable[..., _Client], url: str, read_seconds: float, uses_tls: bool) -> _Client:
    import httpx2

    host = urlsplit(url).hostname or ""
    try:
        return kind(
            verify=trust_store() if uses_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # A request to this machine skips the proxy, which would take it to mean its own.
            trust_env=not (is_loopback(host) or host in ("0.0.0.0", "::")),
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
def trust_store() -> ssl.SSLContext:
    """Load the system's certificates, once: that costs more than all the rest of a client."""
    import httpx2

    return httpx2.create_ssl_context()
