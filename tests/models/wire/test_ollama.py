"""Ollama's own protocol, in which a context size can be asked for."""

import json

from skillyard.core.messages import Image, ToolResult, Usage, UserMessage
from skillyard.models.model import Request
from tests.models.asking import HELLO, ask, ask_each, failure, named, sent_history
from tests.support.model_server import Turn, calls, raw, say


def test_it_is_given_a_context_size_and_told_not_to_cut(server):
    server.script(say("1"), say("2"))
    options = {"temperature": 0.2, "max_tokens": 9, "keep_alive": "1h", "reasoning_effort": "none"}
    ask(server, "ollama", options=options)
    ask_each(server, "ollama", Request("", [HELLO]), context_tokens=100_000)
    first, second = server.requests
    assert server.paths == ["/api/chat"] * 2
    assert first["options"] == {"num_ctx": 32_768, "temperature": 0.2, "num_predict": 9}
    assert (first["keep_alive"], first["think"]) == ("1h", False)
    assert (second["options"], second["truncate"]) == ({"num_ctx": 100_000}, False)


def test_a_prompt_that_does_not_fit_names_the_setting(server):
    server.script(raw({"error": "the input length exceeds the context length"}, 400))
    refusal = failure(server, "ollama")
    assert refusal.code == "context_too_long" and "context_tokens" in refusal.fix


def test_calls_results_and_images_make_the_round_trip(server):
    server.script(Turn("Looking", calls(("bash", {"n": 1}), ("bash", {"n": 2})).calls), say("ok"))
    pieces = []
    reply = ask(server, "ollama", on_text=pieces.append)
    assert named(reply) == [("bash", '{"n":1}'), ("bash", '{"n":2}')]
    assert (pieces, reply.usage) == (["Loo", "king"], Usage(10, 5))

    seen = UserMessage("See", (Image("image/png", b"png"),))
    ask(server, "ollama", HELLO, reply, ToolResult("call_1_0", "One"), seen)
    _, asked, result, user = sent_history(server)
    assert asked["tool_calls"][1]["function"] == {"name": "bash", "arguments": {"n": 2}}
    assert (result["role"], result["tool_name"], result["content"]) == ("tool", "bash", "One")
    assert user == {"role": "user", "content": "See", "images": ["cG5n"]}


def test_a_stream_that_stops_early_is_asked_for_again(server):
    half = json.dumps({"message": {"content": "Half"}, "done": False}).encode() + b"\n"
    server.script(raw(half, headers={"content-type": "application/x-ndjson"}), say("Whole"))
    assert ask(server, "ollama").text == "Whole"
