"""Evals over HTTP."""

import threading

import pytest

from tests.evals.trial import add_skill, follows, serve
from tests.server.test_openapi import described
from tests.server.test_runs import code
from tests.support.waiting import eventually

ASKED = {"skill": "door", "attempts": 1}


@pytest.mark.slow
def test_an_eval_is_queued_read_and_deleted_within_its_scope(rig, served):
    add_skill(rig, 2, files={"evals/notes.json": "{}"}), rig.skill("bare")
    serve(rig)
    api = described(served.start().api)
    for more, refusal in [
        ({"cases": "evals"}, (400, "request_invalid")),
        ({"against": "skills/door"}, (400, "request_invalid")),
        ({"judge_base_url": rig.server.url}, (400, "request_invalid")),
        ({"judge": "anthropic:other"}, (403, "forbidden")),
        ({"model": "local:file"}, (403, "forbidden")),
        ({"limits": {"rounds": 10**6}}, (403, "forbidden")),
        ({"skill": "bare"}, (400, "cases_missing")),
    ]:
        answer = api.post("/v1/evals", json=ASKED | more)
        assert code(answer) == refusal and str(rig.folder) not in answer.text
    dry = api.post("/v1/evals/dry-run", json=ASKED).json()
    assert (dry["attempts"], dry["runs"], rig.server.requests) == (4, 4, [])
    assert dry["warnings"][0].startswith("door/evals/notes.json")

    key, asked = {"Idempotency-Key": "k"}, ASKED | {"model": "openai-chat:other"}
    done = api.post("/v1/evals?wait=60", json=asked, headers=key).json()
    assert (done["status"], done["done"], done["lift"]["value"]) == ("completed", 4, 1)
    assert done["warnings"] == dry["warnings"]
    assert api.post("/v1/evals", json=asked, headers=key).json() == done
    assert code(api.post("/v1/evals", json=ASKED, headers=key)) == (409, "idempotency_conflict")
    assert [each["model"] for each in rig.server.requests] == ["other"] * 4

    address = f"/v1/evals/{done['eval_id']}"
    report = api.get(f"{address}/report")
    assert report.headers["content-type"].startswith("text/html") and "door" in report.text
    assert report.headers["content-security-policy"].startswith("default-src 'none'; style-src")
    assert "<testsuite" in api.get(f"{address}/junit?min_lift=0.5").text
    other = served.client(served.token_for(user="eve"))
    asks = other.get(address), other.post(f"{address}/stop"), other.delete(address)
    assert {code(each) for each in asks} == {(404, "eval_not_found")}
    assert other.get("/v1/evals").json()["evals"] == []
    assert [each["done"] for each in api.get("/v1/evals").json()["evals"]] == [4]
    assert api.delete(address).status_code == 204
    assert api.get("/v1/evals").json()["evals"] == []


@pytest.mark.slow
def test_it_can_be_stopped_and_resumed_and_outlives_a_kill(rig, served, home):
    add_skill(rig, 3)
    replies = threading.Semaphore(0)
    serve(rig, lambda body: replies.acquire(timeout=60) and follows(body))
    (home / "config.toml").write_text('prices = {"openai-chat:test" = {input = 0, output = 1}}')
    api = served.start("--max-cost", "10").api
    asked = ASKED | {"limits": {"concurrency": 1}}
    address = f"/v1/evals/{api.post('/v1/evals', json=asked).json()['eval_id']}"
    replies.release(1)
    eventually(lambda: len(rig.server.requests) == 2)
    assert api.get(address).json()["done"] == 1
    assert code(api.delete(address)) == (409, "session_busy")
    assert api.post(f"{address}/stop?wait=60").json()["status"] == "interrupted"

    replies.release(2)
    assert code(api.post(f"{address}/resume", json={"max_cost": 11})) == (403, "forbidden")
    api.post(f"{address}/resume", json={"max_cost": 9}).raise_for_status()
    eventually(lambda: len(rig.server.requests) == 4)
    served.stop(9)
    replies.release(100)
    done = served.start().api.get(f"{address}?wait=60").json()
    assert (done["status"], done["done"], done["errors"]) == ("completed", 6, 0)
    assert len(rig.server.requests) == 7  # the one that the kill cut off is made again
