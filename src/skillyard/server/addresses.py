"""Which Host and Origin a request may have. No I/O.

A page elsewhere can reach a server on loopback in two ways: by making its own name resolve to it,
which shows in Host, or by sending a request across origins, which shows in Origin.
"""

import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from skillyard.core.errors import bad_input

_PORTS = {"http": 80, "https": 443}


class Addresses:
    """`urls` are those under which clients know the server, as behind a proxy."""

    def __init__(self, urls: Sequence[str] = ()) -> None:
        self._origins = set()
        for url in urls:
            if not (origin := _origin(url.removesuffix("/"))):
                fix = "Give one such as https://skills.example.com, with no path."
                raise bad_input("url_invalid", f"The server cannot be at {url!r}.", fix)
            self._origins.add(origin)
        self._names = {"localhost", *(name for _, name, _ in self._origins)}

    def has_host(self, host: str) -> bool:
        """A bare address is always fine: no name can be rebound to become one."""
        if not (origin := _origin(f"http://{host}")):
            return False
        with suppress(ValueError):
            return bool(ipaddress.ip_address(origin[1]))
        return origin[1] in self._names

    def has_origin(self, origin: str, host: str) -> bool:
        parsed = _origin(origin)
        return parsed is not None and parsed in {*self._origins, _origin(f"http://{host}")}

    def is_https(self, host: str) -> bool:
        return _origin(f"https://{host}") in self._origins


def _origin(url: str) -> tuple[str, str, int] | None:
    with suppress(ValueError, KeyError):
        parts = urlsplit(url)
        if (
            parts.hostname
            and "@" not in url
            and url.lower() == f"{parts.scheme}://{parts.netloc}".lower()
        ):
            return parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme]
    return None
