"""`ask_user` over HTTP."""

import asyncio

import pytest

from skillyard.server import policy
from tests.support.model_server import call, say

WHICH = call("ask_user", question="Which <b>?", options=["PDF", "HTML"])


@pytest.mark.slow
def test_a_run_waits_for_its_answer_and_a_chat_completion_does_not(rig, served):
    api = served.start("--questions").api
    rig.server.script(WHICH, say("Done."), WHICH, say("Assumed."))
    run = served.run(questions=True)
    [request], address = run["waiting"], f"/v1/runs/{run['run_id']}"
    assert (request["question"], request["options"]) == ("Which <b>?", ["PDF", "HTML"])
    assert "Which &lt;b&gt;?" in api.get("/inbox").text
    chat = api.get(f"/chat/{run['session_id']}").text
    assert "Answer the question above" in chat and "outcome unknown" not in chat
    assert api.post(f"{address}/approve").json()["error"]["code"] == "answer_invalid"
    assert api.post(f"{address}/answer?wait=60", json={"text": "PDF"}).json()["output"] == "Done."
    events = api.get(f"{address}/trace").json()["events"]
    [given] = (each["data"] for each in events if each["type"] == "request.answered")
    assert given["value"] == "PDF" and given["by"]
    assert "/v1/runs/{run_id}/answer" in api.get("/v1/openapi.json").json()["paths"]

    body = {"model": "default", "messages": [{"role": "user", "content": "Go."}]}
    completion = api.post("/v1/chat/completions", json=body).json()
    assert completion["choices"][0]["message"]["content"] == "Assumed."


def test_a_request_decides_for_its_own_run_unless_the_host_has_said_no(rig):
    def may_ask(host, request):
        with rig.yard(questions=host) as yard:
            return asyncio.run(policy.narrowed(yard, policy.Asking(), request)).settings.questions

    assert may_ask(None, True) and may_ask(True, None)
    assert not (may_ask(None, None) or may_ask(True, False) or may_ask(False, True))
