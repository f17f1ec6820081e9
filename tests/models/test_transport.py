"""Retries, time-outs and model options."""

import socket
import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from tests.models.asking import EVENTS, ask, failure
from tests.support.model_server import ModelServer, Raw, error, raw, say, sse


@pytest.mark.parametrize("fault", [408, 429, 500, 503, 529, raw(drop=True)])
def test_a_passing_failure_is_retried_and_reported(server, fault):
    server.script(fault, say("ok"))
    news = []
    assert ask(server, "openai-chat", on_progress=news.append).text == "ok"
    assert [progress.label for progress in news] == [str(news[0].retry)]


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
    assert refusal.retry_after == 3600


def test_an_unreachable_server_is_named(waits):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        refusal = failure(SimpleNamespace(url=url + "?tenant=hunter2"))
    assert refusal.code == "model_unreachable" and len(waits) == 2
    assert refusal.message.startswith(f"Cannot reach {url}: ")


def test_a_429s_wait_is_kept_on_each_protocol(server, provider, waits):
    server.script(error(429, headers={"retry-after": "7"}), say("ok"))
    assert (ask(server, provider).text, waits) == ("ok", [7])
    assert server.requests[0] == server.requests[1]


def test_a_wait_in_the_body_is_honoured(server, waits):
    quota = {"violations": [{"quotaId": "GenerateRequestsPerMinutePerProjectPerModel"}]}
    details = [quota, {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "21.5s"}]
    server.script(error(429, "You exceeded your current quota", details=details), say("ok"))
    assert (ask(server, "gemini").text, waits) == ("ok", [21.5])


def test_a_slow_stream_may_take_longer_than_one_silence(server, provider, monkeypatch):
    monkeypatch.setattr("skillyard.models.connect.READ_SECONDS", 1)
    stream = sse(*EVENTS[provider](say("Slow")))
    pieces = (stream[len(stream) * n // 12 : len(stream) * (n + 1) // 12] for n in range(12))
    server.script(Raw(time.sleep(0.1) or piece for piece in pieces))
    assert (ask(server, provider).text, len(server.requests)) == ("Slow", 1)


@pytest.mark.parametrize("begun", [False, True])
def test_a_server_that_stays_silent_times_out(server, provider, monkeypatch, begun):
    monkeypatch.setattr("skillyard.models.connect.READ_SECONDS", 0.03)
    over, news = threading.Event(), []

    def stream():
        yield sse(next(EVENTS[provider](say("Never"))))
        over.wait(30)

    server.script(*[lambda _: Raw(stream()) if begun else over.wait(30) and 500] * 5)
    timeout = failure(server, provider, on_progress=news.append)
    over.set()
    assert (timeout.code, len(news)) == ("model_unavailable", 4)
    assert "ReadTimeout" in timeout.message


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
