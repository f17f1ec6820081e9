"""Requests that are too large, too deep or too slow, and what a request asks for."""

import json
import socket

import pytest

from tests.server.test_runs import code
from tests.support.model_server import say
from tests.support.rig import bash

pytestmark = pytest.mark.slow


def limit_of(answer):
    return answer.status_code, answer.json()["error"]["reason"]


def chat(content, **fields):
    return {"model": "default", "messages": [{"role": "user", "content": content}], **fields}


def test_each_excess_is_refused_with_the_name_of_its_limit(served, monkeypatch):
    limits = {
        "PARSE_VALUES": 500,
        "PROMPT_BYTES": 100,
        "REQUEST_FILES": 2,
        "SCOPE_UPLOAD_BYTES": 15,
    }
    for name, value in limits.items():
        monkeypatch.setenv(f"SKILLYARD_LIMITS_{name}", str(value))
    api = served.start().api
    for path in ("/v1/runs", "/v1/workflows/check", "/workflows/draft", "/mcp"):
        assert limit_of(api.post(path, json={"a": [[]] * 500})) == (400, "parse_values")
        assert limit_of(api.post(path, content="[" * 200 + "]" * 200)) == (400, "parse_depth")
    assert code(api.post("/v1/runs", content="{")) == (400, "request_invalid")

    assert (
        "length <= 1000" in api.post("/v1/runs", json={"prompt": "Go.", "ask": ["a" * 1001]}).text
    )

    long, file = "é" * 51, {"type": "file", "file": {"file_data": "data:text/plain;base64,"}}
    for path, body, limit in [
        ("runs", {"prompt": long}, "prompt_bytes"),
        ("schedules", {"prompt": long, "every": "1d"}, "prompt_bytes"),
        ("chat/completions", chat(long), "prompt_bytes"),
        ("runs", {"prompt": "Go.", "files": ["a", "b", "c"]}, "request_files"),
        ("chat/completions", chat([file] * 3), "request_files"),
    ]:
        assert limit_of(api.post(f"/v1/{path}", json=body)) == (413, limit)

    upload = {"files": {"file": ("a", b"x" * 10)}}
    assert api.post("/v1/uploads", **upload).json()["size"] == 10
    assert limit_of(api.post("/v1/uploads", **upload)) == (413, "scope_upload_bytes")
    assert served.client(served.token_for(user="b")).post("/v1/uploads", **upload).is_success


def test_a_request_that_stalls_or_has_endless_headers_is_cut_off_but_a_wait_is_not(
    rig, served, monkeypatch
):
    monkeypatch.setenv("SKILLYARD_LIMITS_REQUEST_SECONDS", "1")
    monkeypatch.setenv("SKILLYARD_LIMITS_HEADER_BYTES", "1000")
    token = served.start().token
    head = f"POST /v1/runs HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n"
    expected = {
        "": ("408", "request_seconds"),
        head: ("408", "request_seconds"),
        head + "content-length: 100\r\n\r\n{": ("408", "request_seconds"),
        head + "a: " + "b" * 1000: ("431", "header_bytes"),
        head + "transfer-encoding: chunked\r\n\r\n0\r\na: " + "b" * 2000: ("431", "header_bytes"),
    }
    connections = {sent: socket.create_connection(("127.0.0.1", served.port)) for sent in expected}
    for sent, connection in connections.items():
        connection.sendall(sent.encode())
    rig.server.script(bash("sleep 1.5"), say("Done."))
    assert served.run("x" * 5000)["output"] == "Done."
    for sent, connection in connections.items():
        with connection, connection.makefile() as file:
            status, *_, body = file.read().splitlines()
        assert (status.split()[1], json.loads(body)["error"]["reason"]) == expected[sent]


def test_an_upload_does_not_replace_one_of_an_earlier_turn(rig, served):
    api, session_id = served.start().api, None
    rig.server.script(say("Ok."), bash("cat *.txt | sort | tr -d '\\n'"), say("Ok."))
    for text in (b"one\n", b"two\n"):
        upload = api.post("/v1/uploads", files={"file": ("a.txt", text)}).json()["upload_id"]
        session_id = served.run(files=[upload], session_id=session_id)["session_id"]
    assert "onetwo" in rig.server.requests[-1]["messages"][-1]["content"]


def test_a_chat_completion_keeps_its_text_and_its_restrictions(rig, served):
    rig.server.script(say("Ok."))
    asked = chat("    indented\n", disable_tools=["bash"], temperature=0)
    served.start().api.post("/v1/chat/completions", json=asked).raise_for_status()
    [sent] = rig.server.requests
    assert sent["messages"][-1]["content"].endswith("    indented\n")
    assert "bash" not in {each["function"]["name"] for each in sent["tools"]}
