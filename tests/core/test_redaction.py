"""The redactor on its own: facts, cuts, streams, and marks that can be restored."""

import base64

import msgspec
import pytest

from skillyard.core import events as e
from skillyard.core.clock import Once
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.events import NetworkDecided
from skillyard.core.jobs import Turn, WorkflowJob
from skillyard.core.messages import AssistantMessage, Opaque, ToolCall
from skillyard.core.redaction import Redactor
from skillyard.core.results import Wait
from skillyard.core.settings import Settings
from skillyard.core.text import shorten
from skillyard.runtime.preflight import redactor_for
from skillyard.tools.paging import head_and_tail

VALUE = "c4nary-0123456789-y4rn"
MARK = "[redacted TOKEN]"


def redactor(value=VALUE):
    return Redactor({"TOKEN": value})


def started(job=Turn("Go."), inputs=(), **settings):  # noqa: B008
    return e.RunStarted(job, Settings(**settings), None, inputs)


ACTED_ON = [
    AssistantMessage(calls=(ToolCall("1", "bash", f'{{"command": "echo {VALUE}"}}'),)),
    AssistantMessage(opaque=Opaque("x", [{"thinking": VALUE}])),
    started(env=(f"URL=pg://u:{VALUE}@h",), model_options={"key": VALUE}, base_url=f"/{VALUE}"),
    started(Turn("Go.", {"properties": {VALUE: {"const": VALUE}}})),
    started(WorkflowJob(document={"command": VALUE}, digest="", input={VALUE: [VALUE]})),
    started(inputs=(e.Input(f"{VALUE}.txt", 1),)),
    e.Plan(v=e.VERSION, made_at=0, timing=Once(1, "UTC"), run=started(env=(f"A={VALUE}",))),
    e.ValueResult({VALUE: base64.b64encode(VALUE.encode()).decode()}),
]
ONLY_SHOWN = [
    e.MemorySaved(VALUE, VALUE),
    e.RunEnded("failed", {VALUE: 1}, Failure("bad", VALUE, problems=({"at": VALUE},))),
    Wait("req_1", "approval", "1", "bash", {VALUE: VALUE}),
    NetworkDecided("inv_1", VALUE, 443, False, f"{VALUE} is not allowed."),
    started(Turn(VALUE)),
]


@pytest.mark.parametrize("fact", [*ACTED_ON, *ONLY_SHOWN])
def test_no_part_of_a_fact_keeps_a_value(fact):
    stored = redactor().fact(fact)
    assert b"c4nary" not in msgspec.json.encode(stored)
    assert redactor().fact(stored) == stored


@pytest.mark.parametrize("fact", ACTED_ON)
def test_another_process_restores_what_is_acted_on_only_with_the_same_value(fact):
    stored = redactor().fact(fact)
    assert redactor().restored(stored) == fact
    with pytest.raises(SkillyardError) as raised:
        redactor("another").restored(stored)
    assert raised.value.code == "secret_changed"


@pytest.mark.parametrize("fact", ONLY_SHOWN)
def test_what_is_only_shown_is_not_restored(fact):
    stored = redactor().fact(fact)
    assert redactor().restored(stored) == stored


def test_a_provider_gets_its_reasoning_back_and_nothing_else():
    call, reasoning = (redactor().fact(each) for each in ACTED_ON[:2])
    assert redactor().for_provider([call, reasoning]) == [call, ACTED_ON[1]]


def test_a_cut_leaves_no_part_of_a_value():
    assert redactor().text(shorten(f"Bad key {VALUE}", 20)) == f"Bad key {MARK}…"
    cut = redactor().text(head_and_tail(f"a {VALUE}{'.' * 200}{VALUE} z", 130, ""))
    assert (cut[:18], cut[-18:]) == (f"a {MARK}", f"{MARK} z")


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_a_value_is_found_and_redacted_across_chunks(size):
    data = b"\xff caf\xc3\xa9\r\n" + VALUE.encode() + b" c4nary" * 30
    chunks = [data[at : at + size] for at in range(0, len(data), size)]
    redacted = b"".join(redactor().chunks(chunks))
    assert redacted == data.replace(VALUE.encode(), MARK.encode())
    assert (redactor().found_in(chunks), redactor().found_in([redacted])) == ("TOKEN", None)


def test_our_own_credentials_are_redacted(monkeypatch):
    monkeypatch.setenv("MY_KEY", "key-0123456789")
    monkeypatch.setenv("SKILLYARD_DATABASE", "postgresql://me:long%40password@db/yard")
    text = redactor_for(Settings(api_key_env="MY_KEY")).text("key-0123456789 long%40password")
    assert text == "[redacted MY_KEY] [redacted DATABASE_PASSWORD]"


def test_a_stream_is_redacted_wherever_it_is_cut_and_is_otherwise_unchanged():
    encoded = base64.b64encode(VALUE[:21].encode())
    around = b"\xff\xe2\x82 c4 [redacted TOKEN#0123456789ab] \xe2\x82\xac"
    data = around.join([b"", VALUE.encode(), encoded[:9] + b"\n" + encoded[9:], b"c4n"])
    expected = around.join([b"", MARK.encode(), MARK.encode(), b"c4n"])
    for size in range(1, len(data)):
        chunks = [data[at : at + size] for at in range(0, len(data), size)]
        assert b"".join(redactor().chunks(chunks)) == expected


def test_a_whole_line_of_a_stream_is_not_held_back():
    stream, encoded = redactor().stream(), base64.b64encode(VALUE[:21].encode())
    assert stream.feed(f"abc {VALUE}\n".encode()) == f"abc {MARK}\n".encode()
    assert stream.feed(encoded[:2] + b"\n") == encoded[:2] + b"\n"
    assert stream.feed(encoded[2:] + b"\n") == f"{MARK}\n".encode()
