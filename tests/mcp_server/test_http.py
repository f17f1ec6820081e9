"""/mcp: whose a session is, how many there may be, and what a remote caller is not shown."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import MCPError

from skillyard.mcp_server.http import Endpoint
from tests.mcp_server.clients import call, links_of, over_http, text_of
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

    transport = httpx2.ASGITransport(app)
    async with (
        rig.yard() as yard,
        endpoint.running(),
        httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http,
    ):
        yield http


def test_a_session_is_its_tokens_alone(served):
    own, other = served.start().api, served.client(served.token_for())
    assert post(served.client(), "initialize", HELLO).status_code == 401
    session = post(own, "initialize", HELLO).headers["mcp-session-id"]
    assert post(other, "tools/list", session=session).status_code == 404
    assert other.delete("/mcp", headers={"mcp-session-id": session}).status_code == 404
    assert post(own, "tools/list", session=session).json()["result"]["tools"]
    assert own.get("/mcp", headers={"mcp-session-id": session}).status_code == 405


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


@pytest.mark.embedded
async def test_a_background_command_lasts_as_long_as_its_session(served):
    sleep, runs = sleeper()
    async with over_http(served.start(), era="sessions") as client:
        await call(client, "bash", command=f"echo up; {sleep}", background=True)
        answer = await call(client, "process", id="p1", wait_s=60)
        assert text_of(answer) == "up\n[Process p1 is running.]" and runs()
    assert not runs()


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


async def test_a_server_that_stops_cancels_a_call_and_says_so(rig, home, served):
    async with over_http(served.start()) as client:
        slow = asyncio.create_task(call(client, "bash", command="touch begun; sleep 600"))
        await asyncio.to_thread(eventually, lambda: list(home.glob("sessions/*/*/begun")))
        assert await asyncio.to_thread(served.stop) == 0
        with pytest.raises(MCPError, match="stopping"):
            await slow
    with rig.yard() as yard:
        assert [run.status for run in yard.runs.list()] == ["cancelled"]


async def test_sessions_are_bounded_for_each_token_and_in_all(rig):
    async with unguarded(rig, sessions=3, sessions_a_token=2) as http:
        assert (await post(http, "tools/list", token="a")).status_code == 400  # takes no room
        answers = [await post(http, "initialize", HELLO, token=token) for token in "aaabc"]
        assert [each.status_code for each in answers] == [200, 200, 429, 200, 429]
        session = answers[0].headers["mcp-session-id"]
        await http.delete("/mcp", headers={"token": "a", "mcp-session-id": session})
        assert (await post(http, "initialize", HELLO, token="c")).status_code == 200


async def test_an_idle_session_ends_and_makes_room(rig):
    async with unguarded(rig, sessions=1, idle_seconds=0.05) as http:
        session = (await post(http, "initialize", HELLO, token="a")).headers["mcp-session-id"]
        await asyncio.sleep(0.1)
        assert (await post(http, "tools/list", session=session, token="a")).status_code == 404
        assert (await post(http, "initialize", HELLO, token="b")).status_code == 200
