"""Runs over HTTP, against a real server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import pytest

from tests.support.model_server import call, say
from tests.support.rig import bash
from tests.support.served import events_in
from tests.support.waiting import eventually


def code(answer):
    return answer.status_code, answer.json()["error"]["code"]


def test_a_file_goes_in_and_an_artifact_comes_out(rig, served):
    api = served.start().api
    ids = [
        api.post("/v1/uploads", files={"file": (name, text)}).json()["upload_id"]
        for name, text in (("../../données.csv", b"a\n"), ("données.csv", b"b\n"))
    ]
    rig.server.script(bash("mkdir 'o ut'; cat *.csv > 'o ut/x y#.svg'"), say("Done."))
    run = served.run(files=ids)
    assert (run["status"], run["output"], run["out_dir"]) == ("completed", "Done.", None)
    assert not (rig.folder / "skillyard-out").exists()

    base = f"/v1/runs/{run['run_id']}/artifacts"
    assert [each["path"] for each in api.get(base).json()["artifacts"]] == ["o ut/x y#.svg"]
    file = api.get(f"{base}/o%20ut/x%20y%23.svg")
    assert sorted(file.text.split()) == ["a", "b"]
    assert file.headers["content-type"] == "application/octet-stream"
    assert file.headers["content-disposition"] == "attachment; filename*=UTF-8''x%20y%23.svg"
    assert file.headers["content-security-policy"].startswith("sandbox")
    assert code(api.get(f"{base}/absent")) == (404, "artifact_not_found")


def test_a_malformed_request_is_told_what_to_send(served):
    api = served.start().api
    assert api.post("/v1/runs").json()["error"]["message"] == "The request has no body."
    assert "unknown field `promt`" in api.post("/v1/runs", json={"promt": "Go."}).text
    for wrong in ({"content": b"a,b"}, {"files": {"other": b"a,b"}}):
        assert "-F file=@PATH" in api.post("/v1/uploads", **wrong).json()["error"]["fix"]
    form = {"content-type": "multipart/form-data; boundary=b"}
    field = b"--b\r\nContent-Disposition: form-data; name=a\r\nContent-Type: text/plain; charset="
    for charset in (b"utf-8", b"idna", b"hex", b"nope"):
        answer = api.post(
            "/v1/uploads", content=field + charset + b"\r\n\r\n\xff\r\n--b--", headers=form
        )
        assert code(answer) == (400, "request_invalid")


@pytest.mark.embedded
def test_a_fault_of_storage_names_its_path_in_the_log_alone(served, home):
    api = served.start().api
    with closing(apsw.Connection(str(home / "ledger.db"))) as database:
        database.set_busy_timeout(10_000)
        database.execute("DROP TABLE tokens")
    answer = api.get("/v1/runs")
    assert code(answer) == (503, "database_damaged")
    assert str(home) not in answer.text and str(home) in served.log


def test_one_idempotency_key_gives_one_run(rig, served):
    served.start()
    rig.server.script(say("Once."), say("Theirs."))

    def send(prompt="Go.", token=served.token):
        headers = {"idempotency-key": "k"}
        return served.client(token).post(
            "/v1/runs?wait=60", json={"prompt": prompt}, headers=headers
        )

    with ThreadPoolExecutor(6) as pool:
        runs = [answer.json() for answer in pool.map(send, ["Go."] * 6)]
    assert len({(run["run_id"], run["session_id"], run["output"]) for run in runs}) == 1
    assert code(send("Stop.")) == (409, "idempotency_conflict")
    assert send(token=served.token_for(user="other")).json()["output"] == "Theirs."


def test_a_run_waits_for_a_person_who_approves_denies_or_cancels(rig, served):
    api = served.start("--ask", "bash").api
    rig.server.script(bash("echo 1 > one"), bash("echo 2 > two"), bash("echo 3 > three"))
    run = served.run()
    url = f"/v1/runs/{run['run_id']}"
    assert [each["run_id"] for each in api.get("/v1/runs?status=waiting").json()["runs"]] == [
        run["run_id"]
    ]
    assert code(api.post(f"{url}/resolve", json={"how": "retry"})) == (400, "answer_invalid")

    assert (
        api.post(f"{url}/approve?wait=60").json()["waiting"][0]["arguments"]["command"]
        == "echo 2 > two"
    )
    stale = {"request_id": run["waiting"][0]["request_id"]}
    assert code(api.post(f"{url}/approve", json=stale)) == (409, "not_waiting")
    api.post(f"{url}/deny?wait=60", json={"reason": "Not that."})
    assert "Not that." in rig.server.requests[-1]["messages"][-1]["content"]
    ended = api.post(f"{url}/cancel").json()
    assert (ended["status"], [each["path"] for each in ended["artifacts"]]) == (
        "cancelled",
        ["one"],
    )


def test_turns_of_one_session_queue_and_lists_are_paged(rig, served):
    api, release = served.start().api, threading.Event()
    rig.server.script(lambda _: release.wait(60) and say("0"), *map(say, "1234"))
    first = api.post("/v1/runs", json={"prompt": "T0"}).json()
    session = first["session_id"]
    later = [
        api.post("/v1/runs", json={"prompt": f"T{n}", "session_id": session}).json()
        for n in range(1, 5)
    ]
    assert {run["status"] for run in later} == {"queued"}
    release.set()
    api.get(f"/v1/runs/{later[-1]['run_id']}?wait=60")
    turns = api.get(f"/v1/sessions/{session}").json()["runs"]
    assert [(turn["title"], turn["output"]) for turn in turns] == [
        (f"T{n}", str(n)) for n in range(5)
    ]

    pages, query = [], {"limit": 2}
    while query.get("cursor", True):
        page = api.get("/v1/runs", params=query).json()
        pages.append([run["title"] for run in page["runs"]])
        query["cursor"] = page["next_cursor"]
    assert pages == [["T4", "T3"], ["T2", "T1"], ["T0"]]
    assert api.delete(f"/v1/sessions/{session}").status_code == 204
    assert api.get("/v1/sessions").json() == {"sessions": [], "next_cursor": None}
    assert code(api.get("/v1/runs", params={"cursor": first["run_id"]})) == (404, "run_not_found")


def test_events_stream_live_and_continue_from_the_last_id(rig, served):
    api, release = served.start("--env", "HIDDEN=the-hosts-own").api, threading.Event()
    rig.server.script(lambda _: release.wait(60) and call("list_files"), say("All done."))
    url = f"/v1/runs/{api.post('/v1/runs', json={'prompt': 'Go.'}).json()['run_id']}"
    seen = []
    with api.stream("GET", f"{url}/events") as answer:
        for seq, event in events_in(answer):
            seen.append((seq, event))
            if event["type"] == "effect.prepared":
                release.set()
    stored = api.get(f"{url}/trace").json()["events"]
    assert [event for seq, event in seen if seq] == stored
    assert "".join(e["data"]["text"] for _, e in seen if e["type"] == "text") == "All done."
    assert seen[-1][1]["data"] == api.get(url).json()
    assert "the-hosts-own" not in str(stored) and str(rig.folder) not in str(stored)

    with api.stream("GET", f"{url}/events", headers={"last-event-id": "4"}) as answer:
        assert [seq for seq, _ in events_in(answer)] == [*range(5, len(stored) + 1), None]


def test_a_killed_server_finishes_its_runs_and_a_client_misses_no_event(rig, served):
    api, hold = served.start().api, threading.Event()
    hang = lambda _: hold.wait(60) and say("Never heard.")  # noqa: E731
    rig.server.script(bash("echo ran >> log"), hang)
    first = api.post("/v1/runs", json={"prompt": "One."}).json()
    url, seen = f"/v1/runs/{first['run_id']}", []
    second = api.post("/v1/runs", json={"prompt": "Two.", "session_id": first["session_id"]}).json()
    with api.stream("GET", f"{url}/events") as answer:
        for seq, event in events_in(answer):
            seen += [event] if seq else []
            if event["type"] == "command.ended":
                break
    eventually(lambda: len(rig.server.requests) == 2)
    served.stop(9)
    hold.set()

    rig.server.script(say("First."), say("Second."))
    api = served.start().api
    with api.stream(
        "GET", f"{url}/events", headers={"last-event-id": str(seen[-1]["seq"])}
    ) as answer:
        seen += [event for seq, event in events_in(answer) if seq]
    assert seen == api.get(f"{url}/trace").json()["events"]
    assert seen[-1]["data"]["output"] == "First."
    assert api.get(f"{url}/artifacts/log").text == "ran\n"
    assert api.get(f"/v1/runs/{second['run_id']}?wait=60").json()["output"] == "Second."


def test_sigterm_ends_streams_and_the_server_cleanly(rig, served):
    api, hold = served.start().api, threading.Event()
    rig.server.script(lambda _: hold.wait(60) and say("Late."))
    run_id = api.post("/v1/runs", json={"prompt": "Go."}).json()["run_id"]
    with api.stream("GET", f"/v1/runs/{run_id}/events") as answer:
        for _, event in events_in(answer):
            if event["type"] == "effect.prepared":
                assert served.stop() == 0
    hold.set()
    assert rig.json("runs", "list")["runs"][0]["status"] == "interrupted"


def test_a_run_that_was_interrupted_in_a_terminal_can_be_resumed(rig, served):
    rig.interrupt_a_command()
    api = served.start().api
    [run] = api.get("/v1/runs?status=interrupted").json()["runs"]
    rig.server.script(say("Went on."))
    assert api.post(f"/v1/runs/{run['run_id']}/resume?wait=60").json()["output"] == "Went on."


def test_metrics_count_runs_and_requests_and_name_no_id(rig, served):
    rig.server.script(say("Done."))
    run_id = served.start().run()["run_id"]
    served.api.get(f"/v1/runs/{run_id}")
    text = served.api.get("/metrics").text
    assert 'skillyard_runs_total{status="completed"} 1.0' in text
    assert 'route="/v1/runs/{run_id}",status="200"} 1.0' in text and run_id not in text
    assert served.client().get("/health").json() == {"status": "ok"}
    assert served.client(served.token_for(user="u")).get("/metrics").status_code == 403
