"""The OpenAPI document is valid, and has every route, field and event."""

import json
import re

import msgspec
import pytest
from jsonschema import Draft202012Validator
from litestar.routes import HTTPRoute

from skillyard.core.events import LIVE, STORED
from skillyard.server.app import create_routes
from skillyard.server.context import Server
from tests.server.test_resources import WORKFLOW
from tests.support.model_server import call, say
from tests.support.rig import bash, load


def nodes(value):
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value:
        if isinstance(each, dict | list):
            yield from nodes(each)


class Described:
    """Checks values against a document, in which an object has no field that it does not name."""

    def __init__(self, api):
        self._document = api.get("/v1/openapi.json").json()
        for schema in self._document["components"]["schemas"].values():
            schema.setdefault("additionalProperties", False)

    def check(self, value, part, kind="application/json"):
        content = part["content"][kind]
        Draft202012Validator(self._document | content["schema"]).validate(value)

    def hook(self, answer):
        """For a client's `event_hooks`: checks each request that succeeds, and each answer."""
        request, operation = answer.request, self._operation(answer.request)
        answer.read()
        if answer.is_success and request.headers.get("content-type") == "application/json":
            self.check(json.loads(request.content), operation["requestBody"])
        response = operation["responses"][
            str(answer.status_code) if answer.is_success else "default"
        ]
        if answer.headers.get("content-type") == "application/json":
            self.check(answer.json(), response)
        elif "text/event-stream" in response.get("content", ()):
            for data in re.findall(r"(?m)^data: (\{.*)", answer.text):
                self.check(json.loads(data), response, "text/event-stream")

    def _operation(self, request):
        asked, method = request.url.path.split("/"), request.method.lower()
        return next(
            methods[method]
            for path, methods in self._document["paths"].items()
            if method in methods and len(parts := path.split("/")) == len(asked)
            if all(part == each or "{" in part for part, each in zip(parts, asked, strict=True))
        )


def described(api):
    api.event_hooks["response"] = [Described(api).hook]
    return api


@pytest.fixture
def app(rig):
    with rig.yard() as yard:
        return create_routes(Server(yard, {}))


@pytest.fixture
def document(app):
    [route] = (each for each in app.routes if each.path == "/v1/openapi.json")
    return json.loads(msgspec.json.encode(route.route_handlers[0].fn.func()))


def test_it_has_every_route_and_event_and_each_schema_that_it_names(app, document):
    served = {
        (method.lower(), route.path_format)
        for route in app.routes
        if isinstance(route, HTTPRoute) and route.path.startswith(("/v1/", "/health", "/metrics"))
        for method in route.methods - {"OPTIONS"}
    }
    paths, schemas = document["paths"], document["components"]["schemas"]
    listed = {(method, path) for path in paths for method in paths[path]}
    assert served - listed == {("get", "/v1/openapi.json")}
    assert all(paths[path][method]["description"] for method, path in listed)
    events = {each["title"]: each["properties"]["data"] for each in schemas["Event"]["oneOf"]}
    assert events.keys() == (STORED | LIVE).keys()
    named = {node["$ref"].rpartition("/")[2] for node in nodes(document) if "$ref" in node}
    assert named == schemas.keys()
    assert "Settings" not in schemas
    answers = (node["content"] for node in nodes(paths) if "content" in node)
    assert all("$ref" in str(each.get("application/json", "$ref")) for each in answers)


@pytest.mark.slow
def test_it_is_valid_openapi(document):
    import schemathesis

    schemathesis.openapi.from_dict(document).validate()
    for schema in document["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)


@pytest.mark.slow
def test_it_has_every_field_of_real_requests_answers_and_events(rig, served):
    rig.skill("one"), rig.bot("ada")
    api = described(served.start().api)
    asks = call("ask_user", question="Which?", options=["A"])
    rig.server.script(load("one"), bash("echo a | tee a"), asks, say("Done."))
    run = served.run(questions=True, limits={"rounds": 9}, max_cost=None, bot="ada")
    address = f"/v1/runs/{run['run_id']}"
    assert api.post(f"{address}/answer?wait=60", json={"text": "A"}).json()["output"] == "Done."
    rig.server.script(bash("echo a > a"), say("Done."))
    assert served.run(ephemeral=True)["artifacts"][0]["content"]
    assert api.post("/v1/workflows/runs?wait=60", json={"document": WORKFLOW}).json()["calls"]
    with rig.yard() as yard:
        command = yard.exec("one", "true", out=False)
    assert api.get(f"/v1/runs/{command.run_id}").json()["exit_code"] == 0
    api.post("/v1/schedules", json={"prompt": "Go.", "every": "1d"}).raise_for_status()
    chat = {"model": "ada", "messages": [{"role": "user", "content": "Go."}]}
    for more in ({}, {"stream": True, "stream_options": {"include_usage": True}}):
        rig.server.script(bash("date +%N > b"), say("Done."))
        assert "total_tokens" in api.post("/v1/chat/completions", json=chat | more).text
    api.get("/v1/models").raise_for_status(), api.get("/v1/models/ada").raise_for_status()
    lists = ("runs", "sessions", "skills", "bots", "memory", "schedules", "workflows", "skills/one")
    for path in (*lists, "skills/one/review", f"sessions/{run['session_id']}"):
        api.get(f"/v1/{path}").raise_for_status()
    for part in ("events", "trace", "artifacts"):
        api.get(f"{address}/{part}").raise_for_status()
    assert api.get("/v1/runs/run_0").status_code == 404
