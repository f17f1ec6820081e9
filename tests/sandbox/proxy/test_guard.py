"""Which addresses may be reached. These are only values: no test here opens a socket."""

from contextlib import suppress
from ipaddress import ip_address

import pytest

from skillyard.sandbox.proxy.hosts import MOST_DECISIONS, HostGuard, Refused, is_public

PUBLIC, PRIVATE, LOOPBACK = map(ip_address, ("1.2.3.4", "10.0.0.5", "127.0.0.1"))


@pytest.mark.parametrize(
    "text",
    [
        *("0.0.0.0", "127.0.0.2", "10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.1.1"),
        *("100.64.0.1", "192.0.0.192", "224.0.0.1", "255.255.255.255"),
        *("::", "::1", "fe80::1", "fec0::1", "fd00::1", "ff02::1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::", "2001::1"),
    ],
)
def test_an_internal_address_is_not_public_in_any_wrapping(text):
    assert not is_public(ip_address(text))


@pytest.mark.parametrize("text", ["1.2.3.4", "2600::1", "64:ff9b::1.2.3.4"])
def test_an_outside_address_is_public(text):
    assert is_public(ip_address(text))


def test_a_name_is_reached_only_at_its_public_addresses():
    assert HostGuard(["a.test"]).admit("a.test", 443, [LOOPBACK, PUBLIC, PRIVATE]) == [PUBLIC]


def test_a_name_that_leads_inside_needs_its_address_named():
    with pytest.raises(Refused) as raised:
        HostGuard(["a.test", "10.0.0.5:80"]).admit("a.test", 443, [PRIVATE])
    assert str(raised.value) == (
        "a.test:443 resolves to 10.0.0.5, which is not a public address; "
        "add --allow-host 10.0.0.5 to allow it."
    )
    assert HostGuard(["a.test", "10.0.0.5"]).admit("a.test", 443, [PRIVATE]) == [PRIVATE]


def test_localhost_names_loopback_and_nothing_else():
    assert HostGuard(["localhost"]).admit("localhost", 80, [PRIVATE, LOOPBACK]) == [LOOPBACK]


@pytest.mark.parametrize(
    ("host", "port", "flag"),
    [("a.test", 443, "a.test"), ("a.test", 81, "a.test:81"), ("::1", 81, "'[::1]:81'")],
)
def test_the_flag_that_a_refusal_names_allows_it(host, port, flag):
    with pytest.raises(Refused) as raised:
        HostGuard([]).check_name(host, port)
    assert f"--allow-host {flag} " in str(raised.value)
    HostGuard([flag.strip("'")]).check_name(host, port)


def test_decisions_are_bounded_and_a_refusal_is_not_crowded_out():
    guard = HostGuard(["a.test"])
    with guard.watch() as decisions, suppress(Refused):
        for port in range(1, 2 * MOST_DECISIONS):
            guard.admit("a.test", port, [PUBLIC])
        guard.check_name("b.test", 80)
    assert [each.allowed for each in decisions] == [True] * MOST_DECISIONS + [False]


def test_a_star_allows_every_public_host_and_port():
    guard = HostGuard(["*"])
    for host in ("example.test", "a.b.example.test", str(PUBLIC)):
        guard.check_name(host, 2222)
        assert guard.admit(host, 2222, [PRIVATE, PUBLIC, LOOPBACK]) == [PUBLIC]


@pytest.mark.parametrize("host", ["localhost", "a.localhost", "127.0.0.1", "::1", "10.0.0.5"])
def test_a_star_allows_no_private_host(host):
    with pytest.raises(Refused):
        HostGuard(["*"]).check_name(host, 80)


def test_beside_a_star_a_private_address_must_be_named():
    with pytest.raises(Refused, match=r"add --allow-host 10\.0\.0\.5 "):
        HostGuard(["*"]).admit("wiki.test", 80, [PRIVATE])
    assert HostGuard(["*", "10.0.0.5"]).admit("wiki.test", 80, [PRIVATE]) == [PRIVATE]


def test_a_star_can_have_a_port():
    HostGuard(["*:443"]).check_name("example.test", 443)
    with pytest.raises(Refused):
        HostGuard(["*:443"]).check_name("example.test", 22)
