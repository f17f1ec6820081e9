"""Forms in Chromium: nothing happens twice, nothing is lost, and an error leads to its field."""

import json

import pytest
from playwright.sync_api import expect

from tests.durability.workflow_parts import flow, gate
from tests.support.browsing import delayed, drop_answer, press, sign_in, unreachable
from tests.support.model_server import say
from tests.support.rig import bash

pytestmark = pytest.mark.slow

GIVE_FILE = """([type, name, text]) => {
  const data = new DataTransfer();
  data.items.add(new File([text], name));
  const given = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
  const Kind = type === "drop" ? DragEvent : ClipboardEvent;
  document.activeElement.dispatchEvent(new Kind(type, given));
}"""
COUNT_FILES = """new Promise((resolve) => {
  indexedDB.open("drafts").onsuccess = ({ target }) => {
    const counting = target.result.transaction("files").objectStore("files").count();
    counting.onsuccess = () => resolve(counting.result);
  };
})"""


def runs(served, **query):
    return served.api.get("/v1/runs", params=query).json()["runs"]


def attach(page, name, text):
    file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    page.get_by_label("Attach").set_input_files(file)


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path().read_text()


def click_twice(page, button, redrawn):
    """A double click whose second half comes after the page is redrawn. It must ask for nothing."""
    button.click()
    redrawn()
    posted = []
    page.on("request", lambda request: request.method == "POST" and posted.append(request.url))
    page.locator("body:not([data-settling])").wait_for()
    button.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.evaluate("fetch('/health')")
    assert posted == []


def test_a_second_click_does_not_approve_or_stop_the_next_run(rig, served, page):
    rig.server.script(*[bash(f"echo {name}") for name in "abc"], say("Done."), say("Done."))
    served.start("--ask", "bash")
    *_, last = [served.run(name) for name in "abc"]
    sign_in(page, served)
    page.goto(f"{served.url}/inbox")
    approve, cards = page.get_by_role("button", name="Approve").first, page.locator(".request")
    click_twice(page, approve, lambda: expect(cards).to_have_count(2))

    # Nor does a separate click land, in the moment after the next button has moved under it.
    page.evaluate("""() => {
      window.reached = new Promise((resolve) => document.addEventListener("redrawn", () => {
        if (document.querySelectorAll(".request").length > 1) return;
        const { x, y } = document.querySelector(".request .primary").getBoundingClientRect();
        resolve(document.elementFromPoint(x + 9, y + 9).tagName);
      }));
    }""")
    approve.click()
    assert page.evaluate("reached") == "FORM"
    assert [run["run_id"] for run in runs(served, status="waiting")] == [last["run_id"]]

    rig.server.script(bash("echo d"))
    page.goto(f"{served.url}/chat/{last['session_id']}")
    page.get_by_label("Your message").fill("And then this.")
    press(page, "Send")
    expect(page.locator(".turn")).to_have_count(2)
    stop = page.get_by_role("button", name="Stop")
    first = stop.element_handle()
    click_twice(
        page, stop, lambda: expect(page.locator(".turn").first).to_contain_text("Cancelled")
    )
    assert not first.evaluate("button => button.isConnected")  # so a second Enter misses too
    assert [run["run_id"] for run in runs(served, status="cancelled")] == [last["run_id"]]


def test_a_message_is_sent_once_with_the_files_that_it_shows(rig, served, page):
    rig.server.script(*[say("Read.")] * 4)
    sign_in(page, served.start())
    box, chips = page.get_by_label("Your message"), page.locator("[data-chosen] a")
    box.fill("Compare these.")
    attach(page, "a.txt", "one")
    attach(page, "a.txt", "two")
    page.evaluate(GIVE_FILE, ["drop", "dropped.txt", "three"])
    page.evaluate(GIVE_FILE, ["paste", "pasted.txt", "four"])
    press(page, "Remove dropped.txt")
    assert downloaded(page, chips.last) == "four"
    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()
    page.go_back()
    expect(chips).to_have_text(["a.txt", "a.txt", "pasted.txt"])
    expect(box).to_have_value("Compare these.")

    drop_answer(page, "**/v1/runs")
    press(page, "Send")
    expect(page.locator("#composer .problem")).to_contain_text("does not answer")
    page.reload()
    expect(chips).to_have_count(3)
    with delayed(page, "**/v1/uploads") as answered:
        page.get_by_role("button", name="Send").dblclick()
        answered()
        box.press("Enter")
        box.fill("Compare these.And then")
        attach(page, "later.txt", "five")
    expect(page.locator(".asking p")).to_have_text("Compare these.")
    expect(box).to_have_value("And then")
    expect(chips).to_have_text("later.txt")
    assert len(runs(served)) == 1
    sent = page.locator(".asking a")
    assert [downloaded(page, sent.nth(n)) for n in range(3)] == ["one", "two", "four"]

    drop_answer(page, "**/v1/runs")
    press(page, "Send")
    expect(page.locator("#composer .problem")).to_contain_text("does not answer")
    box.fill("And then something else")
    press(page, "Send")
    expect(page.locator(".asking p").nth(2)).to_have_text("And then something else")
    expect(box).to_be_empty()
    page.goto(f"{served.url}/chat")
    expect(box).to_be_empty()
    expect(chips).to_have_count(0)


def test_a_workflows_draft_outlasts_all_but_signing_out_and_stays_in_its_scope(rig, served, page):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 5}}}
    document = flow(gate("Look at {n}.")) | {"input": {"schemaId": "In"}}
    document["schemas"] = {"Any": {}, "In": schema}
    text, typed = json.dumps(document, indent=1), '{"n": 1234567890123456789}'
    (rig.folder / "a.json").write_text(text)
    served.start("--workflow", "a.json")
    editor, given = page.get_by_label("Document"), page.get_by_label("Input")
    address = f"{served.url}/workflows/draft"

    def is_whole():
        expect(page.get_by_text("The check found no problem.")).to_be_visible()
        expect(editor).to_have_value(text)
        expect(given).to_have_value(typed)
        expect(page.locator("[data-chosen] a")).to_have_text("a.txt")

    page.goto(address)
    expect(page.get_by_label("Token")).to_be_visible()
    sign_in(page, served)
    expect(page).to_have_url(address)
    editor.fill(text)
    press(page, "Check and draw")
    expect(given).to_have_value('{\n  "n": 5\n}')
    given.fill(typed)
    attach(page, "a.txt", "one")
    editor.fill("v: 2\nname: [\n")
    press(page, "Check and draw")
    expect(editor).to_have_attribute("aria-invalid", "true")
    expect(page.locator(".editor pre")).to_have_text("1 2 3")
    editor.fill(text)
    with unreachable(page):
        press(page, "Check and draw")
        expect(page.locator(".problem")).to_contain_text("does not answer")
    press(page, "Check and draw")
    is_whole()

    page.get_by_role("link", name="test", exact=True).click()
    expect(given).to_have_value('{\n  "n": 5\n}')
    given.fill('{"n": 1}')
    press(page, "Run")
    expect(page.locator(".problem")).to_contain_text("Input does not fit")
    expect(given).to_be_focused()
    page.get_by_role("link", name="Paste your own").click()
    is_whole()

    with rig.yard() as yard:
        yard.tokens.revoke(yard.tokens.list()[0].token_id)
    press(page, "Run")
    page.get_by_label("Token").fill(served.token_for(user="other"))
    press(page, "Sign in")
    expect(editor).to_be_empty()
    served.token = served.token_for()
    served.api = served.client(served.token)
    page.evaluate("localStorage.removeItem('token')")
    page.reload()
    page.get_by_label("Token").fill(f"{served.url}/signin#token={served.token}")
    press(page, "Sign in")
    is_whole()

    drop_answer(page, "**/v1/workflows/runs")
    press(page, "Run")
    expect(page.locator(".problem")).to_contain_text("does not answer")
    page.get_by_role("button", name="Run", exact=True).dblclick()
    expect(page.locator(".request")).to_contain_text("Look at 1234567890123456789.")
    assert len(runs(served)) == 1
    page.go_back()
    is_whole()

    other_tab = page.context.new_page()
    other_tab.goto(address)
    press(other_tab, "Sign out")
    expect(other_tab).to_have_url(f"{served.url}/signin")
    expect(page.get_by_label("Token")).to_be_visible()
    assert (page.evaluate("localStorage.length"), page.evaluate(COUNT_FILES)) == (0, 0)


def test_an_error_names_the_pages_field_and_saving_is_confirmed(served, page):
    sign_in(page, served.start())
    page.goto(f"{served.url}/schedules")
    form = page.locator("#add")
    form.get_by_label("Task").fill("Report.")
    form.get_by_label("Time", exact=True).fill("1h")
    for label, wrong, said in (
        ("Time zone", "Mars", "Time zone: there is no time zone 'Mars'."),
        ("Name", "a b", "Name: 'a b' is not usable."),
        ("Task", "x" * 300_000, "Task went past the limit"),
    ):
        field = form.get_by_label(label)
        right = field.input_value()
        field.fill(wrong)
        press(page, "Add")
        expect(form.locator(".problem")).to_contain_text(said)
        expect(form.locator(".problem")).not_to_contain_text("_bytes")
        expect(field).to_be_focused()
        field.fill(right)
    press(page, "Add")
    expect(page.locator("#saved")).to_be_visible()
    expect(form.get_by_label("Task")).to_be_empty()

    follows = {
        "node": "agent",
        "label": "a",
        "instructions": "Go.",
        "sopSection": "A",
        "out": "Any",
    }
    page.goto(f"{served.url}/workflows")
    page.get_by_label("Document").fill(json.dumps(flow(follows)))
    press(page, "Check and draw")
    press(page, "Run")
    expect(page.locator(".problem")).to_contain_text("Paste one under Rubric.")
    expect(page.get_by_label("Rubric")).to_be_focused()
