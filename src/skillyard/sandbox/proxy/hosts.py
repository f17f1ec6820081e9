"""Reads `--allow-host` patterns, and says whether one covers a host. No I/O.

The variables that send a command's HTTP clients to the proxy.
"""

import ipaddress
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.http import is_loopback

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_NAME = re.compile(r"([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62}")
_NUMBER = re.compile(r"\d+|0x[0-9a-f]*")
_LONGEST_NAME = 253
PROXY_HOST, PROXY_PORT = "127.0.0.1", 61_080
"""Only a command knows this address: nothing listens there on the host. It is past the ports that
the kernel hands out, and none that a skill's own server is likely to want."""


class Pattern(msgspec.Struct, frozen=True):
    host: str
    """As `canonical` spells it, or that after `*.` for all the names below it."""
    port: int | None = None
    """None for every port."""

    def covers(self, host: str, port: int) -> bool:
        if self.port not in (None, port):
            return False
        return host.endswith(self.host[1:]) if self.host.startswith("*.") else host == self.host


def check_hosts(patterns: Iterable[str]) -> None:
    for pattern in patterns:
        parse_pattern(pattern)


def parse_pattern(text: str) -> Pattern:
    """NAME, NAME:PORT, *.NAME or an address. Of a URL, only the host and a spelled port count."""
    text = text.strip()
    if address := as_address(text):
        return Pattern(str(address))
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        name, port = parts.hostname or "", parts.port
        host = canonical(name.removeprefix("*."))
        is_wild = name.startswith("*.")
        is_range = as_address(host) and "://" not in text and parts.path.strip("/")
        if port == 0 or is_range or (is_wild and as_address(host)):
            raise ValueError(text)
    except ValueError:
        shown = re.sub(r"[^/]*@", "", text)  # A pasted URL may hold a password.
        raise bad_input(
            "host_invalid",
            f"{shown!r} is not a host that can be allowed.",
            "Give one --allow-host for each: example.com, example.com:8443, '*.example.com' or "
            "an IP address.",
        ) from None
    return Pattern(f"*.{host}" if is_wild else host, port)


def canonical(host: str) -> str:
    """The one spelling by which a host is compared, resolved and shown. Raises `ValueError`."""
    if address := as_address(host):
        return str(address)
    name = host.removesuffix(".").encode("idna").decode().lower()
    # A resolver takes 0x7f.1 and 2130706433 for addresses, so no name may end in a number.
    is_number = _NUMBER.fullmatch(name.rpartition(".")[2])
    if is_number or len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise ValueError(f"not a host: {host!r}")
    return name


def as_address(host: str) -> Address | None:
    """None for a name. An IPv4-mapped address is given as the IPv4 address that it reaches."""
    if "%" in host:  # A zone is free text.
        return None
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_local(host: str) -> bool:
    """Whether a canonical host means this machine, as every name under `localhost` does."""
    return is_loopback(host) or host.endswith(".localhost")


def names_loopback(patterns: Iterable[str]) -> bool:
    return any(is_local(parse_pattern(each).host) for each in patterns)


def authority(host: str, port: int | None) -> str:
    """As a URL or `--allow-host` spells them."""
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def proxy_variables(hosts: Iterable[str], *, has_own_loopback: bool) -> dict[str, str]:
    url = f"http://{PROXY_HOST}:{PROXY_PORT}"
    # A command can still call a server that it started, unless the user gave it the host's.
    own = "localhost,127.0.0.1,::1" if has_own_loopback and not names_loopback(hosts) else ""
    variables = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": own}
    variables |= {name.upper(): value for name, value in variables.items()}
    return variables | {"NODE_USE_ENV_PROXY": "1"}
