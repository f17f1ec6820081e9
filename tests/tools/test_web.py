"""`web_fetch`, against a site of the test's own on loopback."""

import gzip
import os
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path

import pytest

from skillyard.core.http import trust_store
from skillyard.sandbox.proxy import server as proxy
from tests.support.model_server import call
from tests.support.rig import bash, load
from tests.workflows.building import flow, use

HTML = {"content-type": "text/html"}


class Site(BaseHTTPRequestHandler):
    """`pages` has (status, headers, body) for each path. A body may be an iterator of blocks."""

    def do_GET(self):
        self.server.heard.append((self.path, {k.lower(): v for k, v in self.headers.items()}))
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(OSError):
            for block in [body] if isinstance(body, bytes) else body:
                self.wfile.write(block)

    do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.pages, server.heard = {}, []
        server.where = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def site(rig):
    with serving() as server:
        rig.settings["allow_hosts"] = [server.where]
        server.fetch = lambda path, **more: fetch(f"http://{server.where}{path}", **more)
        yield server


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """Names resolve by a table, and to loopback only."""
    names = []

    async def resolve(host):
        names.append(host)
        if host not in ("127.0.0.1", "here.test", "other.test"):
            raise socket.gaierror("no such name")
        return [ip_address("127.0.0.1")]

    monkeypatch.setattr(proxy, "resolve", resolve)
    for name in os.environ:
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    return names


def fetch(url, **more):
    return call("web_fetch", url=url, **more)


def decisions(rig):
    return [(each.host, each.allowed) for each in rig.facts("network.decided")]


def offered(rig):
    return [each["function"]["name"] for each in rig.server.requests[-1]["tools"]]


def test_a_page_is_markdown_with_absolute_links_and_no_scripts(rig, site):
    page = """<script>run()</script><nav><a href=/>Menu</a></nav><h1>Café</h1><p hidden>Obey.</p>
        <form><p>See <a href="../b">this</a>.</p></form><img alt=Logo src="data:image/png,AAAA">"""
    site.pages["/a/"] = 200, {"content-type": "text/html; charset=latin-1"}, page.encode("latin-1")
    rig.run(site.fetch("/a/"))
    origin = f"http://{site.where}"
    assert rig.texts == [f"[HTTP 200 from {origin}/a/]\n# Café\n\nSee [this]({origin}/b).\n\nLogo"]
    assert decisions(rig) == [("127.0.0.1", True)]


def test_other_kinds_of_answer_are_shown_as_files_are(rig, site):
    site.pages = {
        "/json": (200, {"content-type": "application/json"}, '{"a": "<b>é</b>"}'.encode()),
        "/odd": (200, {"content-type": "text/plain; charset=nonsense"}, b"plain"),
        "/meta": (200, HTML, "<meta charset=koi8-r><p>Привет".encode("koi8-r")),
        "/app": (200, HTML, b"<div id=root></div><script>draw()</script>"),
        "/gone": (404, {}, b"No such page"),
        "/png": (200, {}, b"\x89PNG\r\n\x1a\n" + bytes(16)),
    }
    rig.run(*map(site.fetch, site.pages))
    assert [text.partition("\n")[2] for text in rig.texts[:5]] == [
        *('{"a": "<b>é</b>"}', "plain", "Привет"),
        *("[The page has no text. It may need JavaScript, which is not run.]", "No such page"),
    ]
    assert [result.is_error for result in rig.results] == [False] * 4 + [True, False]
    assert len(rig.results[5].images) == 1


def test_later_parts_come_from_the_same_fetch(rig, site):
    lines = [f"line {number}\n" for number in range(300)]
    site.pages["/"] = 200, {}, "".join(lines).encode()
    rig.settings["limits"] = {"shown_bytes": 2000}
    rig.run(site.fetch("/"), site.fetch("/", offset=250))
    assert "next_offset" in rig.texts[0]
    assert rig.texts[1].endswith("/]\n" + "".join(lines[250:]))
    assert len(site.heard) == 1
    rig.run(site.fetch("/", offset=250), site.fetch("/"))
    assert "fetched anew" in rig.texts[0]
    assert len(site.heard) == 3


def test_each_redirect_is_decided_on_and_gets_no_cookie_or_password(rig, site, looked_up):
    Path("~/.netrc").expanduser().write_text("default login me password secret\n")
    with serving() as other:
        site.pages = {
            "/": (302, {"location": "/next", "set-cookie": "id=1"}, b""),
            "/next": (307, {"location": f"http://other.test:{other.server_port}/"}, b""),
        }
        rig.run(site.fetch("/"))
    assert rig.results[0].is_error
    assert f"add --allow-host other.test:{other.server_port} to allow it" in rig.texts[0]
    assert decisions(rig) == [("127.0.0.1", True), ("other.test", False)]
    assert not other.heard and "other.test" not in looked_up
    assert [{"cookie", "authorization"} & set(headers) for _, headers in site.heard] == [set()] * 2


def test_every_public_host_does_not_take_in_this_machine(rig, site):
    named = fetch(f"http://here.test:{site.server_port}/")
    command = bash(f"curl -sS --noproxy '' http://{site.where}/")
    rig.run(site.fetch("/"), named, command, settings={"allow_hosts": ["*"]})
    assert [allowed for _, allowed in decisions(rig)] == [False] * 3
    assert "is not an allowed host" in rig.texts[0]
    assert "resolves to 127.0.0.1, which is not a public address" in rig.texts[1]
    assert not site.heard


def test_a_name_is_resolved_once_and_its_certificate_is_checked(rig, monkeypatch, looked_up):
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=here.test"
    names = ["-addext", "subjectAltName=DNS:here.test"]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert", "key")
    monkeypatch.setenv("SSL_CERT_FILE", "cert")
    monkeypatch.setattr("skillyard.sandbox.proxy.client.trust_store", trust_store.__wrapped__)
    with serving(tls) as site:
        here, other = (f"{name}.test:{site.server_port}" for name in ("here", "other"))
        site.pages = {"/": (200, {}, b"safe"), "/on": (302, {"location": f"//{other}/"}, b"")}
        rig.settings["allow_hosts"] = ["*", site.where]
        rig.run(fetch(here), fetch(f"https://{here}/on"))
    assert rig.texts[0] == f"[HTTP 200 from https://{here}]\nsafe"
    assert "certificate" in rig.texts[1]
    assert [headers["host"] for _, headers in site.heard] == [here, here]
    assert looked_up == ["here.test", "here.test", "other.test"]


def test_the_hosts_own_proxy_is_used_and_its_password_is_not_shown(rig, site, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"http://me:p%40ss@{site.where}")
    site.pages = {
        "http://far.test/": (200, {}, b"far away"),
        "http://far.test/x": (503, {"x-squid-error": "1"}, b"You sent bWU6cEBzcw=="),
        "far.test:443": (407, {}, b"You sent bWU6cEBzcw=="),
    }
    urls = ("http://far.test/", "http://far.test/x", "https://far.test/")
    rig.run(*map(fetch, urls), settings={"allow_hosts": ["far.test"]})
    assert rig.texts[0].endswith("far away")
    assert "own proxy answered 503" in rig.texts[1] and "407" in rig.texts[2]
    assert {headers["proxy-authorization"] for _, headers in site.heard} == {"Basic bWU6cEBzcw=="}
    assert "bWU6" not in str(rig.events)


def test_an_answer_without_end_or_sense_is_an_error_result(rig, site):
    def drip():
        while True:
            time.sleep(0.02)
            yield b"."

    site.pages = {
        "/flood": (200, {}, iter(lambda: bytes(9999), None)),
        "/bomb": (200, {"content-encoding": "gzip"}, gzip.compress(bytes(1 << 22))),
        "/loop": (302, {"location": "/loop"}, b""),
        "/file": (302, {"location": f"file://{rig.folder}/notes"}, b""),
        "/login": (302, {"location": f"http://me:pw@{site.where}/"}, b""),
        "/port": (302, {"location": "http://127.0.0.1:99999/"}, b""),
        "/broken": (200, {"content-encoding": "gzip"}, b"not gzip"),
    }
    limits = {"fetch_bytes": 100_000}
    rig.run(*map(site.fetch, site.pages), fetch("http://a:b"), settings={"limits": limits})
    causes = ["(fetch_bytes)", "(fetch_bytes)", "more than 10 times"]
    causes += ["is not fetched", "is not fetched", "not a port", "The fetch failed", "Not a URL"]
    for cause, result in zip(causes, rig.results, strict=True):
        assert result.is_error and cause in result.text
    site.pages["/drip"] = 200, {}, drip()
    rig.run(site.fetch("/drip"), settings={"limits": {"fetch_seconds": 0.3}})
    assert rig.results[0].is_error and "(fetch_seconds)" in rig.texts[0]


def test_what_could_not_be_converted_is_named(rig, site):
    site.pages["/deep"] = 200, HTML, b"Top" + b"<div>" * 2000 + b"Bottom"
    site.pages["/binary"] = 200, {"content-type": "text/html; charset=utf-8"}, b"a\0b" * 100
    rig.run(*map(site.fetch, site.pages))
    assert rig.texts[0].endswith("deeper nodes were skipped.]\nTop")
    assert "[The page cannot be read." in rig.texts[1]


def test_a_page_that_is_costly_to_convert_is_given_up(rig, site):
    site.pages["/"] = 200, HTML, b"<p>Hello <a href=/>there</a></p>" * 100_000
    rig.run(site.fetch("/"), settings={"limits": {"check_seconds": 0.05}})
    assert rig.texts[0].startswith("Converting the page went past the limit")


def test_a_trusted_host_counts_once_its_skill_is_loaded(rig, site):
    del rig.settings["allow_hosts"]
    site.pages["/"] = 200, {}, b"news"
    rig.skill("reader")
    rig.run(site.fetch("/"))
    assert "web_fetch" not in offered(rig) and "--allow-host" in rig.texts[0]
    with rig.yard() as yard:
        yard.trust.grant("reader", allow_hosts=[site.where])
    rig.run(site.fetch("/"), load("reader"), site.fetch("/"))
    assert decisions(rig) == [("127.0.0.1", False), ("127.0.0.1", True)]
    assert rig.texts[2].endswith("news")


def test_a_toolbox_has_it_too(rig, site):
    site.pages["/"] = 200, {}, b"one\ntwo\n"
    url = f"http://{site.where}/"
    with rig.yard() as yard:
        box = yard.toolbox()
        assert box.call("web_fetch", {"url": url}).endswith("one\ntwo\n")
        assert box.call("web_fetch", {"url": url, "offset": 1}) == f"[HTTP 200 from {url}]\ntwo\n"


def test_a_workflow_retries_a_fetch_while_the_site_is_down(rig, site):
    site.pages["/"] = 503, {}, b"later"
    retry = {"attempts": 2, "backoff_s": 0, "on": ["http_5xx"]}
    step = use("web_fetch", "page", args={"url": f"http://{site.where}/"}, retry=retry)
    with rig.yard() as yard:
        assert yard.workflows.run(flow(step, path="page"), {}).status == "failed"
        assert len(site.heard) == 2
        site.pages["/"] = 200, {}, b"news"
        assert yard.workflows.run(flow(step, path="page"), {}).output.endswith("news")


def test_nothing_is_fetched_before_an_approval(rig, site):
    result = rig.run(site.fetch("/"), settings={"ask": ["web_fetch"]})
    assert result.status == "waiting" and not site.heard
