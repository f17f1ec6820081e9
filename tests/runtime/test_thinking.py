"""A model's reasoning is a live event, and never a part of the answer."""

import pytest

from tests.support.model_server import judged, raw, say, sse
from tests.workflows.building import flow, node

STOP = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
SAID = {"type": "message", "content": [{"type": "output_text", "text": "Hi."}]}
TEXT = {"type": "text", "text": "Hi."}


def chat(*deltas):
    return sse(*({"choices": [{"delta": each}]} for each in (*deltas, {"content": "Hi."})), STOP)


def responses(*events):
    begun = {"type": "response.output_item.added", "item": {"type": "reasoning"}}
    return sse(begun, *events, {"type": "response.completed", "response": {"output": [SAID]}})


def anthropic(block, *thoughts):
    return sse(
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": {"thinking": t}} for t in thoughts),
        {"type": "content_block_start", "index": 1, "content_block": TEXT},
        {"type": "message_stop"},
    )


def whole(**message):
    return raw({"choices": [{"message": message, "finish_reason": "stop"}]})


SUMMARY = {"type": "response.reasoning_summary_text.delta", "delta": "Hm"}
REASONING = {"type": "reasoning", "summary": [{"text": "Hm"}]}
THOUGHT = {"type": "thinking", "thinking": "Hm"}
REPLIES = [
    ("openai-chat", chat({"reasoning_content": "H"}, {"reasoning_content": "m"}), ["H", "m"]),
    ("openai-chat", chat({"reasoning": "Hm", "reasoning_details": [{"text": "Hm"}]}), ["Hm"]),
    ("openai-chat", chat(*[{"reasoning_details": [{"data": "sealed"}]}] * 2), [""]),
    ("openai-chat", chat({"reasoning_content": ""}), []),
    ("openai-chat", chat(*({"content": x} for x in ("<th", "ink>H", "m</", "think>"))), ["H", "m"]),
    ("openai-chat", whole(content="Hi.", reasoning="Hm"), ["Hm"]),
    ("openai-chat", whole(content="<think>Hm</think>Hi."), ["Hm"]),
    ("openai", responses(), [""]),
    ("openai", responses(SUMMARY), ["", "Hm"]),
    ("openai", raw({"status": "completed", "output": [REASONING, SAID]}), ["Hm"]),
    ("anthropic", anthropic({"type": "thinking", "thinking": ""}, "H", "m"), ["", "H", "m"]),
    ("anthropic", anthropic({"type": "redacted_thinking", "data": "sealed"}), [""]),
    ("anthropic", raw({"type": "message", "content": [THOUGHT, TEXT]}), ["Hm"]),
    ("ollama", sse({"done": True, "message": {"thinking": "Hm", "content": "Hi."}}), ["Hm"]),
]


def live(rig):
    return [(each.type, each.data.text) for each in rig.events if each.seq is None]


@pytest.mark.parametrize(("provider", "reply", "pieces"), REPLIES, ids=range(len(REPLIES)))
def test_each_protocols_reasoning_is_announced_before_the_answer(rig, provider, reply, pieces):
    result = rig.run(reply, settings={"model": f"{provider}:m", "read_only": True})
    assert live(rig) == [*(("thinking", piece) for piece in pieces), ("text", "Hi.")]
    assert result.output == "Hi."


def test_a_secret_that_comes_in_pieces_is_redacted(rig, monkeypatch):
    monkeypatch.setenv("WORD", "open-sesame")
    pieces = ({"reasoning": piece} for piece in ("It is open-", "sesame, so open"))
    rig.run(chat(*pieces), settings={"secrets": ["WORD"]})
    assert "".join(text for _, text in live(rig)) == "It is [redacted WORD], so openHi."


def test_the_terminal_says_once_that_the_model_is_thinking(rig):
    rig.server.script(chat({"reasoning": "Let me "}, {"reasoning": "ponder"}))
    done = rig.cli("run", "Go.", "--system", "Be brief.", *rig.flags)
    assert (done.stdout, done.stderr.count("The model is thinking")) == ("Hi.\n", 1)
    assert "ponder" not in done.stderr
    assert rig.server.requests[0]["messages"][0]["content"].endswith("\n\nBe brief.")


def test_a_judges_reasoning_is_announced_too(rig):
    def reply(body):
        return say(f"<think>Hm</think>{judged(urgent=True)(body).text}")

    rig.server.script(reply)
    with rig.yard() as yard:
        document = flow(node("judge", "rated", state={"text": "Now!"}, out="Rating"))
        result = yard.workflows.run(document, on_event=rig.events.append)
    assert (result.status, live(rig)) == ("completed", [("thinking", "Hm")])
