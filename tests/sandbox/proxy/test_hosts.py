"""What `--allow-host` takes, and what each pattern covers."""

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.sandbox.proxy.hosts import Pattern, check_hosts, parse_pattern


@pytest.mark.parametrize(
    ("text", "host", "port"),
    [
        (" Skills.Test. ", "skills.test", None),
        ("skills.test:8443", "skills.test", 8443),
        ("*.skills.test:80", "*.skills.test", 80),
        ("https://me:pw@skills.test/a?b#c", "skills.test", None),
        ("skills.test/docs", "skills.test", None),
        ("http://127.0.0.1:8000/a", "127.0.0.1", 8000),
        ("bücher.test", "xn--bcher-kva.test", None),
        ("0::1", "::1", None),
        ("[::1]:80", "::1", 80),
        ("::ffff:10.0.0.1", "10.0.0.1", None),
    ],
)
def test_a_pattern_is_read_however_it_is_spelled(text, host, port):
    assert parse_pattern(text) == Pattern(host, port)


@pytest.mark.parametrize(
    "text",
    [
        *("", "**", "*.*", "*.", "a.*.test", "*.10.0.0.1", "a b", "a,b", "a..b", "x" * 64),
        *("a:0", "a:65536", "a:http", "10.0.0.0/8", "0x7f.1", "2130706433", "[::1", "fe80::1%lo"),
    ],
)
def test_what_is_no_host_is_bad_input(text):
    with pytest.raises(SkillyardError) as raised:
        check_hosts(["skills.test", text])
    assert (raised.value.code, raised.value.bad_input) == ("host_invalid", True)


def test_a_refused_url_is_shown_without_its_password():
    with pytest.raises(SkillyardError, match="'https://a:b' is not a host"):
        check_hosts(["https://me:secret@a:b"])


@pytest.mark.parametrize(
    ("text", "covered"),
    [
        ("a.test", ["a.test:80", "a.test:443"]),
        ("a.test:443", ["a.test:443"]),
        ("*.a.test", ["b.a.test:80", "c.b.a.test:80"]),
    ],
)
def test_a_pattern_covers_only_its_own(text, covered):
    asked = [("a.test", 80), ("a.test", 443), ("b.a.test", 80), ("c.b.a.test", 80)]
    asked += [("ba.test", 80), ("a.test.b", 80)]
    pattern = parse_pattern(text)
    assert [f"{host}:{port}" for host, port in asked if pattern.covers(host, port)] == covered
