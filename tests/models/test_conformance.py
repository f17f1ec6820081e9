"""What holds for a `Model` on each of the three protocols."""

import asyncio
import json
import threading

import pytest

from skillyard.core.messages import (
    AssistantMessage,
    Opaque,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from skillyard.models.model import Request
from skillyard.models.wire import codec
from tests.models.asking import (
    EVENTS,
    HELLO,
    ask,
    ask_each,
    failure,
    ignore,
    named,
    sent_history,
    with_model,
)
from tests.support.model_server import Turn, call, calls, raw, say, sse


def test_text_is_streamed_and_counted(server, provider):
    server.script(say("Good day"))
    pieces = []
    reply = ask(server, provider, on_text=pieces.append)
    assert pieces == ["Good", " day"]
    assert reply == AssistantMessage("Good day", usage=Usage(10, 5, 4))


@pytest.mark.parametrize("provider", [*EVENTS, "ollama"])
def test_without_streaming_a_reply_comes_whole(server, provider):
    server.script(Turn("Good day", call("bash", line="ls").calls))
    pieces = []
    [reply] = ask_each(server, provider, Request("", [HELLO]), on_text=pieces.append, stream=False)
    assert (pieces, reply.text, reply.usage.output_tokens) == (["Good day"], "Good day", 5)
    assert [(name, json.loads(text)) for name, text in named(reply)] == [("bash", {"line": "ls"})]
    assert server.requests[0]["stream"] is False and "stream_options" not in server.requests[0]


def test_parallel_calls_keep_their_order_and_ids(server, provider):
    server.script(calls(("bash", {"line": "ls"}), ("read", {"path": "a"})))
    assert ask(server, provider).calls == (
        ToolCall("call_1_0", "bash", '{"line": "ls"}'),
        ToolCall("call_1_1", "read", '{"path": "a"}'),
    )


def test_no_arguments_are_an_empty_object(server, provider):
    server.script(calls(("bash", "")))
    assert named(ask(server, provider)) == [("bash", "{}")]


def test_cut_arguments_stay_as_written_and_the_reply_says_so(server, provider):
    server.script(Turn(calls=(("bash", '{"line": "rm -rf bu'),), cut=True))
    reply = ask(server, provider)
    assert (reply.stop, named(reply)) == ("length", [("bash", '{"line": "rm -rf bu')])


@pytest.mark.parametrize("given", ["", "same", "earlier"])
def test_empty_and_repeated_ids_become_unique(server, provider, given):
    stream = sse(*EVENTS[provider](calls(("bash", {"line": "a"}), ("bash", {"line": "b"}))))
    server.script(stream.replace(b"call_1_0", given.encode()).replace(b"call_1_1", given.encode()))
    before = AssistantMessage(calls=(ToolCall("earlier", "bash", "{}"),))
    reply = ask(server, provider, HELLO, before, ToolResult("earlier", "ok"))
    assert named(reply) == [("bash", '{"line": "a"}'), ("bash", '{"line": "b"}')]
    assert len({call.id for call in reply.calls} - {"", "earlier"}) == 2


def test_a_stream_sent_byte_by_byte_with_comments_reads_the_same(server, provider):
    stream = b": waiting\n\n" + sse(*EVENTS[provider](say("né\u2028🙂 ok")))
    server.script(raw([bytes([byte]) for byte in stream], headers={"content-type": "text/plain"}))
    assert ask(server, provider).text == "né\u2028🙂 ok"


def test_a_surrogate_pair_split_between_events_is_joined(server, provider):
    events = EVENTS[provider](say("a\ud83d\ude42b"))
    server.script(sse(*(e if isinstance(e, str) else json.dumps(e) for e in events)))
    pieces = []
    assert ask(server, provider, on_text=pieces.append).text == "a🙂b"
    assert pieces == ["a", "🙂b"]


def test_a_file_name_that_is_not_utf8_can_be_sent(server, provider):
    server.script(say("ok"))
    ask(server, provider, UserMessage("caf\udce9.txt"))
    assert "caf\ufffd.txt" in str(sent_history(server))


@pytest.mark.parametrize("drop", [False, True])
def test_a_stream_that_stops_early_is_asked_for_again(server, provider, drop):
    events = list(EVENTS[provider](say("Half of it")))
    server.script(raw(sse(*events[: -3 if provider != "openai" else -1]), drop=drop), say("Whole"))
    pieces = []
    assert ask(server, provider, on_text=pieces.append).text == "Whole"
    assert "".join(pieces) == "Half of it\nWhole"


@pytest.mark.parametrize(
    "body", [b"", b"data: [DONE]\n\n", b'data: {"context window', b"{}", b"[1]"]
)
def test_nothing_is_never_a_success(server, provider, body):
    server.script(*[body] * 5)
    assert failure(server, provider).code == "model_unavailable"


def test_an_error_inside_a_stream_is_retried_only_if_it_may_pass(server, provider):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
    invalid = {"type": "error", "error": {"type": "invalid_request_error", "message": "Bad image"}}
    server.script(sse(overloaded), sse(invalid), sse(invalid))
    assert failure(server, provider).message == f"{provider}:m rejected the request: Bad image."
    assert len(server.requests) == 3  # and once more in the plain form


def test_a_connection_lost_after_the_end_costs_nothing(server, provider):
    server.script(raw(sse(*EVENTS[provider](say("Done"))), drop=True))
    assert ask(server, provider).text == "Done"


@pytest.mark.parametrize("arguments", ['{"line": "ec', "[1]", '{"n": NaN}'])
def test_broken_arguments_are_replayed_inside_an_object(server, provider, arguments):
    server.script(say("ok"))
    broken = AssistantMessage(calls=(ToolCall("c", "bash", arguments),))
    ask(server, provider, HELLO, broken, ToolResult("c", "Not JSON", is_error=True))
    match sent_history(server)[1]:
        case {"arguments": text} | {"tool_calls": [{"function": {"arguments": text}}]}:
            sent = json.loads(text)
        case {"content": [block]}:
            sent = block["input"]
    assert sent == {"invalid_json": arguments}


def test_an_id_or_name_that_the_protocol_forbids_is_respelled_throughout(server, provider):
    server.script(say("ok"))
    odd = "functions.bash:" + "0" * 80
    before = AssistantMessage(calls=(ToolCall(odd, "run it!", "{}"),))
    ask(server, provider, HELLO, before, ToolResult(odd, "ok"))
    _, asked, answered = map(json.dumps, sent_history(server))
    [call_id] = [word for word in asked.split('"') if word.startswith("call_") and len(word) > 9]
    assert call_id in answered and len(call_id) <= 40
    assert '"run_it_"' in asked


def test_an_empty_reply_is_left_out_and_user_messages_are_joined(server, provider):
    server.script(say("ok"))
    ask(server, provider, UserMessage("One"), AssistantMessage(" \n"), UserMessage("Two"))
    [only] = sent_history(server)
    assert only["content"] in ("One\n\nTwo", [{"type": "text", "text": "One\n\nTwo"}])


def test_opaque_parts_of_another_origin_are_not_sent(server, provider):
    server.script(say("ok"))
    theirs = AssistantMessage("Hi", opaque=Opaque("other:m@host", [{"signature": "sealed"}]))
    ask(server, provider, HELLO, theirs, HELLO)
    assert "Hi" in str(sent_history(server)[1]) and "sealed" not in str(server.requests)


def test_rounds_share_a_connection_and_encode_each_message_once(server, provider, monkeypatch):
    encoded, to_json = [], codec.to_json
    monkeypatch.setattr(codec, "to_json", lambda item: encoded.append(item) or to_json(item))
    server.script(*[call("bash")] * 5)

    async def converse(model):
        messages = [HELLO]
        for _ in range(5):
            reply = await model.respond(Request("", messages), ignore)
            messages += [reply, ToolResult(reply.calls[0].id, "ok")]

    with_model(server, provider, converse)
    assert encoded == sent_history(server) and len(encoded) == 9
    assert server.connections == 1


def test_more_than_a_hundred_requests_can_be_under_way(server):
    everyone = threading.Barrier(110, timeout=30)

    def once_all_have_come(_):
        everyone.wait()
        return say("ok")

    async def crowd(model):
        asks = [model.respond(Request("", [HELLO]), ignore) for _ in range(110)]
        return await asyncio.gather(*asks)

    server.script(*[once_all_have_come] * 110)
    assert {reply.text for reply in with_model(server, "openai-chat", crowd)} == {"ok"}
