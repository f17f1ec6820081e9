"""What the server gives the forms: errors in a page's words, an input to start from, and files."""

import json
import re

from tests.durability.workflow_parts import flow, gate
from tests.server.reading import read
from tests.workflows.building import shell

PAGE = {"accept": "text/html"}
TECHNICAL = re.compile(r"--[a-z]|/v1/|skillyard |Python|_bytes|limits\.")


def test_a_page_is_told_of_no_flag_and_its_workflow_starts_from_an_input_that_fits(served):
    api = served.start().api
    follows = {"node": "agent", "label": "a", "instructions": "Go.", "sopSection": "Tone"}
    for address, body in (
        ("/v1/runs", {"prompt": "x" * 5_000_000}),
        ("/v1/runs", {"prompt": "x" * 20_000_000}),
        ("/v1/workflows/runs", {"name": "absent"}),
        ("/v1/workflows/runs", {"document": flow(shell("true"), shell("false"))}),
        ("/v1/workflows/runs", {"document": flow(follows | {"out": "Any"})}),
    ):
        assert TECHNICAL.search(api.post(address, json=body).text)
        error = api.post(address, json=body, headers=PAGE).json()["error"]
        said = [f"{each['message']} {each['fix']}" for each in (error, *error["problems"])]
        assert not TECHNICAL.search(" ".join(said))
    assert error["fix"] == "Paste one under Rubric."

    fields = {"n": {"type": "integer", "minimum": 2**60}, "kind": {"enum": ["bug"]}}
    schema = {"properties": fields, "required": [*fields]}
    document = flow(gate("Look.")) | {"input": {"schemaId": "In"}}
    document["schemas"] = {"Any": {}, "In": schema}
    page = read(api, "/workflows/draft", form={"document": json.dumps(document)})
    example = json.loads(re.search(r"an example (\{.*?\})", page.text)[1])
    asked = {"document": document, "input": example}
    assert api.post("/v1/workflows/runs", json=asked).status_code == 202

    fields["kind"] = {"type": "string", "pattern": "^[A-Z]{3}$"}  # for which nothing can be made up
    page = read(api, "/workflows/draft", form={"document": json.dumps(document)})
    assert "an example" not in page.text and "^[A-Z]{3}$" in page.text


def test_a_runs_input_is_a_download_for_its_own_scope(served):
    api = served.start().api
    upload = api.post("/v1/uploads", files={"file": ("a b.html", b"<p>")}).json()["upload_id"]
    asked = {"document": flow(gate("Look.")), "files": [upload]}
    inputs = f"/v1/runs/{api.post('/v1/workflows/runs', json=asked).json()['run_id']}/inputs"
    given = api.get(f"{inputs}/a b.html")
    assert (given.text, given.headers["content-type"]) == ("<p>", "application/octet-stream")
    assert api.get(f"{inputs}/absent").status_code == 404
    assert served.client(served.token_for(user="b")).get(f"{inputs}/a b.html").status_code == 404
