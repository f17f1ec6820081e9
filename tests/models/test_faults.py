"""Each way a server says no becomes one line with a cause and a fix."""

import json

import pytest

from tests.models.asking import failure
from tests.support.model_server import error, raw, sse

KEY = "sk-test-0123456789abcdef"
PAGE = b"<!DOCTYPE html>\n<html><body><h1>Welcome</h1></body></html>"


def finish(reason):
    return sse({"choices": [{"delta": {}, "finish_reason": reason}]})


def upstream(body):
    return error(400, "Provider returned error", metadata={"raw": json.dumps(body)})


@pytest.mark.parametrize(
    ("code", "reply"),
    [
        ("model_quota", error(429, "Check your plan", code="insufficient_quota")),
        ("model_quota", error(400, "Your credit balance is too low")),
        ("model_quota", error(402)),
        ("context_too_long", error(400, "Too much", code="context_length_exceeded")),
        ("context_too_long", error(400, "prompt is too long: 210000 tokens > 200000 maximum")),
        ("context_too_long", error(400, "request exceeds the available context size")),
        ("context_too_long", error(400, "The input token count (9) exceeds the maximum")),
        ("context_too_long", raw(PAGE, 413)),
        ("context_too_long", sse({"error": {"message": "Input exceeds the context window"}})),
        ("tools_unsupported", error(400, "gemma:2b does not support tools")),
        ("tools_unsupported", error(404, "No endpoints found that support tool use.")),
        ("tools_unsupported", error(400, '"auto" requires --enable-auto-tool-choice')),
        ("tools_unsupported", error(500, "tools param requires --jinja flag")),
        ("model_not_found", error(404, "The model `m` does not exist")),
        ("model_not_found", error(404, "model: m", type="not_found_error")),
        ("model_not_found", raw({"error": "model 'm' not found"}, 404)),
        ("model_not_found", raw(b'[{"error": {"message": "models/m is not found"}}]', 404)),
        ("model_not_found", error(404, "The model gpt-image-9 does not exist")),
        ("model_auth", error(401, f"Incorrect API key: {KEY[:12]}***")),
        ("model_auth", error(403, f"{KEY} may not do that")),
        ("model_auth", error(400, "API key not valid")),
        ("base_url_invalid", raw(PAGE)),
        ("base_url_invalid", raw(PAGE, 404)),
        ("base_url_invalid", raw({"detail": "Not Found"}, 404)),
        ("base_url_invalid", raw(b"", 301, {"location": "/elsewhere"})),
        ("model_quota", error(429, details=[{"quotaId": "GenerateRequestsPerDayPerProject"}])),
        ("model_refused", error(400, "The response was filtered", code="content_filter")),
        ("model_refused", error(403, "m requires moderation, and your input was flagged")),
        ("call_malformed", error(400, code="tool_use_failed", failed_generation="context size")),
        ("call_malformed", sse({"error": {"code": "tool_use_failed", "message": "Bad call"}})),
        ("call_malformed", finish("function_call_filter: MALFORMED_FUNCTION_CALL")),
        ("context_too_long", upstream({"error": {"message": "prompt is too long"}})),
    ],
)
def test_a_lasting_failure_is_named_at_once_without_the_key(server, monkeypatch, code, reply):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.script(reply)
    refusal = failure(server)
    assert (refusal.code, len(server.requests)) == (code, 1)
    assert refusal.fix and len(refusal.message) < 400
    assert not any(part in str(refusal) for part in ("\n", "<html", KEY[:10]))


@pytest.mark.parametrize(
    ("reply", "words", "reason"),
    [
        (error(400, "No.\n" * 70 + KEY * 99), "No. No.", None),
        (raw({"detail": [{"msg": "Bad", "input": "my context window"}]}, 422), "Bad", None),
        (upstream({"error": {"message": "Too hot"}}), "returned error: Too hot (HTTP 400)", None),
        (error(400, "m is not a multimodal model"), "multimodal", "images"),
        (error(500, "image input is not supported - hint: add the mmproj"), "mmproj", "images"),
        (error(404, "No endpoints found that support image input"), "endpoints", "images"),
        (error(400, "It does not support images in tool results"), "tool results", "images"),
        (error(400, "The block is bound to a different conversation"), "bound", "opaque"),
        (error(400, "Unreadable", code="invalid_encrypted_content"), "Unreadable", "opaque"),
    ],
)
def test_any_other_refusal_is_a_rejection_in_its_words(server, monkeypatch, reply, words, reason):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.script(reply, reply)
    told = failure(server).failure
    assert (told.code, told.reason, len(server.requests)) == ("request_rejected", reason, 2)
    assert words in told.message and len(told.message) < 400 and KEY[:10] not in told.message


def test_a_model_that_needs_responses_is_named_with_that_protocol(server):
    server.script(error(400, "To use function tools, use /v1/responses"))
    refusal = failure(server)
    assert refusal.code == "tools_unsupported" and "-m openai:m" in refusal.fix


def test_a_missing_key_names_the_flag_for_it(server):
    server.script(401)
    assert str(failure(server, "anthropic")) == (
        f"{server.url} needs a key (HTTP 401)."
        " Name the variable that holds its key with --api-key-env."
    )


def test_a_gateways_error_page_is_retried_and_not_shown(server):
    server.script(*[raw(PAGE, 502)] * 5)
    assert failure(server).message == (
        "openai-chat:m failed: a web page, not an API's reply (HTTP 502)."
    )
