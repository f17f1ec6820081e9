"""The sidebar, the inbox's count, schedules and memories, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browsing import press, sign_in
from tests.support.model_server import say
from tests.support.rig import bash

pytestmark = pytest.mark.slow


def open_page(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
    expect(page).to_have_title(re.compile(name))


def test_what_waits_is_counted_and_marked_on_pages_that_do_not_follow_a_run(rig, served, page):
    api = served.start("--ask", "bash").api
    page.clock.install()
    sign_in(page, served)
    page.get_by_label("Your message").fill("Not sent yet.")
    rig.server.script(bash("true"))
    run = served.run("Tidy up.")
    page.clock.run_for(5000)
    expect(page.locator("#count")).to_have_text("1 waiting")
    expect(page.locator("#sessions .session")).to_contain_text(re.compile(r"Tidy up.\s+Waiting"))
    expect(page.get_by_label("Your message")).to_have_value("Not sent yet.")

    open_page(page, "Skills")
    expect(page.locator("#count")).to_be_visible()
    api.post(f"/v1/runs/{run['run_id']}/cancel?wait=60").raise_for_status()
    expect(page.locator("#count")).to_be_hidden()


def test_a_memory_is_edited_and_its_chat_link_leads_to_its_bot(rig, served, page):
    rig.bot("ada")
    api = served.start().api
    sign_in(page, served)
    open_page(page, "Memory")
    page.get_by_role("link", name="ada").click()
    page.get_by_role("link", name="chat", exact=True).click()
    expect(page.get_by_label("Bot")).to_have_value("ada")
    rig.server.script(say("Hello."))
    page.get_by_label("Your message").fill("Hi.")
    press(page, "Send")
    expect(page.get_by_text("With ada")).to_be_visible()

    memory = {"bot": "ada", "key": "tea", "text": "\nGreen.", "metadata": {"id": 2**62 + 1}}
    api.put("/v1/memory", json=memory).raise_for_status()
    page.goto(f"{served.url}/memory?bot=ada")
    page.get_by_text("Edit tea").click()
    expect(page.get_by_label("What to remember")).to_have_value("\nGreen.")
    page.get_by_label("What to remember").fill("Black.")
    press(page, "Save tea")
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    expect(page.locator(".item .text")).to_have_text("Black.")
    [saved] = api.get("/v1/memory?bot=ada").json()["memories"]
    assert (saved["text"], saved["metadata"]) == ("Black.", memory["metadata"])


def test_a_schedule_is_edited_and_its_notices_are_shown_until_they_end(rig, served, page):
    rig.bot("ada")
    api = served.start().api
    task = {"prompt": "Report. " * 40, "bot": "ada", "id": "job", "metadata": {"n": 1}}
    api.post("/v1/schedules", json=task | {"every": "1d"}).raise_for_status()
    sign_in(page, served)
    open_page(page, "Schedules")
    row = page.locator(".item")
    row.get_by_text("Read or edit job").click()
    expect(row.get_by_label("Task")).to_have_value(task["prompt"])
    row.get_by_label("Task").fill("Ring.")
    row.get_by_label("Model").fill("openai-chat:other")
    row.get_by_label("Time", exact=True).fill("in 1s")
    press(page, "Save job")
    expect(row.locator(".problem").first).to_contain_text("is not a span of time")
    rig.server.script(400)
    row.get_by_label("Kind of time").select_option("at")
    press(page, "Save job")
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    expect(row.locator("dl")).to_contain_text("openai-chat:other")
    expect(row.locator(".notice")).to_contain_text("A run failed")
    assert api.get("/v1/schedules/job").json()["metadata"] == {"n": 1}

    row.get_by_label("Model").fill("")
    row.get_by_label("Kind of time").select_option("every")
    row.get_by_label("Time", exact=True).fill("1d")
    press(page, "Save job")
    expect(row.locator("dl")).to_contain_text(rig.settings["model"])
    open_page(page, "Inbox")
    expect(page.locator(".waiting")).to_contain_text("A run failed")
    press(page, "Dismiss job")
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()

    api.delete("/v1/bots/ada").raise_for_status()
    open_page(page, "Schedules")
    expect(row).to_contain_text("its bot was removed")
    expect(row.get_by_role("button", name="Resume")).to_have_count(0)
    open_page(page, "Inbox")
    page.on("dialog", lambda question: question.accept())
    press(page, "Remove job")
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
