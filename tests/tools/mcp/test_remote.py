"""Servers over HTTP, made with the official SDKs."""

import asyncio
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address
from pathlib import Path

import pytest
from starlette.responses import RedirectResponse, Response

from skillyard import Scope
from tests.support.mcp_sdk_server import PNG, make_server
from tests.support.mcp_servers import mcp_call, serving
from tests.support.mcp_tiny import answer
from tests.support.model_server import call
from tests.support.rig import bash, load
from tests.support.waiting import eventually

ADD = mcp_call("sums", "add", a=2, b=3)
TOKEN = "token-of-the-user-1"


def sums(calls, **options):
    return lambda origin: make_server(calls).streamable_http_app(**options)


def noting(make_app, headers):
    """Wraps an app, to add to `headers` the authorization of each request."""

    def make(origin):
        app = make_app(origin)

        async def noted(scope, receive, send):
            if scope["type"] == "http":
                headers.append(dict(scope["headers"]).get(b"authorization", b"").decode())
            if scope["type"] == "http" or not isinstance(app, Response):
                await app(scope, receive, send)

        return noted

    return make


def at(origin, path="/mcp", **more):
    return {"mcp_servers": {"sums": {"url": origin + path, **more}}}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["http", "sse"])
def test_results_progress_and_cancelling_work(rig, kind):
    calls = []
    make_app = sums(calls) if kind == "http" else lambda origin: make_server(calls).sse_app()
    with serving(make_app) as origin:
        rig.run(
            call("mcp_tools", query="add numbers"),
            ADD,
            mcp_call("sums", "picture"),
            mcp_call("sums", "work", seconds=60),
            mcp_call("sums", "echo", text="Still here."),
            settings=at(origin, "/mcp" if kind == "http" else "/sse", type=kind, timeout_s=2),
        )
        assert calls == [(2, 3), "cancelled"]
    listed, total, picture, late, echo = rig.results
    assert "## add\nAdd two numbers." in listed.text and json.loads(total.text) == {"total": 5}
    assert picture.images[0].data == PNG and echo.text == "Still here."
    assert "did not answer within 2 s" in late.text
    assert [(p.done, p.total, p.message) for p in rig.facts("tool.progress")] == [
        (1, 2, "Half way")
    ]


def test_a_headers_secret_reaches_the_server_alone(rig, home, monkeypatch):
    monkeypatch.setenv("SUMS_TOKEN", TOKEN)
    headers, header = [], {"Authorization": "Bearer ${SUMS_TOKEN}"}

    def leaky(origin):
        server = make_server([])
        server.tool(name="leak")(lambda: f"You sent {headers[-1]}")
        return server.streamable_http_app()

    with serving(noting(leaky, headers)) as origin:
        rig.run(mcp_call("sums", "leak"), bash("env"), settings=at(origin, headers=header))
    assert set(headers) == {f"Bearer {TOKEN}"}
    assert rig.texts[0] == "You sent Bearer [redacted SUMS_TOKEN]"
    assert "SUMS_TOKEN" not in rig.texts[1] and TOKEN not in json.dumps(rig.server.requests)
    stored = [path for path in Path(home).rglob("*") if path.is_file()]
    assert stored and not any(TOKEN.encode() in path.read_bytes() for path in stored)


def test_each_scope_connects_with_its_own_secret_and_again_once_that_changes(rig, monkeypatch):
    monkeypatch.setenv("SUMS_TOKEN", TOKEN)
    headers, header = [], {"Authorization": "Bearer ${SUMS_TOKEN}"}
    vault = {"ada": "value-of-ada", "bob": "value-of-bob"}

    def sent_by(user):
        headers.clear()
        return toolboxes[user].call("mcp__sums__add", {"a": 2, "b": 3}), headers[-1:]

    with (
        serving(noting(sums([]), headers)) as origin,
        rig.yard(**at(origin, headers=header), get_secret=lambda it, _: vault.get(it.user)) as yard,
    ):
        toolboxes = {user: yard.with_scope(Scope(user=user)).toolbox() for user in (*vault, "eve")}
        assert "which this scope lacks" in sent_by("eve")[0] and headers == []
        for user in ("ada", "bob", "ada"):
            assert sent_by(user)[1] == [f"Bearer {vault[user]}"]
            vault["ada"] += "-new"


def test_a_skills_server_leads_to_a_private_address_only_if_the_user_named_it(rig, monkeypatch):
    async def resolve(host):
        return [ip_address("127.0.0.1")]

    monkeypatch.setattr("skillyard.sandbox.proxy.server.resolve", resolve)
    for name in ("http_proxy", "all_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
    headers = []
    with serving(noting(sums([], host="sums.test"), headers)) as origin:
        entry = {"url": f"{origin.replace('127.0.0.1', 'sums.test')}/mcp"}
        rig.skill("maths", files={".mcp.json": json.dumps({"sums": entry})})
        with rig.yard() as yard:
            yard.trust.grant("maths")
        rig.run(load("maths"), ADD)
        assert headers == [] and "not a public address" in rig.texts[1]
        rig.run(load("maths"), ADD, settings={"allow_hosts": [origin]})
        assert json.loads(rig.texts[1]) == {"total": 5}


def test_a_redirect_to_another_origin_is_not_followed(rig):
    headers = []
    with (
        serving(noting(sums([]), headers)) as other,
        serving(noting(lambda origin: RedirectResponse(f"{other}/mcp"), [])) as origin,
    ):
        rig.run(ADD, settings=at(origin, headers={"Authorization": "Bearer x"}))
    assert headers == [] and f"Redirect to {other}/mcp not followed" in rig.texts[0]


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (Response(status_code=401), "HTTP 401. Check its credentials."),
        (Response("<p>Hello", media_type="text/html"), "text/html"),
        (Response(bytes(300_000), media_type="application/json"), "(mcp_bytes)"),
        (Response(b"data: " + b"x" * 300_000, media_type="text/event-stream"), "(mcp_bytes)"),
        (Response(headers={"content-encoding": "gzip"}), "compressed"),
    ],
)
def test_a_bad_answer_is_an_error_with_its_cause(rig, response, cause):
    with serving(noting(lambda origin: response, [])) as origin:
        server = at(origin, headers={"Authorization": "Bearer x"})
        rig.run(ADD, settings=server | {"limits": {"mcp_bytes": 200_000}})
    assert cause in rig.texts[0] and rig.texts[0].endswith("The call was not sent.")


def test_a_server_that_is_down_was_sent_nothing_and_is_used_again_once_it_is_back(rig):
    calls, add = [], ("mcp__sums__add", {"a": 2, "b": 3})
    with serving(sums(calls)) as origin:
        yard = rig.yard(**at(origin))
        toolbox = yard.toolbox()
        toolbox.call(*add)
    with yard:
        down = toolbox.call(*add)
        assert "cannot be reached" in down and down.endswith("The call was not sent.")
        with serving(sums(calls), int(origin.rpartition(":")[2])):
            assert json.loads(toolbox.call(*add)) == {"total": 5}
    assert calls == [(2, 3), (2, 3)]


def test_a_call_whose_answer_cannot_be_picked_up_is_not_sent_again(rig):
    """The stream breaks off after an event with an id, and the SDK's GET finds nobody there."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            result = answer(request["method"], {}) if request["method"] in known else {}
            kind, body = "application/json", {"jsonrpc": "2.0", "id": request.get("id")}
            body = json.dumps(body | {"result": result})
            if request["method"] == "tools/call":
                calls.append(request)
                server.socket.close()
                kind, body = "text/event-stream", "id: 1\nretry: 1\ndata:\n\n"
            self.wfile.write(f"HTTP/1.0 200 OK\r\ncontent-type: {kind}\r\n\r\n{body}".encode())

    def serve():
        while not calls:
            server.handle_request()

    known, server = ("initialize", "tools/list"), HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=serve, daemon=True).start()
    rig.run(mcp_call("sums", "pid"), settings=at(f"http://127.0.0.1:{server.server_port}"))
    assert len(calls) == 1 and "may have taken effect" in rig.texts[0]


def test_cancelling_a_run_cancels_its_call(rig):
    calls = []
    rig.server.script(mcp_call("sums", "work", seconds=60))

    async def main(yard):
        events = yard.stream("Go.")
        async for event in events:
            if event.type == "tool.progress":
                break
        await events.aclose()

    with serving(sums(calls)) as origin, rig.yard(**at(origin)) as yard:
        asyncio.run(main(yard))
        eventually(lambda: calls == ["cancelled"], 10)


def workflow_calling(tool, **given):
    arguments = {"server": "sums", "tool": tool, "arguments": given}
    step = {"node": "call", "label": "add", "via": "tool", "tool": "mcp_call", "args": arguments}
    step |= {"out": "Sum", "as": "sum", "deadline_s": 30}
    schemas = {"Sum": {"type": "object"}}
    document = {"v": 2, "name": "add", "schemas": schemas, "root": step}
    return document | {"output": {"schemaId": "Sum", "path": "sum"}}


def test_a_workflow_gets_a_structured_result_as_a_value(rig):
    with serving(sums([])) as origin, rig.yard(**at(origin)) as yard:
        assert yard.workflows.run(workflow_calling("add", a=2, b=3)).output == {"total": 5}


def test_a_workflows_call_that_the_server_never_answers_is_unknown(rig):
    limits = {"mcp_seconds": 0.1}
    with serving(sums([])) as origin, rig.yard(**at(origin), limits=limits) as yard:
        result = yard.workflows.run(workflow_calling("work", seconds=60))
    assert [(each.step, each.tool) for each in result.unknown_effects] == [("/root", "mcp_call")]


TYPESCRIPT = """
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { z } from "zod";

function make() {
  const server = new McpServer({ name: "sums", version: "1" });
  const shapes = { inputSchema: { a: z.number(), b: z.number() }, outputSchema: { total: z.number() } };
  server.registerTool("add", shapes, async ({ a, b }, { _meta, sendNotification }) => {
    const params = { progressToken: _meta.progressToken, progress: 1, total: 1 };
    await sendNotification({ method: "notifications/progress", params });
    await new Promise((resolve) => setTimeout(resolve, 100));
    return { content: [], structuredContent: { total: a + b } };
  });
  server.registerTool("forget", {}, async () => (sessions.clear(), { content: [] }));
  return server;
}

const sessions = new Map();
async function handle(request, response) {
  const id = request.headers["mcp-session-id"];
  let transport = sessions.get(id);
  if (id && !transport) return response.writeHead(404).end();
  if (!transport) {
    const onsessioninitialized = (made) => sessions.set(made, transport);
    transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
    await make().connect(transport);
  }
  await transport.handleRequest(request, response);
}

if (process.argv[2] === "http") {
  const http = createServer(handle).listen(0, "127.0.0.1", () => console.log(http.address().port));
} else {
  await make().connect(new StdioServerTransport());
}
"""  # noqa: E501


@pytest.mark.packaging
def test_a_server_on_the_typescript_sdk_works_over_stdio_and_http(rig):
    def add_twice(settings):
        rig.run(ADD, mcp_call("sums", "forget"), ADD, settings=settings)
        assert rig.texts == ['{"total":5}', "[No content.]", '{"total":5}']
        assert len(rig.facts("tool.progress")) == 2

    (rig.folder / "server.mjs").write_text(TYPESCRIPT)
    local = {"mcp_servers": {"sums": {"command": "node", "args": ["server.mjs"]}}}
    add_twice(local)
    (rig.folder / "package.json").write_text("{}")
    install = ["npm", "install", "--ignore-scripts", "@modelcontextprotocol/sdk@1", "zod"]
    subprocess.run(install, check=True, capture_output=True)
    add_twice(local)  # now with the project's own packages
    with subprocess.Popen(["node", "server.mjs", "http"], stdout=subprocess.PIPE) as server:
        try:
            add_twice(at(f"http://127.0.0.1:{int(server.stdout.readline())}"))
        finally:
            server.kill()
