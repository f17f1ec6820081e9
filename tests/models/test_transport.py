"""Retries, fields that a server refuses, and model options."""

import socket
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from skillyard.models.model import Request
from tests.models.asking import BASH, HELLO, ask, failure, ignore, with_model
from tests.support.model_server import ModelServer, error, raw, say


@pytest.mark.parametrize("fault", [408, 429, 500, 503, 529, raw(drop=True)])
def test_a_passing_failure_is_retried_and_reported(server, fault):
    server.script(fault, say("ok"))
    news = []
    assert ask(server, "openai-chat", on_progress=news.append).text == "ok"
    assert ["Trying again" in progress.label for progress in news] == [True]


def test_back_off_doubles_and_ends(server, waits):
    server.script(*[503] * 9)
    assert failure(server).code == "model_unavailable"
    assert len(server.requests) == 5
    assert all(0.75 * top <= wait <= top for wait, top in zip(waits, [0.5, 1, 2, 4], strict=True))


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": formatdate(1_000_030, usegmt=True)}, 30),
        ({"retry-after": formatdate(5, usegmt=True)}, 0),
        ({"retry-after": "soon"}, pytest.approx(0.44, abs=0.07)),
    ],
)
def test_retry_after_is_honoured(server, waits, monkeypatch, headers, wait):
    monkeypatch.setattr("skillyard.models.faults.time", SimpleNamespace(time=lambda: 1_000_000))
    server.script(error(429, headers=headers), say("ok"))
    ask(server, "openai-chat")
    assert waits == [wait]


def test_a_long_retry_after_is_passed_on_instead_of_waited_for(server, waits):
    server.script(error(429, headers={"retry-after": "3600"}))
    refusal = failure(server)
    assert (refusal.code, refusal.fix, waits) == ("rate_limited", "Try again in 3,600 s.", [])


def test_an_unreachable_server_is_named(waits):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        refusal = failure(SimpleNamespace(url=url + "?key=hunter2"))
    assert refusal.code == "model_unreachable" and len(waits) == 2
    assert refusal.message.startswith(f"Cannot reach {url}: ")


@pytest.mark.parametrize(
    ("provider", "field", "words"),
    [
        ("openai-chat", "tool_choice", "This model does not support the tool_choice parameter"),
        ("openai-chat", "parallel_tool_calls", "Unsupported parameter: 'parallel_tool_calls'"),
        ("openai-chat", "stream_options", 'Unknown name "stream_options"'),
        ("openai", "include", "Encrypted content is not supported with this model."),
        ("anthropic", "cache_control", "cache_control: Extra inputs are not permitted"),
    ],
)
def test_a_refused_field_is_left_out_from_then_on(server, waits, provider, field, words):
    async def twice(model):
        for _ in range(2):
            await model.respond(Request("", [HELLO], [BASH]), ignore)

    server.script(error(400, words), say("1"), say("2"))
    with_model(server, provider, twice, {"tool_choice": "auto", "parallel_tool_calls": False})
    assert [field in body for body in server.requests] == [True, False, False]
    assert waits == []


def test_a_field_is_dropped_only_once(server):
    server.script(*[error(400, "Bad stream_options")] * 3)
    assert failure(server).code == "model_refused"
    assert len(server.requests) == 2


def test_the_token_limit_takes_its_newer_name_when_the_server_asks(server):
    server.script(error(400, "Use 'max_completion_tokens' instead."), say("ok"))
    ask(server, "openai-chat", max_output_tokens=99)
    limits = [(b.get("max_tokens"), b.get("max_completion_tokens")) for b in server.requests]
    assert limits == [(99, None), (None, 99)]


def test_options_replace_defaults_and_merge_with_the_request(server):
    server.script(say("{}"))
    options = {"max_tokens": 7, "cache_control": None, "output_config": {"effort": "low"}}
    ask(server, "anthropic", options=options | {"tool_choice": {}}, tools=[], schema={})
    [body] = server.requests
    assert body["max_tokens"] == 7 and not {"cache_control", "tool_choice"} & body.keys()
    assert body["output_config"] == {
        "effort": "low",
        "format": {"type": "json_schema", "schema": {}},
    }


def test_the_environments_proxy_is_used_except_for_loopback(server, monkeypatch):
    with ModelServer(say("by proxy")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        server.script(say("direct"))
        assert ask(server, "openai-chat").text == "direct"
        assert ask(SimpleNamespace(url="http://model.invalid/v1"), "openai-chat").text == "by proxy"
