"""Signing in and out, and text that tries to be more than text."""

import json
from http.cookies import SimpleCookie
from urllib.parse import quote

import pytest

from skillyard.server.pages.markdown import markdown, time_limit
from tests.durability.workflow_parts import flow, gate
from tests.server.reading import Page, read
from tests.support.model_server import Turn, call, say
from tests.support.rig import bash

HOSTILE = "\"'></textarea></title><x-bad onload=1>`<x-bad>`"


def cookie_of(answer):
    [cookie] = SimpleCookie(answer.headers["set-cookie"]).values()
    return cookie


@pytest.mark.slow
def test_the_cookie_and_a_signed_link_open_one_file_together_and_nothing_apart(rig, served):
    api = served.start("--url", "https://yard.example").api
    rig.server.script(
        *(call("write_file", path=path, text="hi") for path in ("é %41", "b")), say("Ok.")
    )
    address = f"/runs/{served.run()['run_id']}"
    [link] = [each for each in read(api, address).values("href") if "%2541" in each]
    cookie = cookie_of(api.get(address, headers={"accept": "text/html", "host": "yard.example"}))
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "Lax", True)

    browser = served.client()
    browser.headers |= {"cookie": f"skillyard_{served.port}={cookie.value}", "origin": served.url}
    assert browser.get(link).text == "hi"
    assert "Sign in to Skillyard" in read(browser, address, 401).text
    signature = link.partition("?")[2]
    refused = [
        served.client().get(link),
        served.client(cookie.value).get("/v1/runs"),
        browser.get(f"/v1{address}/artifacts/b?{signature}"),
        browser.get(f"/v1/runs?{signature}"),
        browser.get("/v1/runs?signature=é"),
        browser.post("/v1/runs", json={"prompt": "Go."}),
        browser.get("/v1/runs", headers={"cookie": f"skillyard_{served.port}={served.token}"}),
    ]
    assert {answer.status_code for answer in refused} == {401}
    with rig.yard() as yard:
        yard.tokens.revoke(yard.tokens.list()[0].token_id)
    assert browser.get(link).status_code == 401


@pytest.mark.slow
def test_no_text_becomes_markup_and_no_page_has_inline_script_or_style(rig, served):
    rig.skill("odd", HOSTILE, {"<x-bad>": ""}, description=json.dumps(HOSTILE))
    api = served.start("--ask", "bash").api
    upload = api.post("/v1/uploads", files={"file": ("<x-bad>", b"")}).json()["upload_id"]
    write = call("write_file", path=HOSTILE, text=HOSTILE)
    rig.server.script(write, call("read_file", path=HOSTILE), call(HOSTILE), say(HOSTILE))
    done = served.run(HOSTILE, files=[upload])
    rig.server.script(Turn(HOSTILE, bash(HOSTILE).calls))
    waiting = served.run(HOSTILE, session_id=done["session_id"])
    document = json.dumps(flow(gate(HOSTILE) | {"label": HOSTILE}))
    workflow = api.post("/v1/workflows/runs?wait=60", json={"document": document}).json()
    api.put("/v1/memory", json={"key": HOSTILE, "text": HOSTILE}).raise_for_status()
    api.post("/v1/schedules", json={"prompt": HOSTILE, "every": "1d"}).raise_for_status()

    query = quote(HOSTILE)
    addresses = [
        *(f"/runs/{run['run_id']}" for run in (done, waiting, workflow)),
        *(f"/chat/{done['session_id']}", f"/chat?skill={query}", "/runs", "/inbox", "/schedules"),
        *("/skills", "/skills/odd", f"/skills?q={query}", "/memory", f"/memory?q={query}"),
    ]
    pages = [read(api, address) for address in addresses]
    pages.append(read(api, "/workflows/draft", form={"document": document, "rubric": HOSTILE}))
    pages.append(read(api, f"/workflows?name={query}", 404))
    for page in pages:
        assert "&lt;x-bad" in page.markup and "<x-bad" not in page.markup
        for tag, attributes in page.tags:
            assert not any(name == "style" or name.startswith("on") for name in attributes)
            assert tag != "style" and (tag != "script" or attributes["src"])
        loaded = [*page.values("src"), *page.values("href", "link")]
        assert all(address.startswith("/static/") for address in loaded)


@pytest.mark.parametrize(
    ("text", "words", "links"),
    [
        ("![a chart](https://a.example/x.png)", "a chart", ["https://a.example/x.png"]),
        ("[![logo](https://a.example/x)](https://b.example)", "logo", ["https://b.example"]),
        ("![](data:image/png;base64,AAAA)", "image", []),
        ("![x][1]\n\n[1]: //a.example/x.png", "x", []),
        ("<img src=x>", "<img src=x>", []),
        ("[go](javascript:alert(1))", "[go](javascript:alert(1))", []),
        ("[go](/signin?token=theirs)", "go", []),
        ("[it](./a%20b.txt) [not it](c.txt)", "it not it", ["/file"]),
    ],
)
def test_markdown_loads_no_image_and_links_only_outside_or_to_an_artifact(text, words, links):
    page = Page(markdown(text, {"a b.txt": "/file"}))
    assert (page.text, page.values("href"), page.values("src")) == (words, links, [])


def test_markdown_that_would_cost_too_much_is_shown_as_written(monkeypatch):
    for text in ("*a* <b>" * 30_000, f"[a]: http://{'x' * 1000}\n\n{'[a] ' * 1000}"):
        page = Page(markdown(text))
        assert ([tag for tag, _ in page.tags], page.text) == (["pre"], " ".join(text.split()))
    monkeypatch.setattr("skillyard.server.pages.markdown._PAGE_CPU_S", -1)
    with time_limit():
        assert Page(markdown("*a*")).text == "*a*"
    assert Page(markdown("*a*")).text == "a"
