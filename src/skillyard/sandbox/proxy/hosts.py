"""Decides which hosts a command may reach, from the `--allow-host` patterns. No I/O."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.http import is_loopback
from skillyard.sandbox.policy import Connection

Address = IPv4Address | IPv6Address

PROXY_HOST, PROXY_PORT = "127.0.0.1", 61_080
"""The proxy's address as a command sees it; nothing listens there on the host. The port is above
those that the kernel hands out, and not one that a skill's own server is likely to want."""
MOST_DECISIONS = 100
"""How many allowed connections are recorded, and how many refused ones."""

_NAME = re.compile(r"([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62}")
_NUMBER = re.compile(r"\d+|0x[0-9a-f]*")
_LONGEST_NAME = 253
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# `is_global` calls these public, in some versions of Python or in all.
_INTERNAL = (
    *map(ip_network, ("2001::/23", "2002::/16")),  # Teredo and 6to4 lead to any IPv4 address.
    ip_network("192.0.0.0/24"),
    ip_network("168.63.129.16/32"),  # Azure's channel to a virtual machine's host.
)


class Pattern(msgspec.Struct, frozen=True):
    """A parsed `--allow-host` value."""

    host: str
    """A canonical host. With `*.` in front, every name below it. `*` alone is every public host."""
    port: int | None = None
    """None for every port."""

    def covers(self, host: str, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if self.host == "*":
            return is_public(address) if (address := as_address(host)) else not is_local(host)
        return host.endswith(self.host[1:]) if self.host.startswith("*.") else host == self.host


class Refused(Exception):
    """A connection that is not allowed. Its text says why, and which flag would allow it."""


class HostGuard:
    """Allows or refuses each connection of one sandbox, and records the decisions."""

    def __init__(self, hosts: Iterable[str]) -> None:
        self.patterns = tuple(map(parse_pattern, hosts))
        self._logs: dict[object, dict[Connection, None]] = {}

    @property
    def is_watched(self) -> bool:
        return bool(self._logs)

    @contextmanager
    def watch(self) -> Iterator[Collection[Connection]]:
        """Collect the decisions made meanwhile. Commands that run at once each get all of them."""
        log = self._logs.setdefault(key := object(), {})
        try:
            yield log
        finally:
            del self._logs[key]

    def check_name(self, host: str, port: int) -> None:
        """Refuse a name that is not allowed, before it is resolved: a DNS query can leak data."""
        if not self._covers(host, port):
            raise self._refusal(host, port, "is not an allowed host", to_allow=host)

    def admit(self, host: str, port: int, addresses: Sequence[Address]) -> list[Address]:
        """Return the addresses of an allowed host that are public, or that the user named."""
        usable = [
            address
            for address in addresses
            if is_public(address)
            or self._covers(str(address), port)
            or (address.is_loopback and is_local(host))
        ]
        if addresses and not usable:
            fault = f"resolves to {addresses[0]}, which is not a public address"
            raise self._refusal(host, port, fault, to_allow=str(addresses[0]))
        self._record(Connection(host, port, True, f"{authority(host, port)} is an allowed host."))
        return usable

    def _covers(self, host: str, port: int) -> bool:
        return any(pattern.covers(host, port) for pattern in self.patterns)

    def _refusal(self, host: str, port: int, fault: str, to_allow: str) -> Refused:
        pattern = shlex.quote(authority(to_allow, None if port in (80, 443) else port))
        reason = f"{authority(host, port)} {fault}; add --allow-host {pattern} to allow it."
        self._record(Connection(host, port, False, reason))
        return Refused(reason)

    def _record(self, decision: Connection) -> None:
        for log in self._logs.values():
            if sum(each.allowed == decision.allowed for each in log) < MOST_DECISIONS:
                log[decision] = None


def check_hosts(patterns: Iterable[str]) -> None:
    """Raise `host_invalid` unless each `--allow-host` value can be parsed."""
    for pattern in patterns:
        parse_pattern(pattern)


def parse_pattern(text: str) -> Pattern:
    """Parse NAME, NAME:PORT, *.NAME, * or an address. Of a URL, only the host and port count."""
    text = text.strip()
    if address := as_address(text):
        return Pattern(str(address))
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        name, port = parts.hostname or "", parts.port
        host = name if name == "*" else canonical(name.removeprefix("*."))
        is_wild = name.startswith("*.")
        is_range = as_address(host) and "://" not in text and parts.path.strip("/")
        if port == 0 or is_range or (is_wild and as_address(host)):
            raise ValueError(text)
    except ValueError:
        shown = re.sub(r"[^/]*@", "", text)  # A pasted URL may hold a password.
        raise bad_input(
            "host_invalid",
            f"{shown!r} is not a host that can be allowed.",
            "Give one --allow-host for each: example.com, example.com:8443, '*.example.com', "
            "an IP address, or '*' for every public host.",
        ) from None
    return Pattern(f"*.{host}" if is_wild else host, port)


def canonical(host: str) -> str:
    """Return the spelling by which a host is compared, resolved and shown, or raise ValueError."""
    if address := as_address(host):
        return str(address)
    name = host.removesuffix(".").encode("idna").decode().lower()
    # A resolver takes 0x7f.1 and 2130706433 for addresses, so no name may end in a number.
    is_number = _NUMBER.fullmatch(name.rpartition(".")[2])
    if is_number or len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise ValueError(f"not a host: {host!r}")
    return name


def as_address(host: str) -> Address | None:
    """Parse an IP address; None for a name. An IPv4-mapped one becomes its IPv4 address."""
    if "%" in host:  # A zone is free text.
        return None
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_public(address: Address) -> bool:
    if address in _NAT64:
        address = IPv4Address(address.packed[-4:])
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    is_internal = any(address in network for network in _INTERNAL)
    return address.is_global and not address.is_multicast and not is_internal


def is_local(host: str) -> bool:
    """Whether a canonical host means this machine, as every name under `localhost` does."""
    return is_loopback(host) or host.endswith(".localhost")


def names_loopback(patterns: Iterable[str]) -> bool:
    return any(is_local(parse_pattern(each).host) for each in patterns)


def authority(host: str, port: int | None) -> str:
    """Join a host and a port as a URL or `--allow-host` spells them."""
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def proxy_variables(
    hosts: Iterable[str], *, has_own_loopback: bool, port: int = PROXY_PORT
) -> dict[str, str]:
    """Return the variables that send a command's HTTP clients to the proxy."""
    url = f"http://{PROXY_HOST}:{port}"
    # A command can still call a server that it started, unless the user gave it the host's.
    own = "localhost,127.0.0.1,::1" if has_own_loopback and not names_loopback(hosts) else ""
    variables = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": own}
    variables |= {name.upper(): value for name, value in variables.items()}
    return variables | {"NODE_USE_ENV_PROXY": "1"}
