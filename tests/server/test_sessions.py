"""Empty sessions, appended messages and metadata, over HTTP."""

import pytest

from tests.support.model_server import say


@pytest.mark.slow
def test_a_session_is_made_added_to_and_run(rig, served):
    api, tag = served.start().api, {"ticket": [7]}
    assert api.post("/v1/sessions").status_code == 201
    made = api.post("/v1/sessions", json={"bot": "default", "title": "Plan", "metadata": tag})
    assert (made.status_code, made.json()["run_count"]) == (201, 0)
    session = made.json()["session_id"]
    messages = f"/v1/sessions/{session}/messages"
    added = api.post(messages, json={"text": "It rains.", "role": "system", "metadata": tag})
    assert added.status_code == 201
    assert "With default" in api.get(f"/chat/{session}").text

    rig.server.script(say("Take a coat."))
    run = served.run(session_id=session, metadata=tag)
    assert "It rains." in rig.sent()
    api.put("/v1/memory", json={"key": "k", "text": "v", "metadata": tag})
    shown = api.get(f"/v1/sessions/{session}").json()
    assert shown["messages"] == [added.json()]
    listed = [api.get(f"/v1/{each}").json()[each][0] for each in ("sessions", "runs")]
    listed += api.get("/v1/memory").json()["memories"]
    assert [each["metadata"] for each in (run, shown, added.json(), *listed)] == [tag] * 6

    for path, body, status, code in [
        ("/v1/sessions", {"metadata": [1]}, 400, "metadata_invalid"),
        ("/v1/runs", {"prompt": "Hi", "metadata": "x"}, 400, "metadata_invalid"),
        ("/v1/sessions", {"bot": "eve"}, 404, "bot_not_found"),
        (messages, {"text": "Hi", "role": "robot"}, 400, "message_invalid"),
        ("/v1/sessions/ses_0/messages", {"text": "Hi"}, 404, "session_not_found"),
    ]:
        answer = api.post(path, json=body)
        assert (answer.status_code, answer.json()["error"]["code"]) == (status, code)
    run = served.run("Count the Äpfel.")
    for kind, key in (("runs", "run_id"), ("sessions", "session_id")):
        found = api.get(f"/v1/{kind}", params={"q": "äpfel", "status": run["status"]}).json()
        assert [each[key] for each in found[kind]] == [run[key]]
        assert api.get(f"/v1/{kind}?q=pears").json()[kind] == []
    described = api.get("/v1/openapi.json").json()
    assert "201" in described["paths"]["/v1/sessions/{session_id}/messages"]["post"]["responses"]
    metadata = described["components"]["schemas"]["NewSession"]["properties"]["metadata"]
    assert "JSON object" in metadata["description"]
