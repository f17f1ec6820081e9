"""A reply that was refused, is too large or never ends, on each protocol."""

import gzip
import json
import time
from itertools import repeat

import pytest

from tests.models.asking import EVENTS
from tests.support.model_server import Raw, Turn, call, raw, say, sse

WRITE = call("write_file", path="made.txt", text="Made.")


def altered(provider, turn, old, new):
    stream = sse(*EVENTS[provider](turn))
    assert old.encode() in stream
    return stream.replace(old.encode(), new.encode())


@pytest.mark.parametrize(
    ("provider", "cut", "old", "new"),
    [
        ("openai-chat", False, ': "tool_calls"', ': "content_filter"'),
        ("openai-chat", False, ': "tool_calls"', ': "content_filter: PROHIBITED_CONTENT"'),
        ("openai-chat", False, ': "tool_calls"', ': "SAFETY"'),
        ("openai-chat", True, '"role": "assistant"', '"refusal": "No."'),
        ("openai", True, "max_output_tokens", "content_filter"),
        ("openai", True, "output_text.delta", "refusal.delta"),
        ("openai", False, '"output_text", "text"', '"refusal", "refusal"'),
        ("anthropic", False, '"stop_reason": "tool_use"', '"stop_reason": "refusal"'),
    ],
)
def test_no_call_of_a_refused_reply_is_run(rig, provider, cut, old, new):
    reply = altered(provider, Turn("Well.", WRITE.calls * 2, cut), old, new)
    rig.settings["model"] = f"{provider}:m"
    result = rig.run(reply)
    assert (result.error.code, rig.results, list(result.artifacts)) == ("model_refused", [], [])
    assert rig.run(session=result.session_id).output == "Done."
    sent = json.dumps(rig.server.requests[-1])
    assert "refused this message" in sent and "made.txt" not in sent


@pytest.mark.parametrize("turn", [say("x" * 30_000), call("bash", command="x" * 30_000)])
def test_a_reply_past_its_limit_fails_at_once(rig, provider, turn):
    settings = {"model": f"{provider}:m", "limits": {"reply_bytes": 20_000}}
    result = rig.run(turn, settings=settings)
    assert (result.error.reason, len(rig.server.requests)) == ("reply_bytes", 1)


def delta(**fields):
    return sse({"choices": [{"delta": fields}]})


@pytest.mark.parametrize(
    "reply",
    [
        Raw(repeat(delta(content="x" * 999))),
        Raw(repeat(delta(reasoning="x" * 999))),
        Raw(repeat(b"data: " + b"x" * 999)),
        Raw(repeat(b"data:\n" * 999)),
        Raw(repeat(b"[" * 999)),
        raw(gzip.compress(b"x" * 5_000_000), headers={"content-encoding": "gzip"}),
    ],
)
def test_an_endless_reply_of_any_shape_meets_the_limit(rig, reply):
    result = rig.run(reply, settings={"limits": {"reply_bytes": 20_000}})
    assert result.error.reason == "reply_bytes"


def test_the_framing_of_a_stream_does_not_count(rig):
    stream = delta(content="x") * 2000 + sse("[DONE]")
    assert rig.run(stream, settings={"limits": {"reply_bytes": 20_000}}).output == "x" * 2000


def test_only_the_start_of_an_endless_error_is_read(rig):
    assert rig.run(*[Raw(repeat(b"No. " * 999), 400)] * 2).error.code == "request_rejected"


@pytest.mark.parametrize("status", [200, 500])
def test_a_trickling_reply_ends_at_run_seconds(rig, status):
    trickle = Raw((time.sleep(0.02) or b": wait\n\n" for _ in repeat(None)), status)
    assert rig.run(trickle, settings={"limits": {"run_seconds": 0.3}}).error.reason == "run_seconds"
