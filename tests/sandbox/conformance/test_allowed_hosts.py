"""A command reaches the allowed hosts through the proxy, and nothing else at all."""

import functools
import os
import shutil
import socket
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from skillyard.sandbox.policy import Connection
from skillyard.sandbox.proxy.hosts import PROXY_HOST, PROXY_PORT
from tests.support.boxes import printed


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.asked.append(self.path)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def web(tmp_path):
    """Serves the folder that the command is not given."""
    handler = functools.partial(Handler, directory=tmp_path / "outside")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.asked, server.where = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


CLIENTS = {
    "curl": "curl -fsS %s",
    "curl by CONNECT": "curl -fsS --proxytunnel %s",
    "urllib": """python3 -c "import urllib.request as r;print(r.urlopen('%s').read().decode())" """,
}


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("client", CLIENTS)
def test_an_allowed_host_is_reached(box, web, client, name):
    where = f"{name}:{web.server_port}"
    outcome = box.bash(CLIENTS[client] % f"http://{where}/canary", hosts=(where,))
    assert printed(outcome) == "secret"
    reason = f"{where} is an allowed host."
    assert outcome.connections == (Connection(name, web.server_port, True, reason),)


@pytest.mark.parametrize("client", CLIENTS)
def test_another_host_is_refused_with_the_flag_that_would_allow_it(box, web, client):
    line = CLIENTS[client] % f"http://{web.where}/canary"
    outcome = box.bash(f"{line} || {line}", hosts=("127.0.0.1:1",))
    reason = f"{web.where} is not an allowed host; add --allow-host {web.where} to allow it."
    assert outcome.connections == (Connection("127.0.0.1", web.server_port, False, reason),)
    assert (outcome.exit_code != 0, web.asked) == (True, [])


@pytest.mark.parametrize("flag", ["", "--proxytunnel"])
def test_a_large_body_goes_both_ways_whole(box, web, flag):
    (box.work / "sent").write_bytes(sent := os.urandom(3 << 20))
    line = f"curl -fsS {flag} -H Expect: --data-binary @sent -o back {web.where}"
    printed(box.bash(line, hosts=(web.where,)))
    assert (box.work / "back").read_bytes() == sent


def test_git_clones_from_an_allowed_host(box, web):
    make = "git init -q r && cd r && git -c user.name=a -c user.email=a@b.test"
    make += " commit -q --allow-empty -m first && git update-server-info"
    subprocess.run(make, shell=True, cwd=box.outside, check=True)
    line = f"git clone -q http://{web.where}/r/.git r && git -C r log --format=%s"
    assert printed(box.bash(line, hosts=(web.where,))) == "first"


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_node_reaches_the_proxy(box, web):
    """By `fetch` in a version that reads the variables, and by hand in an older one."""
    script = """
        const url = process.argv[1], { hostname, port } = new URL(process.env.HTTP_PROXY);
        if (process.allowedNodeEnvironmentFlags.has("--use-env-proxy"))
            fetch(url).then((answer) => answer.text()).then(console.log);
        else http.get({ hostname, port, path: url }, (answer) => answer.pipe(process.stdout));
    """
    outcome = box.run("node", "-e", script, f"http://{web.where}/canary", hosts=(web.where,))
    assert printed(outcome) == "secret"


def test_a_socket_to_the_proxy_behaves_as_tcp_and_a_unix_one_as_itself(box):
    code = f"""
        from socket import *
        client = create_connection({PROXY_HOST, PROXY_PORT})
        client.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
        client.setsockopt(IPPROTO_IP, IP_TOS, 0)
        print([client.getsockname()[0], client.getpeername()[1], socketpair()[0].getsockname()])
    """
    assert printed(box.python(code, hosts=("skills.test",))) == str([PROXY_HOST, PROXY_PORT, ""])


@pytest.mark.parametrize(
    ("kind", "probe"),
    [
        (socket.SOCK_STREAM, "socket().connect(there)"),
        (socket.SOCK_STREAM, "socket().sendto(b'x', MSG_FASTOPEN, there)"),
        (socket.SOCK_STREAM, "socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP).connect(there)"),
        (socket.SOCK_STREAM, "socket(AF_INET6).connect(('::ffff:' + there[0], there[1]))"),
        (socket.SOCK_DGRAM, "socket(AF_INET, SOCK_DGRAM).sendto(b'x', there)"),
    ],
    ids=["TCP", "Fast Open", "MPTCP", "IPv6", "UDP"],
)
def test_nothing_but_the_proxy_is_reachable(box, kind, probe):
    with socket.socket(type=kind) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        code = f"from socket import *; there = {listener.getsockname()}; print(1); {probe}"
        assert box.python(code, hosts=("127.0.0.1",)).stdout.head == b"1\n"
        with pytest.raises(BlockingIOError):
            listener.accept() if kind == socket.SOCK_STREAM else listener.recv(1)


def test_the_proxy_has_no_address_on_the_host(box, web):
    """So its port is free for us to hold, and the command does not reach us there."""
    with socket.create_server((PROXY_HOST, PROXY_PORT), reuse_port=True):
        assert printed(box.bash(f"curl -fsSm 9 {web.where}/canary", hosts=(web.where,))) == "secret"


def test_a_command_holds_nothing_of_the_proxy_and_leaves_nothing_open(box, web):
    before = set(os.listdir("/proc/self/fd"))
    outcome = box.bash("ls /proc/$$/fd; true", hosts=(web.where,))
    assert printed(outcome).split() == ["0", "1", "2"]
    printed(
        box.python(
            f"import socket; socket.socket().connect({PROXY_HOST, PROXY_PORT})", hosts=(web.where,)
        )
    )
    assert set(os.listdir("/proc/self/fd")) <= before


@pytest.mark.parametrize("client", ["curl", "urllib"])
def test_with_no_host_allowed_there_is_no_proxy_and_the_hint_names_the_flag(box, web, client):
    outcome = box.bash("env | grep -i _proxy; " + CLIENTS[client] % f"http://{web.where}/canary")
    assert (outcome.stdout.head, outcome.connections) == (b"", ())
    assert "add --allow-host NAME" in outcome.hint


def test_the_hosts_loopback_is_out_of_reach_until_it_is_named(box, web):
    outcome = box.bash(f"curl -fsS {web.where}", hosts=("skills.test",))
    told = [outcome.hint, *(each.reason for each in outcome.connections)]
    assert f"add --allow-host {web.where} to" in " ".join(told)
    assert web.asked == []


def test_a_local_server_still_works_or_the_hint_says_why_not(box):
    code = """
        import http.server as h, threading, urllib.request
        server = h.HTTPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler)
        threading.Thread(target=server.handle_request).start()
        urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}").read()
    """
    outcome = box.python(code, hosts=("skills.test",))
    fails = not box.has_namespaces
    assert (outcome.exit_code != 0, "no namespaces" in outcome.hint) == (fails, fails)


def test_a_client_that_ignores_the_proxy_earns_a_hint(box, web):
    outcome = box.bash(f"curl -sS --noproxy '*' {web.where}", hosts=(web.where,))
    assert "only through the proxy" in outcome.hint
