"""Who gets in, what they can see, and what they can ask for."""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillyard import SkillyardError
from skillyard.server import policy
from skillyard.server.app import create_routes
from skillyard.server.guard import Addresses, Rates
from skillyard.server.policy import file_name
from tests.server.test_runs import code
from tests.support.model_server import call, say
from tests.support.rig import bash
from tests.support.served import events_in
from tests.support.waiting import eventually

OPEN = re.compile("/health|/signin|/signout|/static/.*")


def every_route():
    """From the router itself, so that a new route is walked without anybody adding it here."""
    for route in create_routes(None).routes:
        for method in route.methods - {"OPTIONS"}:
            yield method, route.path_format
    yield from (("POST", "/mcp"), ("GET", "/mcp"), ("DELETE", "/mcp"))


@pytest.mark.slow
def test_every_route_needs_a_token_and_hides_another_scopes_things(rig, served):
    rig.bot("secret-bot")
    api = served.start().api
    rig.server.script(call("write_file", path="secret.txt", text="secret"), say("secret"))
    upload = api.post("/v1/uploads", files={"file": ("secret.csv", b"x")}).json()["upload_id"]
    run = served.run("secret", bot="secret-bot")
    api.put("/v1/memory", json={"key": "secret", "text": "secret"}).raise_for_status()
    schedule = {"prompt": "secret", "every": "1d", "id": "secret-job"}
    api.post("/v1/schedules", json=schedule).raise_for_status()
    ids = run | {"name": "secret-bot", "schedule_id": "secret-job", "path": "secret.txt"}
    bodies = {"resolve": {"how": "fail"}, "answer": {"text": "Yes."}, "trust": {"digest": "a"}}
    bodies["messages"] = {"text": "Hello."}
    bodies["secret-job"] = {"prompt": "Go.", "every": "1d", "bot": "secret-bot"}

    def state():
        lists = ("runs", "sessions", "bots", "memory", "schedules")
        return [api.get(f"/v1/{each}").json() for each in lists]

    before, other = state(), served.client(served.token_for(True, tenant="other"))
    strangers = [served.client(), served.client("sky_unknown")]
    routes = [(method, path) for method, path in every_route() if not OPEN.fullmatch(path)]
    assert len(routes) > 45
    for method, template in routes:
        path = re.sub(r"\{(\w+)\}", lambda name: ids.get(name[1], "x"), template)
        for stranger in strangers:
            assert code(stranger.request(method, path)) == (401, "unauthorized"), (method, path)
        if template != "/mcp":
            body = {} if method == "PATCH" else bodies.get(path.rpartition("/")[2], {})
            answer = other.request(method, path, json=body)
            if "{" in template:
                assert answer.status_code == 404, (method, path, answer.text)
            elif template != "/v1/openapi.json":
                assert "secret" not in answer.text and run["run_id"] not in answer.text, path
    for named in ({"files": [upload]}, {"session_id": run["session_id"]}, {"bot": "secret-bot"}):
        assert other.post("/v1/runs", json={"prompt": "Go.", **named}).status_code == 404
    assert other.put("/v1/schedules/secret-job", json={"prompt": "Go.", "every": "1h"}).is_success
    assert other.delete("/v1/memory?key=secret").status_code == 404
    assert state() == before


@pytest.mark.slow
def test_a_token_is_shown_once_stored_hashed_and_can_be_revoked(rig, served, home):
    first = served.start().token
    served.stop()
    served.token = None
    assert served.start().token is None
    assert not any(first.encode() in path.read_bytes() for path in home.glob("ledger.db*"))

    made = rig.json("token", "create", "ci", "--user", "u")
    listed = rig.json("token", "list")["tokens"]
    assert [(each["name"], each["scope"]["user"]) for each in listed][1] == ("ci", "u")
    assert made["token"] not in str(listed)
    assert served.client(made["token"]).get("/v1/runs").status_code == 200
    rig.json("token", "revoke", made["token_id"])
    assert served.client(made["token"]).get("/v1/runs").status_code == 401
    assert served.client(first).get("/v1/runs").status_code == 200


@pytest.mark.slow
def test_revoking_a_token_ends_its_open_requests_and_no_others(rig, served):
    made, hold = rig.json("token", "create"), threading.Event()
    api, doomed = served.start().client(served.token_for()), served.client(made["token"])
    rig.server.script(lambda _: hold.wait(60) and say("Done."))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(doomed.post, "/v1/runs?wait=60", json={"prompt": "Go."})
        [run] = eventually(lambda: api.get("/v1/runs").json()["runs"])
        url = f"/v1/runs/{run['run_id']}/events"
        with doomed.stream("GET", url) as ended, api.stream("GET", url) as kept:
            rig.json("token", "revoke", made["token_id"])
            assert [*events_in(ended)][-1][1]["error"]["code"] == "unauthorized"
            assert code(waiting.result()) == (401, "unauthorized")
            hold.set()
            assert [*events_in(kept)][-1][1]["data"]["output"] == "Done."


@pytest.mark.parametrize(
    ("host", "known"),
    [
        *((host, True) for host in ("localhost:80", "LOCALHOST", "127.0.0.1:1", "[::1]:8765")),
        *((host, True) for host in ("192.0.2.7:8765", "yard.example", "yard.example:443")),
        *((host, False) for host in ("", "evil.example", "localhost.evil.example", "a@localhost")),
        *((host, False) for host in ("127.0.0.1.evil.example", "localhost/x", "localhost:x", "[")),
    ],
)
def test_a_host_is_an_address_or_a_name_that_the_server_was_given(host, known):
    assert Addresses(["https://yard.example/"]).has_host(host) == known


@pytest.mark.parametrize(
    ("origin", "known"),
    [
        *((origin, True) for origin in ("http://localhost:8765", "https://yard.example")),
        *((origin, False) for origin in ("null", "", "http://localhost:9999", "file://")),
        *((origin, False) for origin in ("http://yard.example", "https://localhost:8765")),
    ],
)
def test_an_origin_is_the_servers_own(origin, known):
    assert Addresses(["https://yard.example"]).has_origin(origin, "localhost:8765") == known


@pytest.mark.slow
def test_the_server_applies_those_checks(served):
    api = served.start().api
    assert code(api.get("/v1/runs", headers={"host": "evil.example"})) == (403, "host_refused")
    assert code(api.get("/v1/runs", headers={"origin": "http://a.example"})) == (
        403,
        "origin_refused",
    )


@pytest.mark.slow
def test_a_request_can_tighten_the_policy_and_cannot_loosen_it(rig, served):
    (rig.folder / "own").mkdir()
    on_the_host = rig.run(workspace=rig.folder / "own").session_id
    api = served.start("--disable-tool", "write_file", "--max-rounds", "5").api
    for fields, status in [
        *(({name: "x"}, 400) for name in ("base_url", "sandbox", "workspace", "out", "env")),
        ({"allow_hosts": ["a.example"]}, 400),
        ({"files": [str(rig.folder / "server.log")]}, 404),
        ({"limits": {"rounds": 6}}, 403),
        ({"max_cost": 0}, 400),
        ({"model": "anthropic:other"}, 403),
        ({"model": "local:/a/file.gguf"}, 403),
        ({"session_id": on_the_host}, 403),
    ]:
        for path, more in (("runs", {}), ("schedules", {"every": "1h"})):
            answer = api.post(f"/v1/{path}", json={"prompt": "Go.", **fields, **more})
            assert answer.status_code in (status, 400 if "files" in fields else status), fields
    hook = {"prompt": "Go.", "every": "1h", "webhook": "http://127.0.0.1/"}
    assert api.post("/v1/schedules", json=hook).status_code == 400
    manifest = "version: 1\nname: a\nmodel: local:/a/file.gguf"
    assert code(api.post("/v1/bots", json={"manifest": manifest})) == (403, "forbidden")
    as_path = api.post("/v1/workflows/check", json={"document": str(rig.folder / "a.yaml")})
    assert "Cannot read" not in as_path.text and not as_path.json().get("valid")

    rig.server.script(bash("true"), say("Done."))
    run = served.run(disable_tools=["bash"], limits={"rounds": 1}, model="openai-chat:small")
    sent = rig.server.requests[-1]
    assert not {"bash", "write_file"} & {each["function"]["name"] for each in sent["tools"]}
    assert (sent["model"], run["error"]["reason"]) == ("small", "rounds")


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"max_cost": 0.5}, 0.5),
        ({"max_cost": 0.5, "limits": {"cost_usd": 0.25}}, 0.25),
        ({"max_cost": 1.5}, "forbidden"),
        ({}, 1),
    ],
)
def test_a_requests_max_cost_can_only_lower_the_servers(rig, fields, outcome):
    with rig.yard(limits={"cost_usd": 1}) as yard:
        try:
            view = asyncio.run(policy.narrowed(yard, policy.Asking(**fields), None))
        except SkillyardError as error:
            assert error.code == outcome
        else:
            assert view.settings.limits.cost_usd == outcome


@pytest.mark.slow
def test_bodies_and_the_queue_are_bounded(rig, served, monkeypatch):
    for name, value in {"REQUEST_BYTES": 1000, "UPLOAD_BYTES": 5000, "QUEUED_RUNS": 2}.items():
        monkeypatch.setenv(f"SKILLYARD_LIMITS_{name}", str(value))
    api = served.start("--ask", "bash").api
    for path in ("/v1/runs", "/mcp"):
        assert code(api.post(path, json={"prompt": "x" * 1000})) == (413, "limit")
        assert code(api.post(path, content=iter([b" " * 600] * 2))) == (413, "limit")
    assert api.post("/v1/uploads", files={"file": ("a", b"x" * 4000)}).status_code == 201
    large = api.build_request("POST", "/v1/uploads", files={"file": ("a", b"x" * 5000)})
    kind = {"content-type": large.headers["content-type"]}
    assert code(api.post("/v1/uploads", content=large.read(), headers=kind)) == (413, "limit")
    assert code(api.post("/v1/uploads", content=iter([large.read()]), headers=kind)) == (
        413,
        "limit",
    )

    rig.server.script(bash("true"))
    behind = {"prompt": "Go.", "session_id": served.run()["session_id"]}
    answers = [api.post("/v1/runs", json=behind) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [202, 202, 429]
    assert answers[2].headers["retry-after"] and "limits.queued_runs" in answers[2].text


@pytest.mark.slow
def test_each_token_has_its_own_rate(served, monkeypatch):
    monkeypatch.setenv("SKILLYARD_LIMITS_REQUESTS_A_MINUTE", "2")
    answers = [served.api.get("/v1/runs") for served in [served.start()] * 3]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert 0 < int(answers[2].headers["retry-after"]) <= 30
    assert served.client(served.token_for()).get("/v1/runs").status_code == 200


def test_a_bucket_refills_with_time_and_no_further_than_full():
    rates = Rates(2)
    assert [rates.take("a", now) for now in (0, 0, 0, 15, 30)] == [0, 0, 30, 15, 0]
    assert [rates.take("a", 9999) for _ in range(3)] == [0, 0, 30]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("C:\\x\\a b.csv", "a b.csv"),
        ("/etc/x", "x"),
        ("..", "file"),
        ("", "file"),
        ("a\0\nb", "a__b"),
    ],
)
def test_a_files_name_is_never_a_path(given, name):
    assert file_name(given) == name
