"""What the proxy passes on, byte for byte. Names resolve by a table, and to our own server only."""

import asyncio
import os
import socket
from ipaddress import ip_address

import pytest

from skillyard.sandbox.proxy import server as proxy
from skillyard.sandbox.proxy.hosts import HostGuard
from skillyard.sandbox.proxy.upstream import upstream_for

OK = "HTTP/1.1 200 OK\nContent-Length: 4\nConnection: keep-alive\n\nfine"
CREDENTIALS = "Proxy-Authorization: Basic bWU6cEBzcw=="


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    names = []

    async def resolve(host):
        names.append(host)
        if host != "here.test":
            raise socket.gaierror("no such name")
        return [ip_address("127.0.0.1")]

    monkeypatch.setattr(proxy, "resolve", resolve)
    for name in os.environ:
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    return names


@pytest.fixture
def exchange(monkeypatch):
    """Returns what the server heard and what the command was told. PORT is the server's."""

    async def run(request, *, hosts=("*.test", "127.0.0.1"), answer=OK, until="\n\n", via=None):
        heard = asyncio.Queue()

        async def on_connection(reader, writer):
            first = await reader.readuntil(wire(until))
            writer.write(wire(answer))
            writer.write_eof()
            heard.put_nowait(first + await reader.read())
            writer.close()

        def wire(text):
            return text.replace("PORT", port).replace("\n", "\r\n").encode()

        def text(data):
            return data.decode().replace(port, "PORT").replace("\r\n", "\n")

        async with await asyncio.start_server(on_connection, "127.0.0.1", 0) as server:
            port = str(server.sockets[0].getsockname()[1])
            if via:
                monkeypatch.setenv(via, f"http://me:p%40ss@127.0.0.1:{port}")
            ours, theirs = socket.socketpair()
            serving = asyncio.create_task(proxy.serve(ours, HostGuard(hosts)))
            reader, writer = await asyncio.open_connection(sock=theirs)
            writer.write(wire(request))
            told = text(await reader.read())
            writer.close()
            await serving
            was_stopped = (
                told.startswith(("HTTP/1.1 40", "HTTP/1.1 502")) and "own proxy" not in told
            )
            return "" if was_stopped and heard.empty() else text(await heard.get()), told

    return lambda *given, **more: asyncio.run(asyncio.wait_for(run(*given, **more), 20))


def test_a_name_is_resolved_once_and_its_server_gets_one_plain_request(exchange, looked_up):
    heard, told = exchange(
        "GET http://here.test:PORT?q HTTP/1.1\nHost: other.test\nProxy-Connection: on\nA: b\n\n"
        "GET http://other.test/ HTTP/1.1\n\n"
    )
    assert heard == "GET /?q HTTP/1.1\nHost: here.test:PORT\nA: b\nConnection: close\n\n"
    assert told == "HTTP/1.1 200 OK\nContent-Length: 4\nConnection: close\n\nfine"
    assert looked_up == ["here.test"]


def test_a_chunked_body_is_passed_on_to_its_end_and_no_further(exchange):
    head = "POST http://here.test:PORT/ HTTP/1.1\nTransfer-Encoding: chunked\n\n"
    heard, _ = exchange(f"{head}2;x\nhi\n0\n\nGET / HTTP/1.1\n\n", until="0\n\n")
    assert heard.endswith("Connection: close\n\n2\nhi\n0\n\n")


@pytest.mark.parametrize(
    ("version", "answer", "ending"),
    [
        ("1.0", "Transfer-Encoding: chunked\n\n2\nhi\n0\n\n", "OK\nConnection: close\n\nhi"),
        ("1.1", "\nhi", "\n\n2\nhi\n0\n\n"),
        pytest.param("1.1", "Content-Length: 9\n\nhi", "close\n\nhi", id="cut short"),
    ],
)
def test_an_answer_is_framed_as_its_client_can_read_it(exchange, version, answer, ending):
    request = f"GET http://here.test:PORT/é HTTP/{version}\n\n"
    heard, told = exchange(request, answer=f"HTTP/1.1 200 OK\n{answer}")
    assert heard.startswith("GET /%C3%A9 HTTP/1.1\n")
    assert told.endswith(ending)


def test_an_interim_answer_is_passed_on(exchange):
    head = "PUT http://here.test:PORT/ HTTP/1.1\nExpect: 100-continue\nContent-Length: 2\n\n"
    heard, told = exchange(f"{head}hi", answer=f"HTTP/1.1 100 Continue\n\n{OK}", until="hi")
    assert heard.endswith("\n\nhi")
    assert told.startswith("HTTP/1.1 100 Continue\n\nHTTP/1.1 200 OK\n")


def test_a_name_that_is_not_allowed_is_not_even_resolved(exchange, looked_up):
    heard, told = exchange("CONNECT here.test:PORT HTTP/1.1\n\n", hosts=["other.test"])
    assert told.startswith("HTTP/1.1 403 here.test:PORT is not an allowed host; add --allow-host")
    assert (heard, looked_up) == ("", [])


@pytest.mark.parametrize("via", [None, "HTTPS_PROXY"])
def test_an_allowed_name_that_leads_to_loopback_is_refused(exchange, via):
    heard, told = exchange("CONNECT here.test:PORT HTTP/1.1\n\n", hosts=["here.test"], via=via)
    assert (heard, told[:12]) == ("", "HTTP/1.1 403")
    assert told.endswith("add --allow-host 127.0.0.1:PORT to allow it.\n")


def test_a_name_that_does_not_resolve_is_a_bad_gateway(exchange):
    _, told = exchange("GET http://gone.test/ HTTP/1.1\n\n")
    assert told.startswith("HTTP/1.1 502 gone.test:80 could not be reached: no such name.")


@pytest.mark.parametrize(
    "head",
    [
        "GET / HTTP/1.1",
        "GET http://here.test:x/ HTTP/1.1",
        "TRACE http://here.test:PORT/ HTTP/1.1",
        "trace http://here.test:PORT/ HTTP/1.1",
        "GET http://here.test:PORT/ HTTP/1.1\nA: b\rC: d",
        "PUT http://here.test:PORT/ HTTP/1.1\nContent-Length: 1\nContent-Length: 2",
        "PUT http://here.test:PORT/ HTTP/1.0\nTransfer-Encoding: chunked",
        "PUT http://here.test:PORT/ HTTP/1.1\nContent-Length: -1",
        "PUT http://here.test:PORT/ HTTP/1.1\nContent-Length: 1\nTransfer-Encoding: chunked",
        pytest.param("GET http://here.test:PORT/ HTTP/1.1\nA: " + "b" * 70_000, id="long"),
    ],
)
def test_an_unclear_request_goes_nowhere(exchange, looked_up, head):
    _, told = exchange(f"{head}\n\n")
    assert (told[:12], looked_up) == ("HTTP/1.1 400", [])


def test_plain_http_goes_through_the_hosts_proxy(exchange):
    heard, told = exchange("GET http://far.test/a HTTP/1.1\n\n", via="HTTP_PROXY")
    assert heard == (
        f"GET http://far.test/a HTTP/1.1\nHost: far.test\nConnection: close\n{CREDENTIALS}\n\n"
    )
    assert told.endswith("fine")


def test_a_tunnel_goes_through_the_hosts_proxy(exchange):
    heard, told = exchange("CONNECT far.test:443 HTTP/1.1\n\nhello", via="HTTPS_PROXY")
    assert heard == f"CONNECT far.test:443 HTTP/1.1\nHost: far.test:443\n{CREDENTIALS}\n\nhello"
    assert told == "HTTP/1.1 200 Connection established\n\nfine"


@pytest.mark.parametrize("status", ["407 Who", "503 No\nX-Squid-Error: ERR_DNS_FAIL 0"])
@pytest.mark.parametrize("line", ["GET http://far.test/", "CONNECT far.test:443"])
def test_an_error_page_of_the_hosts_proxy_is_kept_from_the_command(exchange, line, status):
    page = f"HTTP/1.1 {status}\n\nYou sent {CREDENTIALS}"
    _, told = exchange(f"{line} HTTP/1.1\n\n", answer=page, via="ALL_PROXY")
    assert told.endswith(f"the host's own proxy answered {status[:3]}.\n")
    assert "Basic" not in told


@pytest.mark.parametrize(
    ("where", "no_proxy", "is_direct"),
    [
        ("b.a.test:443", "x.test, .a.test", True),
        ("ba.test:443", "a.test", False),
        ("a.test:443", "a.test:443", True),
        ("a.test:443", "a.test:80", False),
        ("a.test:443", "*", True),
        ("10.1.2.3:443", "10.0.0.0/8", True),
        ("localhost:443", "", True),
    ],
)
def test_no_proxy_says_what_is_reached_directly(monkeypatch, where, no_proxy, is_direct):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    host, port = where.split(":")
    assert (upstream_for(host, int(port), is_tunnel=True) is None) == is_direct
