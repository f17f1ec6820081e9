"""Trusting a skill and running an eval, in the browser."""

import threading

import pytest
from playwright.sync_api import expect

from tests.evals.trial import add_skill, follows, serve
from tests.pages.content import CRM
from tests.server.reading import read
from tests.server.test_page_safety import HOSTILE
from tests.support.browsing import drop_answer, press, sign_in
from tests.support.files import write_files

pytestmark = pytest.mark.slow


def test_a_token_with_the_right_trusts_the_version_that_its_page_showed(rig, served, page):
    rig.skill("crm", files=CRM)
    plain = read(served.start().api, "/skills/crm")
    assert "Host api.crm.example sync.py:2Not granted" in plain.text
    assert "may not trust" in plain.text and "/trust" not in plain.markup

    served.token = served.token_for(can_trust=True)
    sign_in(page, served)
    page.goto(f"{served.url}/skills/crm")
    form, state = page.locator("#give-trust"), page.locator("#trust .badge")
    expect(form.get_by_role("listitem")).to_have_text(["Secret CRM_TOKEN", "Host api.crm.example"])
    expect(page.locator("#trust")).to_contain_text("can give it these: Secret OPENAI_API_KEY")
    rig.skill("crm", files={"more.py": 'import os\nos.environ["BANK_TOKEN"]\n'})
    press(page, "Trust this version")
    expect(form.get_by_role("alert")).to_contain_text("Reload")
    with rig.yard() as yard:
        assert yard.trust.list() == []
        page.reload()
        expect(form).to_contain_text("BANK_TOKEN")
        press(page, "Trust this version")
        expect(state).to_have_text("Trusted")
        expect(form).to_have_count(0)
        [trust] = yard.trust.list()
        assert sorted(trust.secrets) == ["BANK_TOKEN", "CRM_TOKEN"]
        plain = read(served.api, "/skills/crm")
        assert "Trusted This holds" in plain.text and "/trust" not in plain.markup
        page.on("dialog", lambda question: question.accept())
        press(page, "Revoke trust")
        expect(state).to_have_text("Not trusted")
        assert yard.trust.list() == []


def test_an_eval_is_started_once_stopped_resumed_and_read(rig, home, served, page):
    release = threading.Event()
    add_skill(rig, prompt=HOSTILE)
    serve(rig, lambda body: release.wait(60) and follows(body))
    price = '[prices."openai-chat:test"]\ninput = 50_000\noutput = 100_000\n'  # a dollar a call
    write_files(home, {"config.toml": price})
    sign_in(page, served.start())
    page.goto(f"{served.url}/skills/door")
    page.get_by_role("link", name="Evaluate").click()
    page.get_by_label("Attempts").fill("1")
    drop_answer(page, "**/v1/evals")
    press(page, "Start")
    expect(page.locator("#add .problem")).to_contain_text("does not answer")
    press(page, "Start")
    expect(page.locator("#evals li")).to_have_count(1)

    page.locator("#evals li a").click()
    expect(page.locator("#progress")).to_contain_text("0 of 2 attempts graded")
    press(page, "Stop")
    expect(page.locator("#progress .badge")).to_have_text("Interrupted")
    release.set()
    press(page, "Resume")
    expect(page.get_by_role("heading", level=1)).to_have_text("Unclear whether door helps")
    page.locator(".case summary").click()
    expect(page.locator(".case summary")).to_contain_text("With the skill 100%Without it 0%")
    expect(page.locator(".case > pre")).to_have_text(HOSTILE)
    address = page.url.removeprefix(served.url)
    page.locator(".case article a").first.click()
    expect(page.locator(".prose")).to_have_text("It is swordfish.")

    page.goto(f"{served.url}/evals")
    page.get_by_label("Cost limit").fill("0.5")
    press(page, "Start")
    page.locator("#evals li a", has_text="of 6").click()
    expect(page.locator(".caveat")).to_contain_text("past the limit of $0.50.")
    page.get_by_label("the new total").fill("10")
    press(page, "Resume")
    expect(page.get_by_role("heading", level=1)).to_have_text("Unclear whether door helps")

    other = served.client(served.token_for(user="bob"))
    assert "No evals yet" in read(other, "/evals").text
    read(other, address, 404)
