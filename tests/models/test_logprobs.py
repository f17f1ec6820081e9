"""Logprobs: given when asked for, and done without when refused."""

import msgspec
import pytest

from skillyard.core.messages import Token
from skillyard.models.model import Request
from tests.models.asking import HELLO, ask, ignore, with_model
from tests.support.model_server import error, say, sse, weighed

YES = {"yes": -0.1, "no": -2.4}


@pytest.fixture(params=["openai-chat", "openai"])
def provider(request):
    return request.param


def test_each_token_comes_with_its_rivals(server, provider):
    server.script(weighed(YES, "."))
    reply = ask(server, provider, logprobs=True)
    assert reply.tokens == (Token("yes", YES), Token(".", {".": 0}))
    assert server.requests[0]["top_logprobs"] == 20


def test_an_ordinary_reply_stores_none(server, provider):
    server.script(weighed(YES))
    assert "tokens" not in msgspec.to_builtins(ask(server, provider))
    assert "logprobs" not in str(server.requests[0])


@pytest.mark.parametrize("status", [400, 403])
def test_a_server_that_refuses_them_is_not_asked_again(server, provider, status):
    async def twice(model):
        return [await model.respond(Request("", [HELLO], logprobs=True), ignore) for _ in "12"]

    refusal = error(status, "logprobs are not supported with this model", param="include")
    server.script(refusal, say("one"), say("two"))
    assert [reply.text for reply in with_model(server, provider, twice)] == ["one", "two"]
    assert "logprobs" not in str(server.requests[1:])
    assert ("include" in server.requests[2]) == (provider == "openai")


def test_damaged_ones_do_not_spoil_the_reply(server):
    logprobs = {"content": [None, {"token": "hi", "logprob": None}]}
    choice = {"delta": {"content": "hi"}, "logprobs": logprobs, "finish_reason": "stop"}
    server.script(sse({"choices": [choice]}))
    reply = ask(server, "openai-chat", logprobs=True)
    assert (reply.text, reply.tokens) == ("hi", ())
