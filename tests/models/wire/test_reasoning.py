"""Reasoning that is written in a reply's text stays out of the answer."""

import pytest

from skillyard.models.model import Request
from tests.models.asking import HELLO, ask, ask_each
from tests.support.model_server import Turn, say, weighed


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>\n1 > 0\n</think>\n\nFour.", "Four."),
        ("\n<thought>Hm</thought><reasoning>Hm</reasoning> Four.", "Four."),
        ("<think>They ask of `</think>`.</think>It is </think>.", "It is </think>."),
        ("<think>Only this</think>\n", ""),
        ("<think>\nNever closed", ""),
    ],
)
def test_reasoning_in_tags_is_neither_shown_nor_kept(server, text, answer):
    server.script(weighed(*text))  # a character at a time
    pieces = []
    assert ask(server, "openai-chat", on_text=pieces.append).text == answer == "".join(pieces)


def test_reasoning_that_is_cut_leaves_no_text(server, provider):
    server.script(Turn("<think> So the", cut=True))
    reply = ask(server, provider)
    assert (reply.text, reply.stop) == ("", "length")


@pytest.mark.parametrize(
    "thought", ["Add them.\n</think>\n\n", "Add `a`.</think>", "So. </think> "]
)
def test_after_a_lone_closing_tag_later_replies_are_held_back(server, thought):
    server.script(say(f"{thought}Four."), say(f"{thought}Five."))
    pieces, request = [], Request("", [HELLO])
    replies = ask_each(server, "openai-chat", request, request, on_text=pieces.append)
    assert [reply.text for reply in replies] == ["Four.", "Five."]
    assert "".join(pieces) == f"{thought}Four.Five."


@pytest.mark.parametrize(
    "text",
    [
        "It ends with `</think>` there.",
        "The tag </think> ends it.",
        'Look for "</think>" there.',
        "Like so:\n```\nHm\n</think>\n\nFour\n```",
        "Qwen writes <think>this</think>\n\nand then answers.",
        '{"tag": "a</think>b"}',
        "<think> opens the reasoning.",
        "<thin",
        "  <b>Bold</b>",
    ],
)
def test_a_tag_that_an_answer_quotes_stays(server, text):
    server.script(weighed(*text))
    pieces = []
    assert ask(server, "openai-chat", on_text=pieces.append).text == text == "".join(pieces)
