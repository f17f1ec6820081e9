"""Skills, workflows, bots, memory and schedules over HTTP, and the API against its own schema."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tomlkit

from skillyard.core.trust import TrustFile
from tests.server.test_runs import code
from tests.support.model_server import call, say
from tests.support.rig import write_files
from tests.support.waiting import eventually

LOOK = {"node": "call", "label": "look", "via": "tool", "tool": "list_files", "args": {}}
WORKFLOW = {
    "v": 2,
    "name": "look",
    "schemas": {"Text": {"type": "string"}},
    "output": {"schemaId": "Text", "path": "seen"},
    "root": LOOK | {"out": "Text", "as": "seen", "deadline_s": 10},
}


@pytest.mark.slow
def test_skills_are_paged_and_searched_with_no_path_of_the_hosts(rig, served):
    for name in ("apples", "pears", "plums"):
        rig.skill(name)
    write_files(rig.skills, {"empty/SKILL.md": ""})
    api = served.start().api
    first = api.get("/v1/skills?limit=2").json()
    second = api.get("/v1/skills", params={"limit": 2, "cursor": first["next_cursor"]}).json()
    assert [each["name"] for each in first["skills"] + second["skills"]] == [
        "apples",
        "pears",
        "plums",
    ]
    assert (second["next_cursor"], first["problems"][0]["folder"]) == (None, "empty")
    assert api.get("/v1/skills?q=pears").json()["skills"][0]["name"] == "pears"
    shown = api.get("/v1/skills/pears").json()
    assert shown["instructions"].strip() == "Follow this." and shown["digest"].startswith("sha256:")
    assert str(rig.folder) not in str([first, shown, api.get("/v1/skills/empty").text])

    rig.skill("plums", files={"requirements.txt": "rare\n"})
    [skill] = api.get("/v1/skills/plums/review").json()["skills"]
    assert [(each["value"], each["state"]) for each in skill["needs"]] == [("rare", "automatic")]
    TrustFile().change(lambda store: store.remember_refused(skill["digest"], ["another.test"]))
    assert api.get("/v1/skills/plums/review").json()["skills"] == [skill]
    folder = api.get(f"/v1/skills/{rig.skills.name}/review")  # a source, to the command line
    assert code(folder) == (404, "skill_not_found")
    assert str(rig.folder) not in str([skill, folder.text, api.get("/v1/skills/empty/review").text])


@pytest.mark.slow
def test_a_workflow_is_checked_drawn_and_run_by_name_or_as_sent(rig, served):
    (rig.folder / "look.json").write_text(json.dumps(WORKFLOW))
    api = served.start("--workflow", "look.json").api
    assert [each["name"] for each in api.get("/v1/workflows").json()["workflows"]] == ["look"]
    checked = api.post("/v1/workflows/check", json={"document": WORKFLOW | {"budget": 1}}).json()
    assert checked["problems"] == [] and "'budget' has no effect" in checked["warnings"][0]
    assert "look" in api.post("/v1/workflows/graph", json={"document": WORKFLOW}).json()["mermaid"]
    upload = api.post("/v1/uploads", files={"file": ("a.csv", b"x")}).json()["upload_id"]
    for which in ({"name": "look"}, {"document": json.dumps(WORKFLOW)}):
        run = api.post("/v1/workflows/runs?wait=60", json=which | {"files": [upload]}).json()
        assert run["output"].startswith("a.csv"), run

    with_code = WORKFLOW | {"root": {"node": "code", "label": "c", "code": "1", "as": "seen"}}
    refused = api.post("/v1/workflows/runs", json={"document": with_code})
    assert code(refused) == (400, "workflow_invalid") and "--allow-code" in refused.text
    assert code(api.post("/v1/workflows/runs", json={"name": "lok"})) == (404, "workflow_not_found")

    runs = api.get("/v1/runs").json()["runs"]
    dry = api.post("/v1/workflows/dry-run", json={"name": "look"}).json()
    assert dry == {"status": "passed", "problems": [], "skipped": []}
    dry = api.post("/v1/workflows/dry-run", json={"document": with_code}).json()
    assert (dry["status"], dry["problems"][0]["code"]) == ("failed", "code_not_allowed")
    assert api.get("/v1/runs").json()["runs"] == runs


@pytest.mark.slow
def test_a_bot_gets_memories_and_a_schedule_that_the_server_fires(rig, served):
    api = served.start().api
    assert api.post("/v1/bots", json={"manifest": "version: 1\nname: ada"}).status_code == 201
    for key in ("a/b", "c"):
        api.put("/v1/memory", json={"bot": "ada", "key": key, "text": f"Note {key}"})
    assert api.delete("/v1/memory", params={"bot": "ada", "key": "c"}).status_code == 204
    assert [each["key"] for each in api.get("/v1/memory?bot=ada&q=note").json()["memories"]] == [
        "a/b"
    ]

    rig.server.script(say("Rang."))
    task = {"prompt": "Ring.", "bot": "ada", "id": "bell"}
    assert api.post("/v1/schedules", json=task | {"at": "in 1s"}).status_code == 201
    last = eventually(lambda: api.get("/v1/schedules").json()["schedules"][0]["last_run"])
    assert api.get(f"/v1/runs/{last['run_id']}?wait=60").json()["output"] == "Rang."
    assert "Note a/b" in rig.sent()

    api.post("/v1/schedules", json=task | {"cron": "0 9 * * *", "tz": "UTC"})
    times = api.get("/v1/schedules/bell/next?bot=ada&count=1&after=2030-01-01").json()
    assert times == {"times": ["2030-01-01T09:00:00+00:00"]}
    assert api.post("/v1/schedules/bell/pause?bot=ada").json()["paused"] == "by_user"
    assert api.delete("/v1/bots/ada?delete_data=true").status_code == 204
    assert api.get("/v1/schedules").json()["schedules"] == []


@pytest.mark.slow
def test_the_api_is_described_by_one_document_and_no_page_of_litestars(served):
    api = served.start().api
    paths = api.get("/v1/openapi.json").json()["paths"]
    assert {path for path in paths if not path.startswith("/v1/")} == {"/health", "/metrics"}
    assert {api.get(path).status_code for path in ("/schema", "/v1/schema")} == {404}


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(rig, served, monkeypatch):
    """Real values stand in half of the time, so that it gets past the 400s and 404s.

    For a longer search, set FUZZ_EXAMPLES and FUZZ_SEED.
    """
    for limit in ("REQUESTS_A_MINUTE", "QUEUED_RUNS"):  # a 429 would hide what lies behind it
        monkeypatch.setenv(f"SKILLYARD_LIMITS_{limit}", "1000000")
    rig.skill("one"), rig.bot("one")
    rig.server.script(call("write_file", path="a", text="a"), say("Done."), call("list_files"))
    rig.server.script(*[say("Done.")] * 100_000)
    ended, waiting, to_delete = served.start().run(), served.run(ask=["list_files"]), served.run()
    served.api.post("/v1/schedules", json={"prompt": "Go.", "every": "1d", "id": "job"})
    known = {
        "path.run_id": [ended["run_id"], waiting["run_id"]],
        "path.session_id": [to_delete["session_id"]],
        "path.name": ["one"],
        "path.schedule_id": ["job"],
        "path.path": ["a"],
        "query.bot": ["one", "default"],
        "body.bot": ["one", "default"],
        "body.model": ["default", "openai-chat:test"],
        "body.every": ["1d"],
        "body.document": [json.dumps(WORKFLOW)],
        "body.manifest": ["version: 1\nname: one"],
        "body.messages[*].role": ["user"],
    }
    config = {"dictionaries": {}, "parameters": {}}
    for n, (key, values) in enumerate(known.items()):
        config["dictionaries"][f"d{n}"] = {"values": values}
        config["parameters"][key] = {"dictionary": f"d{n}", "probability": 0.5}
    (rig.folder / "schemathesis.toml").write_text(tomlkit.dumps(config))
    examples, seed = os.environ.get("FUZZ_EXAMPLES", "10"), os.environ.get("FUZZ_SEED", "1")
    done = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            *("run", f"{served.url}/v1/openapi.json", "--phases", "coverage,fuzzing"),
            *("--header", f"Authorization: Bearer {served.token}", "--request-timeout", "30"),
            *("--checks", "not_a_server_error", "--suppress-health-check", "all"),
            *("--max-examples", examples, "--seed", seed),
        ],
        capture_output=True,
        text=True,
        timeout=30 * int(examples),
        env={},  # where Hypothesis sees a CI, its own settings win over these flags
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    paths = served.api.get("/v1/openapi.json").json()["paths"]
    assert f"Tested: {sum(map(len, paths.values()))}\n" in done.stdout
