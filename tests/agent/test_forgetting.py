"""A memory that was forgotten or replaced no longer reaches the model."""

import json

import pytest

from tests.agent.test_compaction import TOO_LONG
from tests.support.model_server import call, say, sse

CODE = 'The <locker> opens with "heron-4471"'


@pytest.fixture
def memory(rig):
    with rig.yard() as yard:
        yield yard.memory


def sent(rig):
    return json.dumps(rig.server.requests[-1])


def recalled(rig, memory):
    memory.set("a&b", CODE)
    return rig.run(say(f"You said: {CODE}"), bot="default")


def recalled_in_part(rig, memory):
    memory.set("a&b", CODE + " and more" * 900)
    return rig.run(bot="default")


def saved(rig, memory):
    made = {"name": "memory_save", "arguments": json.dumps({"key": "a&b", "text": CODE})}
    delta = {"reasoning": "Keep heron-4471.", "tool_calls": [{"id": "c", "function": made}]}
    return rig.run(sse({"choices": [{"delta": delta, "finish_reason": "stop"}]}), bot="default")


def searched(rig, memory):
    memory.set("a&b", CODE + " and more" * 900)
    searches = call("memory_search", query="heron"), call("memory_search", key="a&b")
    return rig.run(*searches, call("memory_search", key="a&b", offset=9), bot="default")


def outlined(rig, memory):
    chatter = call("list_files", path="x" * 9000)
    save = call("memory_save", key="a&b", text=CODE)
    return rig.run(save, chatter, call("list_files"), TOO_LONG, bot="default")


@pytest.mark.parametrize("show", [recalled, recalled_in_part, saved, searched, outlined])
@pytest.mark.parametrize("new", [None, "It has a key now"])
def test_a_session_that_goes_on_is_no_longer_shown_it(rig, memory, show, new):
    memory.set("drink", "Takes rooibos")
    session = show(rig, memory).session_id
    rig.run(session=session)
    assert "heron-4471" in sent(rig) and "forgotten" not in sent(rig)
    memory.set("a&b", new) if new else memory.forget("a&b")
    rig.run(session=session)
    assert "heron-4471" not in sent(rig)
    assert "forgotten or replaced; do not use what they said: a&amp;b" in rig.sent(-1)
    assert "Takes rooibos" in sent(rig) and (new or "") in sent(rig)

    rig.run(session=session)
    before, after = (request["messages"] for request in rig.server.requests[-2:])
    assert after[: len(before)] == before


def test_it_goes_within_the_turn_whoever_forgets_it(rig, memory):
    memory.set("first", "wren-1111")
    memory.set("second", "crow-2222")

    def meanwhile(_):
        memory.forget("second")
        return call("list_files")

    rig.run(call("memory_forget", key="first"), meanwhile, bot="default")
    shown = [("wren" in str(each), "crow" in str(each)) for each in rig.server.requests]
    assert shown == [(True, True), (False, True), (False, False)]
