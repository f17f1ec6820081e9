"""The system's Chromium, started once for all the tests of this folder."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 30_000


# Playwright keeps an event loop running, so it must end before other folders' tests begin.
@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("This needs Chromium.")
    expect.set_options(timeout=PATIENCE_MS)
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("browser"))}
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, env=env)


@pytest.fixture
def page(browser, served):
    """It must ask nothing of another server, break no rule of the CSP, and throw no error."""
    asked, faults = [], []
    with browser.new_context() as context:
        context.on("request", lambda request: asked.append(request.url))
        context.on("weberror", lambda thrown: faults.append(thrown.error))
        context.on("console", lambda said: "Security Policy" in said.text and faults.append(said))
        yield context.new_page()
    assert [
        url for url in asked if not url.removeprefix("blob:").startswith(f"{served.url}/")
    ] == []
    assert faults == []
