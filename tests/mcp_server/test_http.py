"""/mcp: whose a session is, how many there may be, and what a remote caller is not shown."""

import asyncio
import socket
import subprocess
from contextlib import asynccontextmanager

import httpx2
import pytest
import uvicorn
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from skillyard.mcp_server import progress
from skillyard.mcp_server.http import Endpoint
from tests.mcp_server.clients import ERAS, call, links_of, over_http, text_of
from tests.support.rig import write_files
from tests.support.waiting import eventually, sleeper

pytestmark = pytest.mark.anyio

CLIENT = {"name": "test", "version": "1"}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": CLIENT}


def post(http, method, params=None, session=None, **headers):
    headers |= {"accept": "application/json"} | ({"mcp-session-id": session} if session else {})
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    return http.post("/mcp", json=body, headers=headers)


@asynccontextmanager
async def unguarded(rig, **bounds):
    """A client of an endpoint, which takes the header `token` as the guard's word."""
    endpoint = Endpoint(**bounds)

    async def app(scope, receive, send):
        state = {"yard": yard, "token_id": dict(scope["headers"])[b"token"].decode()}
        await endpoint({**scope, "state": state}, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    async with rig.yard() as yard, endpoint.running():
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with httpx2.AsyncClient(base_url=url, timeout=60, trust_env=False) as http:
                yield http
        finally:
            server.should_exit = server.force_exit = True
            await serving


@asynccontextmanager
async def on_client(http, token, era="stateless", query=""):
    """The official client of an `unguarded` endpoint."""
    headers = {**http.headers, "token": token}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as own:
        transport = streamable_http_client(f"{http.base_url}/mcp{query}", http_client=own)
        async with Client(transport, mode=ERAS[era]) as client:
            yield client


@pytest.mark.slow
def test_a_session_is_its_tokens_alone(served):
    own, other = served.start().api, served.client(served.token_for())
    assert post(served.client(), "initialize", HELLO).status_code == 401
    session = post(own, "initialize", HELLO).headers["mcp-session-id"]
    assert post(other, "tools/list", session=session).status_code == 404
    assert other.delete("/mcp", headers={"mcp-session-id": session}).status_code == 404
    assert post(own, "tools/list", session=session).json()["result"]["tools"]
    assert own.get("/mcp", headers={"mcp-session-id": session}).status_code == 405


@pytest.mark.slow
async def test_a_workspace_is_a_sessions_or_else_a_tokens_and_an_artifact_a_scopes(served):
    async def sees_it(token, era):
        async with over_http(served, token, era) as client:
            return not (await call(client, "read_file", path="a.txt")).is_error

    async with over_http(served.start(), era="sessions") as client:
        await call(client, "write_file", path="a.txt", text="mine")
        assert not await sees_it(served.token, "sessions")
        assert not await sees_it(served.token, "stateless")
    async with over_http(served) as client:
        [link] = links_of(await call(client, "write_file", path="a.txt", text="mine")).values()
    assert await sees_it(served.token, "stateless")
    assert not await sees_it(served.token_for(), "stateless")
    async with over_http(served, served.token_for(user="other")) as client:
        with pytest.raises(MCPError, match="There is no run"):
            await client.read_resource(link.uri)


@pytest.mark.slow
@pytest.mark.embedded
async def test_a_background_command_lasts_as_long_as_its_session(served):
    sleep, runs = sleeper()
    async with over_http(served.start(), era="sessions") as client:
        await call(client, "bash", command=f"echo up; {sleep}", background=True)
        answer = await call(client, "process", id="p1", wait_s=60)
        assert text_of(answer) == "up\n[Process p1 is running.]" and runs()
    assert not runs()


@pytest.mark.slow
async def test_nothing_goes_to_the_hosts_folders_and_none_of_them_is_named(rig, home, served):
    write_files(rig.skills, {"two words/broken/SKILL.md": ""})
    async with over_http(served.start()) as client:
        made = await call(client, "bash", command="echo made | tee a.txt")
        assert "Skipped the skill in 'broken'" in text_of(made)
        for blob in home.glob("blobs/*/*"):
            blob.unlink()
        with pytest.raises(MCPError, match="missing or was altered") as lost:
            await client.read_resource(links_of(made)["a.txt"].uri)
        said = client.instructions + made.model_dump_json() + str(lost.value)
    assert rig.folder.parent.name not in said
    assert not list(rig.folder.rglob("a.txt"))


@pytest.mark.slow
async def test_a_server_that_stops_cancels_a_call_and_says_so(rig, home, served):
    async with over_http(served.start()) as client:
        slow = asyncio.create_task(call(client, "bash", command="touch begun; sleep 600"))
        await asyncio.to_thread(eventually, lambda: list(home.glob("sessions/*/*/begun")))
        assert await asyncio.to_thread(served.stop) == 0
        with pytest.raises(MCPError, match="stopping"):
            await slow
    with rig.yard() as yard:
        assert [run.status for run in yard.runs.list()] == ["cancelled"]


async def test_the_session_idle_longest_makes_room_and_unused_ones_go_first(rig):
    sessions = {}

    async def open_as(*names):
        for name in names:
            answer = await post(http, "initialize", HELLO, token=name[0])
            sessions[name] = answer.headers["mcp-session-id"]

    async def alive():
        pings = {n: await post(http, "ping", session=s, token=n[0]) for n, s in sessions.items()}
        return [name for name, answer in pings.items() if answer.status_code != 404]

    async with unguarded(rig, sessions=4, sessions_a_token=3) as http:
        await open_as("b1", "a1", "a2", "a3")
        await post(http, "tools/call", {"name": "list_files"}, sessions["a1"], token="a")
        assert (await post(http, "tools/list", token="a")).status_code == 400  # takes no room
        assert await alive() == ["b1", "a1", "a2", "a3"]
        await open_as("a4")
        assert await alive() == ["b1", "a1", "a3", "a4"]
        await open_as("c1", "c2")
        assert await alive() == ["a1", "a4", "c1", "c2"]


async def test_a_session_at_work_is_never_ended_to_make_room(rig):
    begun, may_end = asyncio.Event(), asyncio.Event()

    async def work() -> None:
        begun.set()
        await may_end.wait()

    rig.settings["tools"] = [work]
    async with unguarded(rig, sessions=1) as http:
        session = (await post(http, "initialize", HELLO, token="a")).headers["mcp-session-id"]
        slow = asyncio.create_task(post(http, "tools/call", {"name": "work"}, session, token="a"))
        await begun.wait()
        assert (await post(http, "initialize", HELLO, token="b")).status_code == 429
        may_end.set()
        assert (await slow).status_code == 200


@pytest.mark.parametrize("era", ERAS)
async def test_a_long_call_reports_progress_and_only_then_is_a_huge_result_cut(
    rig, monkeypatch, era
):
    heard = asyncio.Event()

    async def work(size: int, waits: bool) -> str:
        if waits:
            await heard.wait()
        return "x" * size

    async def on_progress(progress, total, message):
        heard.set()

    async def text(size, waits):
        heard.clear()
        arguments = {"size": size, "waits": waits}
        return text_of(await client.call_tool("work", arguments, 60, on_progress))

    rig.settings |= {"tools": [work], "limits": {"shown_bytes": 4_000_000}}
    async with unguarded(rig) as http, on_client(http, "a", era) as client:
        monkeypatch.setattr(progress, "HEARTBEAT_S", 600)
        assert len(await text(1_100_000, waits=False)) == 1_100_000
        monkeypatch.setattr(progress, "HEARTBEAT_S", 0.02)
        assert await text(3, waits=True) == "xxx"
        assert "too large to stream" in await text(1_100_000, waits=True)


async def test_a_named_workspace_is_shared_by_name_within_a_token_and_outlasts_the_server(rig):
    async def sees_it(token, era, query=""):
        async with on_client(http, token, era, query) as client:
            return not (await call(client, "read_file", path="a.txt")).is_error

    async with unguarded(rig) as http, on_client(http, "a", query="?workspace=one") as client:
        await call(client, "write_file", path="a.txt", text="mine")
        assert await sees_it("a", "sessions", "?workspace=one")
        assert not await sees_it("a", "stateless", "?workspace=two")
        assert not await sees_it("a", "stateless")
        assert not await sees_it("b", "stateless", "?workspace=one")
    async with unguarded(rig) as http:
        http.headers["skillyard-workspace"] = "one"
        assert await sees_it("a", "stateless")
        http.headers["skillyard-workspace"] = "x" * 1_001
        assert (await post(http, "initialize", HELLO, token="a")).status_code == 400


TYPESCRIPT = """
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, token] = process.argv.slice(2);
async function connect(query = "") {
  const client = new Client({ name: "test", version: "1" });
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url + query), { requestInit }));
  return client;
}
const first = await connect("?workspace=w");
const options = { timeout: 14000, resetTimeoutOnProgress: true, onprogress: () => {} };
const command = "echo kept > a; sleep 15; echo slept";
const slow = first.callTool({ name: "bash", arguments: { command } }, undefined, options);
for (let n = 0; n < 105; n++) await (await connect()).close();
console.log((await slow).content[0].text);
await first.close();
const again = await connect("?workspace=w");
const read = await again.callTool({ name: "read_file", arguments: { path: "a" } });
console.log(read.content[0].text);
await again.close();
"""


@pytest.mark.packaging
def test_the_typescript_client_outlasts_its_time_out_and_never_ends_its_sessions(rig, served):
    (rig.folder / "client.mjs").write_text(TYPESCRIPT)
    install = ["npm", "install", "--prefix", ".", "@modelcontextprotocol/sdk@1.32.3"]
    subprocess.run(install, check=True, capture_output=True)
    command = ["node", "client.mjs", f"{served.start().url}/mcp", served.token]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "slept" in done.stdout and "kept" in done.stdout, done.stderr


async def test_an_idle_session_ends_and_makes_room(rig):
    async with unguarded(rig, sessions=1, idle_seconds=0.05) as http:
        session = (await post(http, "initialize", HELLO, token="a")).headers["mcp-session-id"]
        await asyncio.sleep(0.1)
        assert (await post(http, "tools/list", session=session, token="a")).status_code == 404
        assert (await post(http, "initialize", HELLO, token="b")).status_code == 200
