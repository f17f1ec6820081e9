"""A run under way, watched in Chromium."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.support.browsing import drop_answer, in_two_halves, press, sign_in
from tests.support.model_server import Raw, chat_events, error, say, sse
from tests.support.rig import bash

pytestmark = pytest.mark.slow

STREAM = {"content-type": "text/event-stream"}


def send(page, text):
    page.get_by_label("Your message").fill(text)
    press(page, "Send")


def test_a_reply_is_waited_for_not_repeated_kept_at_stop_and_tried_again(rig, served, page):
    begin, breaks, never = threading.Event(), threading.Event(), threading.Event()

    def broken():
        begin.wait(60)
        yield sse({"choices": [{"delta": {"reasoning_content": "Let me see."}}]})
        yield sse(*list(chat_events(say("First attempt.")))[:2])
        breaks.wait(60)

    rig.server.script(
        Raw(broken(), headers=STREAM, drop=True),
        error(429, "Slow down", {"retry-after": "3"}),
        in_two_halves("Second attempt", never),
        say("All of it."),
    )
    sign_in(page, served.start())
    send(page, "Write.")
    waits = page.get_by_text(re.compile(r"Waiting for the answer of openai-chat:test, .* so far"))
    expect(waits).to_be_visible()
    page.get_by_role("link", name="Timeline").click()
    so_far = page.locator("dt:text('So far') + dd")
    expect(so_far).not_to_have_text(so_far.inner_text())
    page.get_by_role("link", name="Open in chat").click()
    expect(page.locator(".turn")).to_be_visible()

    begin.set()
    expect(page.locator(".draft")).to_have_text("First a")
    page.get_by_text("Its reasoning").click()
    expect(page.get_by_text("Let me see.")).to_be_visible()
    breaks.set()
    expect(page.locator(".turn .notice")).to_contain_text("Slow down")
    expect(page.locator(".draft")).to_have_text("Second")
    press(page, "Stop")
    expect(page.locator(".turn .badge")).to_have_text("Cancelled")
    page.reload()
    expect(page.locator(".prose")).to_have_text("Second")
    never.set()

    page.get_by_role("link", name="Timeline").click()
    drop_answer(page, "**/retry")
    press(page, "Try again")
    expect(page.get_by_text("does not answer")).to_be_visible()
    press(page, "Try again")
    expect(page.locator(".prose")).to_have_text("All of it.")
    assert len(served.api.get("/v1/runs").json()["runs"]) == 2
    assert "Second" not in str(rig.server.requests[-1])


def test_a_commands_output_is_shown_as_it_comes_and_a_limit_is_raised(rig, served, page):
    draws = r"printf '\033[32mstep\033[0m one\n1%%\r99%%\n'"
    rig.server.script(bash(f"while :; do {draws}; sleep 0.2; done"), bash("true"), say("Done."))
    sign_in(page, served.start())
    send(page, "Go.")
    expect(page.locator(".printing")).to_have_text(re.compile(r"^(step one\n99%\n?)+$"))
    press(page, "Stop")
    expect(page.locator(".call")).to_contain_text("outcome unknown")
    expect(page.locator(".call pre")).to_contain_text("step one")

    page.goto(f"{served.url}/chat/{served.run(limits={'rounds': 1})['session_id']}")
    press(page, "Resume with a limit of 2")
    expect(page.locator(".prose")).to_have_text("Done.")
