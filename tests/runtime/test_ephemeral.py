"""An ephemeral run leaves nothing. Every byte under the home is searched, the ledger's log too."""

import asyncio
import base64
import json
import os
import signal
import subprocess

import pytest

from skillyard import SkillyardError
from tests.cli.screen import Screen
from tests.durability.workflow_parts import flow, gate, use
from tests.support.model_server import call, say
from tests.support.rig import bash, delivered, write_files
from tests.support.waiting import eventually

PROMPT, INPUT, OUTPUT = MARKS = ("mark-of-prompt", "mark-of-input", "MARK-OF-INPUT")
SHOUT = "tr a-z A-Z < in.txt | tee out.txt $HOME/copy $TMPDIR/copy"


@pytest.fixture(autouse=True)
def task(rig):
    rig.skill("tool")
    write_files(rig.folder, {"in.txt": INPUT})


def found_in(home):
    paths = [os.path.join(folder, name) for folder, _, names in os.walk(home) for name in names]
    files = [home / path for path in paths if os.path.isfile(path) and not os.path.islink(path)]
    data = b"".join(os.fsencode(file) + file.read_bytes() for file in files)
    return {mark for mark in MARKS if mark.encode() in data}


def is_clean(home):
    return not found_in(home) and not any(home.glob("ephemeral/*"))


@pytest.mark.embedded
@pytest.mark.parametrize(("last", "status"), [(say(OUTPUT), "completed"), (401, "failed")])
def test_its_files_arrive_and_nothing_stays_beside_an_open_ledger(rig, home, last, status):
    with rig.yard() as yard:
        rig.server.script(bash(SHOUT), last, bash(SHOUT), say(OUTPUT))
        result = yard.run(PROMPT, files=["in.txt"], ephemeral=True)
        assert (result.status, delivered(result)) == (status, {"out.txt": OUTPUT})
        assert "resume" not in str(result.error)
        assert (is_clean(home), yard.runs.list(), yard.sessions.list()) == (True, [], [])
        yard.run(PROMPT, files=["in.txt"])
        assert found_in(home) == set(MARKS)


def test_a_closed_stream_leaves_nothing(rig, home):
    async def main(yard):
        events = yard.stream(PROMPT, files=["in.txt"], ephemeral=True)
        async for event in events:
            if event.type == "command.output":
                break
        assert found_in(home) == set(MARKS)
        await events.aclose()

    rig.server.script(bash(f"{SHOUT}; sleep 600"))
    with rig.yard() as yard:
        asyncio.run(main(yard))
        assert is_clean(home)


def test_a_view_has_sessions_and_undo_until_it_is_closed_and_gc_spares_it(rig, home):
    write_files(rig.folder / "own", {"in.txt": INPUT})
    rig.server.script(bash(f"{SHOUT}; rm in.txt"), say("One."), say("Two."))
    with rig.yard() as yard:
        with yard.ephemeral() as own:
            first = own.run(PROMPT, workspace="own")
            yard.gc()
            assert own.runs.undo(first.run_id).restored == ["in.txt", "out.txt"]
            assert own.run("More.", session=first.session_id).output == "Two."
        assert is_clean(home)


def test_what_would_wait_for_a_person_is_denied(rig, home):
    settings = {"ask": ["bash"], "questions": True}
    question = call("ask_user", question="Which?")
    result = rig.run(bash("touch made"), question, settings=settings, ephemeral=True)
    assert (result.status, result.artifacts) == ("completed", [])
    assert [each.is_error for each in rig.results] == [True, True]
    with rig.yard(**settings) as yard:
        assert yard.exec("tool", "true", ephemeral=True).error.code == "denied"
        document = flow(gate(PROMPT), use("write_file", path="made", text=""))
        result = yard.workflows.run(document, {"text": INPUT}, ephemeral=True)
        assert (result.status, result.error.code, result.artifacts) == ("failed", "denied", [])
    assert is_clean(home)


def test_what_must_be_stored_is_refused(rig, home):
    session = rig.run().session_id
    with rig.yard() as yard, yard.ephemeral() as own:
        for attempt in (
            lambda: yard.run(PROMPT, ephemeral=True, session=session),
            lambda: yard.run(PROMPT, ephemeral=True, bot="default"),
            lambda: own.submit(PROMPT),
            lambda: own.schedules.add(PROMPT, every="1h"),
        ):
            with pytest.raises(SkillyardError) as raised:
                attempt()
            assert raised.value.code == "usage"
    refused = rig.json("run", PROMPT, "--ephemeral", "-c", *rig.flags, status=2)
    assert (refused["error"]["code"], is_clean(home)) == ("usage", True)


@pytest.mark.slow
def test_a_chat_remembers_through_a_change_of_model_and_keeps_no_line(rig, home):
    rig.server.script(say(OUTPUT), say("Second."))
    screen = Screen(rig.command("chat", "--ephemeral", "-f", "in.txt", *rig.flags))
    for line in (PROMPT, "/model openai-chat:other", "Again.", "/exit"):
        screen.expect("\n>")
        screen.press(f"{line}\r")
    screen.finish()
    assert OUTPUT in json.dumps(rig.server.requests[1])
    assert "--session" not in screen.text
    assert is_clean(home)


def signalled(rig, home, number):
    """Run `exec`, and send it a signal once its command has made a file."""
    flags = ["--skills-dir", rig.skills, "-f", "in.txt", "--out", "out", "--ephemeral"]
    command = rig.command("exec", "tool", *flags, "--shell", f"{SHOUT}; sleep 600 # {PROMPT}")
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: any(p.read_text() for p in home.glob("ephemeral/*/*/*/*/out.txt")))
        finally:
            process.send_signal(number)
    return process.returncode


@pytest.mark.slow
def test_ctrl_c_delivers_what_was_made(rig, home):
    assert signalled(rig, home, signal.SIGINT) == 130
    assert ((rig.folder / "out/out.txt").read_text(), is_clean(home)) == (OUTPUT, True)


@pytest.mark.parametrize("_", ["alone", pytest.param("cluster", marks=pytest.mark.cluster)])
def test_gc_clears_what_a_kill_left(rig, home, _):
    signalled(rig, home, signal.SIGKILL)
    assert found_in(home) == set(MARKS)
    with rig.yard() as yard:
        assert yard.runs.list() == []
        assert yard.gc().workspaces > 0
    assert is_clean(home)


@pytest.mark.cluster
def test_a_cluster_never_sees_it(rig, home, servers):
    def in_the_cluster():
        with rig.yard() as yard:
            return len(yard.sessions.list()), len(servers.seaweed.store().list().collect())

    before = in_the_cluster()
    result = rig.run(bash(SHOUT), prompt=PROMPT, files=["in.txt"], ephemeral=True)
    assert (delivered(result), is_clean(home)) == ({"out.txt": OUTPUT}, True)
    assert in_the_cluster() == before
    rig.run(bash(SHOUT), prompt=PROMPT, files=["in.txt"])
    assert all(now > then for now, then in zip(in_the_cluster(), before, strict=True))


@pytest.mark.slow
def test_over_http_the_answer_holds_the_files(rig, home, served, monkeypatch):
    monkeypatch.setenv("SKILLYARD_LIMITS_REQUEST_BYTES", "2000")
    rig.server.script(bash(f"printf {OUTPUT} > a.txt; printf %2000s > b.txt"), say(OUTPUT))
    result = served.start().run(PROMPT, ephemeral=True)
    small, large = result["artifacts"]
    assert (base64.b64decode(small["content"]).decode(), "content" in large) == (OUTPUT, False)
    assert (result["status"], result["error"]["code"]) == ("failed", "delivery_incomplete")
    assert "b.txt" in result["error"]["message"] and result["output"] == OUTPUT
    rig.server.script(bash("printf %2000s > b.txt"), say(OUTPUT))
    assert served.run(PROMPT, ephemeral=True)["status"] == "completed"
    rig.server.script(bash("printf %2001s > b.txt"), bash("true"))
    stopped = served.run(PROMPT, ephemeral=True, limits={"rounds": 1})
    assert stopped["error"]["code"] == "limit" and "b.txt" in stopped["warnings"][-1]
    assert served.api.get(f"/v1/runs/{result['run_id']}").status_code == 404
    asked = {"document": flow(gate(PROMPT)), "ephemeral": True}
    assert served.api.post("/v1/workflows/runs", json=asked).json()["error"]["code"] == "denied"
    for stored in ({"files": ["upl_1"]}, {"bot": "default"}):
        answer = served.api.post("/v1/runs", json={"prompt": PROMPT, "ephemeral": True, **stored})
        assert (answer.status_code, answer.json()["error"]["code"]) == (400, "usage")
    assert is_clean(home)
