"""Every page, on a phone's width, by keyboard alone, and under axe-core in light and dark."""

from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from skillyard.server.app import create_routes
from skillyard.server.context import Server
from tests.pages.content import fill
from tests.support.browsing import sign_in

pytestmark = pytest.mark.slow

AXE = Path(__file__).parents[2] / ".axe/node_modules/axe-core/axe.min.js"
CHECKS = Path(__file__).with_name("checks.js")
NOT_PAGES = {"/", "/health", "/metrics", "/inbox/count", "/static/{digest:str}/{name:str}"}
PHONE, DESK = {"width": 375, "height": 667}, {"width": 1280, "height": 800}
MOST_STOPS = 300
BAD = f"""<html lang=en><title>Bad</title><meta name=color-scheme content="light dark">
<pre>{"x" * 99}</pre><a id=skipped href=/ tabindex=-1>A</a><a id=bare href=/ style="outline:0">B</a>
<p id=dim style="background: black; color: light-dark(white, navy)">Dim</p>
<a id=under href=/ style="position: fixed; top: 300px">C</a>
<div style="position: fixed; inset: 290px 0 0; background: red"></div>"""


@pytest.fixture
def checked(page):
    """The page, with axe-core and checks.js. They come through the debugger, past the policy."""
    if not AXE.exists():
        pytest.skip("This needs axe-core, which `make test-slow` fetches.")
    page.add_init_script(path=AXE)
    page.add_init_script(path=CHECKS)
    page.emulate_media(reduced_motion="reduce")
    return page


def faults_of(page):
    """The keyboard goes first, since it opens all that is folded away."""
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="light")
    page.evaluate("checks.begin()")
    for _ in range(MOST_STOPS):
        page.keyboard.press("Tab")
        if (stop := page.evaluate("checks.stop()")) == "end":
            break
        if stop == "folded":
            page.keyboard.press("Enter")
    faults = page.evaluate("[...checks.keyboard(), ...checks.overflow()]")
    faults += page.evaluate("checks.axe('light')")
    page.set_viewport_size(DESK)
    page.emulate_media(color_scheme="dark")
    return faults + page.evaluate("checks.axe('dark')")


def test_every_page_fits_a_phone_works_by_keyboard_and_passes_axe(rig, served, checked):
    page, addresses = checked, fill(rig, served)
    with rig.yard() as yard:
        routes = create_routes(Server(yard, {})).routes
    paths = {each.path for each in routes if "GET" in each.methods and "/v1/" not in each.path}
    assert paths - NOT_PAGES == set(addresses)

    page.goto(served.url + addresses.pop("/signin")[0])
    expect(page.get_by_label("Token")).to_be_visible()
    found = [f"/signin: {fault}" for fault in faults_of(page)]
    sign_in(page, served)
    expect(page.locator(".rail")).to_be_visible()
    for address in (each for some in addresses.values() for each in some):
        page.goto(served.url + address)
        expect(page.locator(".rail")).to_be_visible()
        found += [f"{address}: {fault}" for fault in faults_of(page)]
    assert not found, "\n".join(found)


def test_the_checks_find_each_kind_of_fault(checked):
    checked.goto(f"data:text/html,{quote(BAD)}")
    found = "\n".join(faults_of(checked))
    for fault in ("too wide: <pre", 'not reached: <a id="skipped', 'no focus ring: <a id="bare'):
        assert fault in found
    assert 'hidden focus: <a id="under' in found and 'dark color-contrast: <p id="dim' in found
