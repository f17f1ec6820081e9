"""Logging in to a remote MCP server, and what a run does with the login."""

import asyncio
import queue
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest
from mcp.shared.auth import OAuthClientInformationFull

from skillyard import Scope, SkillyardError
from skillyard.core.mcp import OAuth, Server
from skillyard.tools.mcp.oauth import login
from tests.support import oauth_server
from tests.support.mcp_servers import mcp_call
from tests.support.rig import bash

ADD = mcp_call("sums", "add", a=1, b=2)
NEEDS_LOGIN = "skillyard mcp login sums"


def get(url, **options):
    return httpx2.get(url, trust_env=False, verify=False, **options)  # all is plain HTTP


@pytest.fixture(autouse=True)
def browsed(monkeypatch):
    """The browser is a client that follows redirects."""
    pages = []
    monkeypatch.setenv("BROWSER", "true")
    monkeypatch.setattr(
        "webbrowser.open", lambda url: (pages.append(url), get(url, follow_redirects=True))
    )
    return pages


@pytest.fixture
def sums(rig):
    with oauth_server.protected() as provider:
        rig.settings["mcp_servers"] = {"sums": {"url": provider.url}}
        yield provider


def log_in(url, show=print, paste=None, timeout_s=10, **oauth):
    server = Server(name="sums", url=url, oauth=OAuth(**oauth))
    asyncio.run(login(server, Scope(), show, paste, timeout_s))


def test_a_run_opens_no_browser_and_names_the_command(rig, sums, browsed):
    rig.run(ADD)
    assert rig.results[0].is_error and NEEDS_LOGIN in rig.texts[0]
    assert not (browsed or sums.clients or sums.calls)


def test_a_login_is_renewed_until_the_server_takes_it_back(rig, sums):
    log_in(sums.url)
    for refreshes in range(3):
        rig.run(ADD)
        assert (len(sums.calls), sums.refreshes) == (refreshes + 1, refreshes)
        sums.access.clear()
    sums.refresh.clear()
    rig.run(ADD)
    assert NEEDS_LOGIN in rig.texts[0]
    log_in(sums.url)
    rig.run(ADD)
    assert len(sums.calls) == 4


@pytest.mark.slow
def test_two_later_processes_share_one_refresh(sums):
    program = """if True:
        import asyncio, sys
        from skillyard.core.mcp import Server
        from skillyard.core.scope import Scope
        from skillyard.tools.mcp.oauth import auth_for
        print(flush=True), input()
        auth = auth_for(Server(name="sums", url=sys.argv[1]), Scope())
        print(asyncio.run(auth.get_access_token()))"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    both = [subprocess.Popen([sys.executable, "-c", program, sums.url], **pipes) for _ in "ab"]
    sums.lifetime = 1
    log_in(sums.url)
    sums.lifetime, sums.refresh_takes = 3600, 0.5
    time.sleep(1)
    for each in both:
        each.stdout.readline()
    for each in both:
        print(file=each.stdin, flush=True)
    assert [each.communicate(timeout=30)[0].strip() for each in both] == [sums.issued[2]] * 2
    assert sums.refreshes == 1


def test_tokens_are_in_one_private_file_and_nowhere_else(rig, sums, home):
    log_in(sums.url)
    (store,) = home.glob("logins/*/*")
    rig.run(mcp_call("sums", "whoami"), bash(f"cat {store}"))
    assert "You sent [redacted" in rig.texts[0]
    assert "exit code 1" in rig.texts[1].lower()
    assert [path.stat().st_mode & 0o777 for path in (store, store.parent)] == [0o600, 0o700]
    files = [path for path in home.rglob("*") if path.is_file()]
    for token in sums.issued:
        assert [path for path in files if token.encode() in path.read_bytes()] == [store]
        assert token not in str(rig.server.requests)


def test_a_login_is_for_one_scope_and_one_url(rig, sums):
    log_in(sums.url)
    rig.run(ADD, settings={"scope": Scope(user="other")})
    assert NEEDS_LOGIN in rig.texts[0]
    rig.run(ADD, settings={"mcp_servers": {"sums": {"url": f"{sums.url}?moved"}}})
    assert NEEDS_LOGIN in rig.texts[0]
    assert not sums.calls


def test_removing_a_server_forgets_its_login(rig, sums):
    del rig.settings["mcp_servers"]
    with rig.yard() as yard:
        yard.mcp.add("sums", url=sums.url)
    with rig.yard() as yard:
        yard.mcp.login("sums", print)
        rig.run(ADD)
        yard.mcp.remove("sums")
        yard.mcp.add("sums", url=sums.url)
    rig.run(ADD)
    assert len(sums.calls) == 1 and NEEDS_LOGIN in rig.texts[0]


def test_with_no_browser_the_last_address_is_pasted(rig, sums, monkeypatch, browsed):
    for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    shown = queue.Queue()

    def lines():
        yield "what?\n"
        yield shown.get() + "\n"  # the login page itself, by mistake
        yield f" {get(shown.get()).headers['location']} \n"
        yield ""

    log_in(sums.url, shown.put, lines().__next__)
    rig.run(ADD)
    assert sums.calls and not browsed


def test_a_login_that_is_declined_or_left_says_so(sums, monkeypatch):
    sums.declines = True
    with pytest.raises(SkillyardError, match="access_denied"):
        log_in(sums.url)
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    with pytest.raises(SkillyardError, match="Timed out"):
        log_in(sums.url, timeout_s=0.1)


def test_a_skills_server_logs_in_at_no_private_address_that_is_not_trusted(sums):
    def log_in_with(*hosts):
        server = Server(name="sums", skill="adder", url=sums.url, allow_hosts=hosts)
        asyncio.run(login(server, Scope(), print))

    with pytest.raises(SkillyardError, match=r"not an allowed host.*skillyard trust adder"):
        log_in_with()
    assert not sums.clients
    log_in_with("127.0.0.1")
    assert sums.issued


def test_a_configured_client_is_used_and_its_secret_is_not_stored(rig, home):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with oauth_server.protected(registers=False) as sums:
        with pytest.raises(SkillyardError, match=r"oauth\.clientId"):
            log_in(sums.url)
        given = {"client_id": "mine", "client_secret": "a-long-secret"}
        sums.clients["mine"] = OAuthClientInformationFull(
            **given,
            redirect_uris=[f"http://localhost:{port}/callback"],
            token_endpoint_auth_method="client_secret_post",
        )
        log_in(sums.url, **given, callback_port=port)
        sums.access.clear()
        rig.run(ADD, settings={"mcp_servers": {"sums": {"url": sums.url, "oauth": given}}})
    assert (len(sums.calls), sums.refreshes) == (1, 1)
    assert b"a-long-secret" not in next(home.glob("logins/*/*")).read_bytes()


@pytest.mark.packaging
def test_a_server_made_with_the_typescript_sdk(rig):
    install = ["npm", "install", "--prefix", ".", "@modelcontextprotocol/sdk@1.32.3"]
    subprocess.run(install, check=True, capture_output=True)
    script = shutil.copy(Path(oauth_server.__file__).with_suffix(".mjs"), ".")
    with subprocess.Popen(["node", script], stdout=subprocess.PIPE, text=True) as server:
        try:
            url, ask = server.stdout.readline().strip(), mcp_call("sums", "grant")
            rig.settings["mcp_servers"] = {"sums": {"url": url}}
            rig.run(ask)
            assert NEEDS_LOGIN in rig.texts[0]
            log_in(url)
            rig.run(ask)
            assert rig.texts == ["By login."]
            time.sleep(4)
            rig.run(ask)
            assert rig.texts == ["By refresh."]
        finally:
            server.kill()
        assert server.stdout.read().split() == ["login", "refresh"]
