"""What a server's clients see while its model is down, and what they can do about it."""

import pytest

from tests.support.model_server import call, error, say
from tests.support.served import events_in
from tests.support.waiting import eventually

WRITE = call("write_file", path="a.txt", text="A")


def down(seconds):
    return error(503, "Overloaded", {"retry-after": str(seconds)})


@pytest.mark.slow
def test_clients_are_told_of_an_outage_and_can_resume_within_their_rights(rig, served):
    api = served.start().api
    rig.server.script(WRITE, down(600))
    run_id = api.post("/v1/runs", json={"prompt": "Go."}).json()["run_id"]
    base = f"/v1/runs/{run_id}"
    eventually(lambda: api.get(base).json()["retry"])
    run = api.get(f"{base}?wait=1").json()
    assert (run["status"], run["retry"]["seconds"], run["error"]) == ("queued", 600, None)
    assert api.get(f"{base}/artifacts/a.txt").text == "A"
    with api.stream("GET", f"{base}/events") as late:
        retry = next(each for _, each in events_in(late) if each["type"] == "model.retry")
    assert retry["data"] == run["retry"]
    for page in (f"/runs/{run_id}", f"/chat/{run['session_id']}"):
        assert "Overloaded (HTTP 503).</strong> Trying again after 10.0 min" in api.get(page).text
    assert f"{run_id}: openai-chat:test failed: Overloaded (HTTP 503). Trying again" in served.log

    for beyond in ({"model": "anthropic:other"}, {"limits": {"rounds": 51}}):
        assert api.post(f"{base}/resume", json=beyond).status_code == 403
    assert api.post(f"{base}/resume", json={"base_url": rig.server.url}).status_code == 400
    rig.server.script(WRITE, say("Done."))
    asked = {"model": "openai-chat:other", "limits": {"rounds": 2}}
    assert api.post(f"{base}/resume?wait=60", json=asked).json()["error"]["reason"] == "rounds"
    done = api.post(f"{base}/resume?wait=60", json={"limits": {"rounds": 3}}).json()
    assert (done["output"], rig.server.requests[-1]["model"]) == ("Done.", "other")
    assert rig.server.url not in api.get(f"{base}/trace").text

    rig.server.script(WRITE, down(600))
    bot = api.get("/v1/models").json()["data"][0]["id"]
    asked = {"model": bot, "messages": [{"role": "user", "content": "Go."}]}
    failure = api.post("/v1/chat/completions", json=asked).json()["error"]
    assert failure["reason"] == "model_unavailable" and "runs resume" in failure["fix"]
