"""All of a host's features through HTTP, done by a worker that has no skill and no trust.json."""

import json
from pathlib import Path

import pytest

from tests.evals.trial import add_skill, serve
from tests.runtime.test_trust import ASKING, ECHO, GIVEN, NOT_GIVEN, VALUE
from tests.server.test_openapi import described
from tests.support.mcp_servers import TINY, mcp_call
from tests.support.model_server import call, say
from tests.support.rig import bash
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster

SERVER = {
    "notes": {"command": "python", "args": ["${SKILL_DIR}/server.py"], "cwd": "${workspaceFolder}"}
}
PRICES = 'prices = {"openai-chat:test" = {input = 0, output = 2000}}'


def test_a_worker_does_all_that_one_machine_does(rig, served, workers, home):
    files = {".mcp.json": json.dumps(SERVER), "server.py": Path(TINY).read_text()}
    rig.skill("crm", files=ASKING | files), add_skill(rig)
    (home / "config.toml").write_text(PRICES)
    worker = workers.start(CRM_TOKEN=VALUE)
    api = described(served.start().client(served.token_for(can_trust=True, user="ada")))
    trust = "/v1/skills/crm/trust"
    api.put(trust, json={"digest": api.get(trust).json()["digest"]}).raise_for_status()

    def shown(request):
        return rig.server.requests[request]["messages"][-1]["content"]

    rig.server.script(
        ECHO,
        bash("echo ready; sleep 600", background=True),
        call("process", id="p1", wait_s=60),
        mcp_call("notes", "append", path="notes.txt", text="Noted"),
        call("ask_user", question="Which?"),
        call("delegate", task="Read the notes."),
        *(call("read_file", path="notes.txt"), say("They say: Noted.")),
        say("Done."),
    )
    task = {"prompt": "Go.", "skills": ["crm"]}
    run = api.post("/v1/runs?wait=120", json=task | {"questions": True}).json()
    assert run["waiting"][0]["question"] == "Which?", run
    assert (shown(1), shown(4)) == (GIVEN, "Appended.") and shown(3).startswith("ready")
    address = f"/v1/runs/{run['run_id']}"
    run = api.post(f"{address}/answer?wait=120", json={"text": "The second."}).json()
    assert run["output"] == "Done." and "The second." in json.dumps(rig.server.requests[5])
    assert "Noted" in shown(7) and "They say: Noted." in shown(8)
    assert api.get(f"{address}/artifacts/notes.txt").text == "Noted\n"
    assert run["usage"]["cost_usd"] == pytest.approx(run["usage"]["output_tokens"] * 0.002)
    assert run["usage"]["cost_usd"] > 0
    kinds = {each["type"] for each in api.get(f"{address}/trace?limit=500").json()["events"]}
    assert {"process.started", "process.ended", "request.answered"} <= kinds
    assert [each["run_id"] for each in api.get("/v1/runs?q=DONE").json()["runs"]] == [run["run_id"]]

    # The worker makes a schedule's run itself, so only the cluster can tell it of the trust.
    for expected in (GIVEN, NOT_GIVEN):
        rig.server.script(ECHO, say("Done."))
        count = len(rig.server.requests) + 2
        api.post("/v1/schedules", json=task | {"at": "in 1s"}).raise_for_status()
        eventually(lambda count=count: len(rig.server.requests) == count)
        assert shown(-1) == expected
        api.delete(trust).raise_for_status()
    assert not any((folder / "trust.json").exists() for folder in (home, worker.home))

    serve(rig)
    done = api.post("/v1/evals?wait=120", json={"skill": "door", "attempts": 1}).json()
    assert (done["status"], done["lift"]["value"]) == ("completed", 1)
    assert done["usage"]["cost_usd"] > 0
