"""The pages in the system's Chromium, used as a person would."""

import json
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.durability.workflow_parts import both, flow, gate, use
from tests.support.browsing import in_two_halves, press, sign_in
from tests.support.model_server import ModelServer, Raw, call, chat_events, say, sse
from tests.support.rig import bash
from tests.workflows.building import shell

pytestmark = pytest.mark.slow

PIXEL = "R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="


def test_a_page_says_that_the_model_is_thinking_until_it_answers(rig, served, page):
    release = threading.Event()

    def chunks():
        yield sse({"choices": [{"delta": {"reasoning_content": "Hm."}}]})
        release.wait(60)
        yield sse(*chat_events(say("Four.")))

    rig.server.script(Raw(chunks(), headers={"content-type": "text/event-stream"}))
    sign_in(page, served.start())
    page.get_by_label("Your message").fill("Two and two?")
    press(page, "Send")
    expect(page.locator(".draft")).to_have_text("Thinking…")
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".timeline .draft")).to_have_text("Thinking…")
    release.set()
    expect(page.locator(".prose")).to_have_text("Four.")


def test_a_person_uploads_a_file_watches_the_run_approves_and_downloads(rig, served, page):
    release, command = threading.Event(), "sort -n numbers.txt | tee sorted.txt"
    rig.server.script(bash(command), in_two_halves("They are in order.", release))
    (rig.folder / "numbers.txt").write_text("3\n1\n2\n")
    sign_in(page, served.start("--ask", "bash"))
    page.get_by_label("Attach").set_input_files(rig.folder / "numbers.txt")
    page.get_by_label("Your message").fill("Sort these.")
    page.keyboard.press("Enter")
    expect(page.locator(".request")).to_contain_text(command)
    expect(page.locator(".count")).to_have_text("1 waiting")

    page.get_by_role("link", name="Timeline").click()
    page.get_by_role("button", name="Approve").press("Enter")
    expect(page.locator(".call pre")).to_have_text("1 2 3")
    expect(page.locator(".draft")).to_have_text("They are")
    expect(page.locator("#state")).to_have_text("Running")
    release.set()
    expect(page.locator("#state")).to_have_text("Completed")
    expect(page.locator(".prose")).to_have_text("They are in order.")
    expect(page.locator(".count")).to_be_hidden()
    with page.expect_download() as download:
        page.get_by_role("link", name="sorted.txt").click()
    assert download.value.path().read_text() == "1\n2\n3\n"


def test_a_person_answers_questions_in_the_chat_and_the_inbox(rig, served, page):
    hostile = '<img src=x onerror="boom()"> Which?'
    asked = [call("ask_user", question=hostile, options=["PDF", '"<b>']) for _ in range(4)]
    rig.server.script(*asked, say("Done."))
    sign_in(page, served.start())
    page.get_by_label("Your message").fill("Write it up.")
    page.keyboard.press("Enter")
    expect(page.locator(".request .question")).to_have_text(hostile)

    @contextmanager
    def answering():
        card = page.locator(".request").get_attribute("id")
        yield
        expect(page.locator(f"#{card}")).to_have_count(0)

    with answering():
        press(page, '"<b>')
    with answering():
        page.get_by_label("Your message").fill("In the box")
        page.keyboard.press("Enter")
    page.goto(f"{served.url}/inbox")
    with answering():
        page.get_by_label("Your answer").fill("As a poem")
        page.keyboard.press("Enter")
    with answering():
        press(page, "Let it choose")
    [run] = served.api.get("/v1/runs").json()["runs"]
    assert served.api.get(f"/v1/runs/{run['run_id']}?wait=30").json()["output"] == "Done."
    told = [each["messages"][-1]["content"] for each in rig.server.requests[1:]]
    assert told[:3] == ['"<b>', "In the box", "As a poem"] and "chose not to answer" in told[3]


def test_a_link_or_a_pasted_token_signs_in_until_signing_out_or_revoking(rig, served, page):
    signed_in, field = page.get_by_role("button", name="Sign out"), page.get_by_label("Token")
    page.goto(f"{served.start().url}/signin?token=sky_é")
    expect(page.get_by_role("alert")).to_have_text("That token is unknown or revoked.")
    sign_in(page, served)
    expect(page).to_have_url(f"{served.url}/chat")
    expect(page.get_by_label("Your message")).to_be_focused()
    signed_in.click()
    expect(field).to_be_visible()
    assert page.context.cookies() == []

    page.goto(f"{served.url}/runs?status=failed")
    field.fill(f" {served.token} ")
    press(page, "Sign in")
    expect(signed_in).to_be_visible()
    expect(page).to_have_url(f"{served.url}/runs?status=failed")
    with rig.yard() as yard:
        yard.tokens.revoke(yard.tokens.list()[0].token_id)
    page.reload()
    expect(field).to_be_visible()


def test_another_port_gets_nothing_of_use_and_files_still_show(rig, served, page):
    rig.server.script(bash(f"echo {PIXEL} | base64 -d > a.gif"), say("Done."))
    run_id = served.start().run()["run_id"]
    sign_in(page, served)
    page.goto(f"{served.url}/runs/{run_id}")
    expect(page.locator(".files img")).to_have_js_property("naturalWidth", 1)
    with page.expect_download() as download:
        page.goto(f"{served.url}/v1/runs/{run_id}/artifacts/a.gif")
    assert download.value.suggested_filename == "a.gif"

    [cookie] = page.context.cookies(rig.server.url)
    sent = {"cookie": f"{cookie['name']}={cookie['value']}"}
    assert served.token not in cookie["value"]
    assert served.client().get("/v1/runs", headers=sent).status_code == 401


def test_hostile_text_and_artifacts_run_nothing_and_load_nothing(rig, served, page):
    with ModelServer() as other:
        script = f"<script>localStorage.ran = 1; fetch('{other.url}')</script>"
        text = f'<img src="{other.url}" onerror="localStorage.ran = 1">{script} ![x]({other.url})'
        svg = f'<svg xmlns="http://www.w3.org/2000/svg">{script}</svg>'
        files, release = {"a.html": text, "b.svg": svg, "c.png": svg}, threading.Event()
        writes = [call("write_file", path=path, text=each) for path, each in files.items()]
        rig.server.script(*writes, bash("cat a.html"), in_two_halves(text * 2, release))
        sign_in(page, served.start())
        page.get_by_label("Your message").fill(text)
        press(page, "Send")
        expect(page.locator(".draft")).to_have_text(text)
        page.get_by_label("Your message").fill("Half a thought")
        release.set()
        expect(page.locator(".prose")).to_contain_text(script)
        expect(page.get_by_label("Your message")).to_have_value("Half a thought")

        page.get_by_role("link", name="Timeline").click()
        expect(page.locator(".command pre")).to_have_text(text)
        for path, content in files.items():
            address = page.get_by_role("link", name=path).get_attribute("href")
            with page.expect_download() as download:  # as if it were typed in the address bar
                page.evaluate("address => location.assign(address)", address)
            assert download.value.path().read_text() == content
        assert page.evaluate("[localStorage.ran, document.cookie]") == [None, ""]
        assert other.connections == 0


def test_a_chat_goes_on_after_a_turn_is_stopped(rig, served, page):
    rig.server.script(bash("sleep 600"), say("Still here."))
    sign_in(page, served.start())
    page.get_by_label("Your message").fill("Wait.")
    press(page, "Send")
    expect(page.locator(".call")).to_contain_text("sleep 600")
    press(page, "Stop")
    expect(page.locator(".turn .badge")).to_have_text("Cancelled")
    page.get_by_label("Your message").fill("Hello?")
    press(page, "Send")
    expect(page.locator(".turn").nth(1)).to_contain_text("Still here.")
    expect(page.get_by_label("Your message")).to_be_empty()


def test_a_page_outlives_its_server_and_asks_what_became_of_a_command(served, page):
    sign_in(page, served.start("--allow-shell"))
    asked = {"document": flow(shell("sleep 600"))}
    run_id = served.api.post("/v1/workflows/runs", json=asked).json()["run_id"]
    page.goto(f"{served.url}/runs/{run_id}")
    expect(page.locator(".call")).to_contain_text("running")
    served.stop(9)
    expect(page.locator("#offline")).to_contain_text("does not answer")
    served.start("--allow-shell", port=served.port)
    expect(page.locator(".request")).to_contain_text("may or may not have taken effect")
    expect(page.locator("#offline")).to_be_empty()
    press(page, "Count it as failed")
    expect(page.locator(".step")).to_contain_text("Failed")


def test_the_forms_work_on_a_phone_and_no_page_is_wider_than_it(rig, served, page):
    rig.skill("wide", f"```\n{'x' * 300}\n```", description="y" * 300)
    served.start()
    page.set_viewport_size({"width": 375, "height": 667})
    page.on("dialog", lambda question: question.accept())

    def leave_for(name):
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, page.url
        page.get_by_role("link", name=name).first.click()

    page.goto(f"{served.url}/memory")
    page.get_by_label("Token").fill(served.token)
    press(page, "Sign in")
    page.get_by_label("Key").fill("a/b & c")
    page.get_by_label("Text").fill("z" * 300)
    press(page, "Save")
    press(page, "Forget a/b & c")
    expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()

    leave_for("Schedules")
    page.get_by_label("Task").fill("Report.")
    page.get_by_label("Name").fill("weekly")
    page.get_by_label("Time", exact=True).fill("0 9 * * 1")
    press(page, "Add")
    expect(page.locator("#add .problem")).to_contain_text("0 9 * * 1")
    page.get_by_label("Kind of time").select_option("cron")
    for name in ("Add", "Pause weekly", "Resume weekly"):
        press(page, name)
    expect(page.get_by_role("button", name="Pause weekly")).to_be_visible()

    leave_for("Workflows")
    document = flow(both(*(use("list_files", name) for name in "abc")), gate("Look at {what}."))
    page.get_by_label("Document").fill(json.dumps(document))
    press(page, "Check and draw")
    page.get_by_label("Input").fill('{"what": 1234567890123456789}')
    press(page, "Run")
    expect(page.locator(".step.is-waiting")).to_contain_text("gate")
    leave_for("Inbox")
    expect(page.locator(".request")).to_contain_text("Look at 1234567890123456789.")
    page.get_by_label("Why you deny it").fill("Not now.")
    press(page, "Deny")
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()

    for name in ("Runs", "Skills", "wide", "Use in a chat", "Chat"):
        leave_for(name)
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
