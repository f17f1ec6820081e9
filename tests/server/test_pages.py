"""What each page shows, read without a browser."""

import json
import re

import pytest

from tests.durability.workflow_parts import both, chain, collecting, flow, gate, use
from tests.server.reading import read
from tests.support.model_server import call, calls, say
from tests.support.rig import bash, load, write_files

pytestmark = pytest.mark.slow

SECTIONS = "chat runs inbox skills evals workflows schedules memory usage"


def test_a_new_server_has_every_page_and_each_file_that_they_load(rig, served):
    api = served.start().api
    assert api.get("/").headers["location"] == "/chat"
    for name in SECTIONS.split():
        page = read(api, f"/{name}")
        assert page.text.startswith(f"{name.capitalize()} · Skillyard")
        assert ("a", {"href": f"/{name}", "aria-current": "page"}) in page.tags
    for address in {*page.values("src"), *page.values("href", "link")}:
        assert "immutable" in served.client().get(address).headers["cache-control"]
    assert api.get("/static/older/main.js").headers["cache-control"] == "no-store"
    assert "There is no such page." in read(api, "/static/older/absent.js", 404).text
    for address in ("/runs/absent", "/chat/absent", "/skills/absent", "/workflows?name=absent"):
        assert "'absent'" in read(api, address, 404).text
    for address in ("/runs?status=odd", "/inbox?cursor=-1", "/chat?until=0"):
        assert "Error 400" in read(api, address, 400).text
    assert ("option", {"selected": None}) in read(api, "/runs?bot=default@sam").tags
    current = {"href": "/memory?bot=default%40sam", "aria-current": "true"}
    assert ("a", current) in read(api, "/memory?bot=default@sam").tags

    rig.server.script(bash("true"))
    waiting = served.run(ask=["bash"])
    for address in ("/absent", "/runs/absent", f"/runs/{waiting['run_id']}?only=999"):
        assert "Inbox 1 waiting" in read(api, address, 404).text


def test_a_run_is_a_timeline_a_turn_of_its_chat_and_a_row_of_the_list(rig, served):
    rig.skill("count")
    api = served.start("--env", "HIDDEN=the-hosts-own").api
    upload = api.post("/v1/uploads", files={"file": ("in.csv", b"x")}).json()["upload_id"]
    command = bash("seq 2000; echo > 'a b.txt'; exit 3")
    rig.server.script(load("count"), command, say("See [it](a%20b.txt)."), 400)
    run = served.run("Count.", files=[upload])
    served.run("Again.", session_id=run["session_id"])
    file = f"/v1/runs/{run['run_id']}/artifacts/a%20b.txt"

    page = read(api, f"/runs/{run['run_id']}")
    for words in ("Model calls3", "Tokens in30", "10 in, 5 out", "$ seq 2000", "exit 3", "in.csv"):
        assert words in page.text
    links = [address.partition("?signature=")[0] for address in page.values("href")]
    assert links.count(file) == 2 and "/skills/count" in links
    assert "the-hosts-own" not in page.markup and str(rig.folder) not in page.markup
    assert "characters are not shown" in page.text and " 1000 " not in page.text
    [whole] = [address for address in page.values("href") if "only=" in address]
    assert " 999 1000 1001 " in read(api, whole).text

    chat = read(api, f"/chat/{run['session_id']}")
    assert re.search("Count.*exit 3.*See it.*Again.*Scripted failure", chat.text)
    assert any(address.startswith(f"{file}?") for address in chat.values("href"))
    assert re.search("Failed Again.*Completed Count", read(api, "/runs").text)
    assert "Count." not in read(api, "/runs?status=failed").text


def test_a_long_timeline_chat_or_list_is_paged_with_nothing_lost(rig, served):
    with rig.yard() as yard:
        rig.server.script(calls(*[("list_files", {})] * 120), *[say("Done.")] * 31)
        first = yard.run("Task 0.")
        for number in range(1, 31):
            yard.run(f"Task {number}.", session=first.session_id)
    api = served.start().api

    def whole(address, rel, pages):
        found = [read(api, address)]
        while rel in found[-1].values("rel"):
            found.append(read(api, found[-1].link(rel)))
        assert len(found) == pages
        return [each for page in found for each in page.values("id")]

    lines = [each for each in whole(f"/runs/{first.run_id}", "prev", 2) if each.endswith("-call")]
    assert len(lines) == len(set(lines)) == 120
    for ids in (whole("/runs", "next", 2), whole(f"/chat/{first.session_id}", "prev", 3)):
        runs = [each for each in ids if re.fullmatch(r"run_\w+", each)]
        assert len(runs) == len(set(runs)) == 31


def test_the_inbox_counts_what_waits_and_shows_a_command_exactly(rig, served):
    rig.interrupt_a_command()
    api = served.start("--ask", "bash").api
    rig.server.script(bash(f"echo {'x' * 5000} \u202e; rm it"))
    run = served.run()
    page = read(api, "/inbox")
    assert re.search("This run was interrupted.*bash needs your approval", page.text)
    assert f"echo {'x' * 5000} \\u202e; rm it" in page.text
    assert f"POST /v1/runs/{run['run_id']}/approve" in page.values("data-api")
    assert run["waiting"][0]["request_id"] in page.values("value")
    assert "Inbox 2 waiting" in read(api, "/skills").text
    other = read(served.client(served.token_for(user="other")), "/inbox")
    assert "Nothing is waiting for you" in other.text and "Inbox Skills" in other.text


def test_a_request_shows_its_diff_or_the_changes_and_then_who_answered(rig, served):
    api = served.start("--ask", "bash", "--ask", "write_file").api
    rig.server.script(call("write_file", path="a.html", text="<b>new</b>\n"), bash("true"))
    run_id = served.run()["run_id"]
    assert "+<b>new</b>" in read(api, "/inbox").text
    with rig.yard() as yard:
        named = served.client(yard.tokens.create("night shift").token)
    [request] = named.post(f"/v1/runs/{run_id}/approve?wait=60").json()["waiting"]
    assert request["changes"] == [{"path": "a.html", "kind": "added"}]
    page = read(api, f"/runs/{run_id}").text
    assert "added a.html" in page and "approve, by token night shift" in page


def test_skills_are_searched_and_their_warnings_shown(rig, served):
    rig.skill("tables", "Use **sums**.", {"sum.py": ""}, description="Add up a spreadsheet.")
    rig.skill("Odd_Name", description="Draw pictures.")
    write_files(rig.skills, {"broken/SKILL.md": "---\nname: [\n"})
    api = served.start().api
    page = read(api, "/skills")
    assert "1 folder did not load" in page.text and "'Odd_Name' is not usable" in page.text
    found = read(api, "/skills?q=spreadsheet").text
    assert "Add up" in found and "Draw pictures" not in found
    skill = read(api, "/skills/tables")
    assert "<strong>sums</strong>" in skill.markup and "sum.py" in skill.text
    assert str(rig.folder) not in page.markup + skill.markup
    assert "Skill: tables" in read(api, "/chat?skill=tables").text


def test_a_workflow_is_checked_and_drawn_with_the_state_of_each_step(rig, served):
    files = collecting("names", use("read_file", path="{item}"))
    document = flow(both(files, chain(gate("Look."), use("list_files"))))
    (rig.folder / "a.json").write_text(json.dumps(document))
    api = served.start("--workflow", "a.json").api
    assert re.search("Run test.*Start both.*read_file.*gate.*End", read(api, "/workflows").text)
    pasted = read(api, "/workflows/draft", form={"document": json.dumps(document | {"budget": 1})})
    assert "'budget' has no effect" in pasted.text
    assert "no problem" in pasted.text and "POST /v1/workflows/runs" in pasted.values("data-api")
    for text in ("v: [", "v: 2", json.dumps(flow(use("absent")))):
        refused = read(api, "/workflows/draft", form={"document": text})
        assert "notice error" in refused.values("class") and not refused.values("data-api")

    upload = api.post("/v1/uploads", files={"file": ("a", b"1")}).json()["upload_id"]
    asked = {"name": "test", "input": {"names": ["a", "absent"]}, "files": [upload]}
    run_id = api.post("/v1/workflows/runs?wait=60", json=asked).json()["run_id"]

    def states():
        page = read(api, f"/runs/{run_id}")
        assert "1 failed, 1 done" in page.text
        return [each[8:] for each in page.values("class") if each.startswith("step is-")]

    assert states() == ["waiting", "done", "failed", "waiting", "pending"]
    api.post(f"/v1/runs/{run_id}/approve?wait=60")
    assert states() == ["done", "done", "failed", "done", "done"]


def test_schedules_and_memories_are_shown_by_bot(rig, served):
    rig.bot("ada")
    api = served.start().api
    schedule = {"prompt": "Report.", "cron": "0 9 * * 1", "tz": "Asia/Tokyo", "bot": "ada"}
    api.post("/v1/schedules", json=schedule | {"id": "weekly"}).raise_for_status()
    page = read(api, "/schedules")
    assert re.search("Report.*weekly.*Asia/Tokyo.*Mon .* 09:00", page.text)
    assert "POST /v1/schedules/weekly/pause?bot=ada" in page.values("data-api")

    api.put("/v1/memory", json={"bot": "ada", "key": "a&b", "text": "Likes tea."})
    rig.server.script(call("memory_save", key="city", text="Lives in Oslo."), say("Noted."))
    served.run(bot="ada")
    assert "Nothing is remembered yet" in read(api, "/memory").text
    assert "Lives in Oslo." in read(api, "/memory?bot=ada").text
    found = read(api, "/memory?bot=ada&q=tea")
    assert "DELETE /v1/memory?key=a%26b&bot=ada" in found.values("data-api")
    assert "Oslo" not in found.text
