"""Decides which hosts and addresses a command may reach, and keeps the decisions. No I/O."""

import shlex
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, ip_network

from skillyard.sandbox.policy import Connection
from skillyard.sandbox.proxy.hosts import Address, authority, is_local, parse_pattern

MOST_DECISIONS = 100
"""Of each kind, so that what was allowed never crowds out a refusal."""

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# `is_global` calls these public, in some versions of Python or in all.
_INTERNAL = (
    *map(ip_network, ("2001::/23", "2002::/16")),  # Teredo and 6to4 lead to any IPv4 address.
    ip_network("192.0.0.0/24"),
    ip_network("168.63.129.16/32"),  # Azure's channel to a virtual machine's host.
)


def is_public(address: Address) -> bool:
    if address in _NAT64:
        address = IPv4Address(address.packed[-4:])
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    is_internal = any(address in network for network in _INTERNAL)
    return address.is_global and not address.is_multicast and not is_internal


class Refused(Exception):
    """Its text is the decision's reason."""


class Guard:
    def __init__(self, hosts: Iterable[str]) -> None:
        self.patterns = tuple(map(parse_pattern, hosts))
        self._decisions: dict[Connection, None] = {}

    @property
    def connections(self) -> tuple[Connection, ...]:
        return tuple(self._decisions)

    def check_name(self, host: str, port: int) -> None:
        """Comes before the name is resolved: a DNS query is itself a message to the outside."""
        if not self._covers(host, port):
            raise self._refusal(host, port, "is not an allowed host", to_allow=host)

    def admit(self, host: str, port: int, addresses: Sequence[Address]) -> list[Address]:
        """Those of an allowed host's addresses that are public, or that the user named."""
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
        if sum(each.allowed == decision.allowed for each in self._decisions) < MOST_DECISIONS:
            self._decisions[decision] = None
