import asyncio
import json
import signal
import subprocess

import pytest

from skillyard import tool
from skillyard.sandbox import select
from tests.support.backends import backend
from tests.support.model_server import call, say
from tests.support.rig import bash, load
from tests.support.waiting import eventually, sleeper

SERVER = "python -m http.server 8123 --bind 127.0.0.1"
FETCH = (
    "python -c \"import urllib.request as u; print(u.urlopen('http://127.0.0.1:8123/a').read())\""
)


def start(command, **more):
    return bash(command, background=True, **more)


def process(id="p1", **more):
    return call("process", id=id, **more)


def shown(rig):
    return "\n".join(each["content"] or "" for each in rig.server.requests[-1]["messages"])


def parameters(yard):
    tools = yard.toolbox().definitions("anthropic")
    return {each["name"]: list(each["input_schema"]["properties"]) for each in tools}


def test_a_server_answers_the_next_command_and_ends_with_the_run(rig, each_backend):
    sleep, runs = sleeper()
    replies = start(f"echo hi > a; {sleep} & {SERVER}"), process(wait_s=600), bash(FETCH)
    result = rig.run(*replies)
    assert rig.texts[0].startswith("Started process p1\n")
    assert rig.texts[1].startswith("Serving HTTP") and rig.texts[1].endswith("p1 is running.]")
    assert rig.texts[2] == "b'hi\\n'\n[exit code 0]"
    [ended] = rig.facts("process.ended")
    assert "GET /a" in ended.output and "Serving" not in ended.output
    assert not runs()
    rig.run(session=result.session_id)
    assert "Background process p1 (`echo hi" in rig.sent(-1)
    assert "Stopped, as the run ended" in rig.sent(-1)


def test_it_has_limits_and_cannot_change_a_skill(rig, each_backend):
    rig.skill("tool", files={"x.py": ""})
    limits = {"background_commands": 1, "unread_bytes": 100}
    rig.run(
        load("tool"),
        *(start("exec 2>&1; echo > $SKILL_DIR/x.py"), process(wait_s=60), process(wait_s=60)),
        *(start("sleep 600", timeout_s=0.1), process("p2", wait_s=60)),
        *(start("seq 999; touch done; sleep 600"), start("true")),
        *(bash("until [ -e done ]; do sleep .01; done"), process("p3", stop=True), process("p9")),
        settings={"limits": limits},
    )
    assert rig.texts[3].endswith("Exit code 1.]") and rig.results[3].is_error
    assert "Timed out after 0.1 s (background_seconds)" in rig.texts[5]
    assert "(background_commands). Stop one of p3." in rig.texts[7]
    assert "not kept (unread_bytes)" in rig.texts[9] and "999\n[Process p3 has" in rig.texts[9]
    assert "There is no process 'p9'" in rig.texts[10]


@pytest.mark.slow
@pytest.mark.embedded
def test_in_a_toolbox_it_keeps_its_skill_between_calls_and_its_files_arrive(rig):
    sleep, runs = sleeper()
    rig.skill("tool", files={"word.txt": "pinned"})
    own = rig.folder / "own"
    own.mkdir()
    copy = "until [ -e go ]; do sleep .01; done; cat $SKILL_DIR/word.txt > part; mv part late.txt"
    with rig.yard() as yard:
        box = yard.toolbox(workspace=own)
        box.call("skill_read_instructions", {"skill_id": "tool"})
        box.call("bash", {"command": f"{copy}; {sleep}", "background": True})
        (own / "go").touch()
        eventually(runs)
        assert box.call("process", {"id": "p1"}) == "[Process p1 is running.]"
        assert {each.path: each.size for each in box.artifacts}["late.txt"] == len("pinned")
        box.call("bash", {"command": "while :; do : > ~/$RANDOM; done", "background": True})
        yard.sessions.delete(box.session_id)
        eventually(lambda: not runs())
        yard.toolbox().call("bash", {"command": sleep, "background": True})
    assert not runs()


def test_a_waiting_run_holds_no_process_and_says_so_on_waking(rig):
    sleep, runs = sleeper()
    settings = {"ask": ["list_files"]}
    result = rig.run(start(sleep), call("list_files"), settings=settings)
    assert result.status == "waiting" and not runs()
    assert rig.json("runs", "approve", result.run_id)["status"] == "completed"
    assert f"p1 (`{sleep}`) has ended. Stopped, as the run ended or had to wait." in shown(rig)


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_after_a_signal_nothing_is_left_or_repeated_and_the_model_is_told(rig, sent):
    sleep, runs = sleeper()
    rig.server.script(start(sleep), bash("echo half way; sleep 600"), say("Done."))
    command = rig.command("run", "Go.", "--jsonl", *rig.flags)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as running:
        event = next(e for e in map(json.loads, running.stdout) if e["type"] == "command.output")
        eventually(runs)
        running.send_signal(sent)
        running.communicate()
    eventually(lambda: not runs())
    with rig.yard() as yard:
        eventually(lambda: yard.runs.result(event["run_id"]).status == "interrupted")
        assert yard.runs.resume(event["run_id"], on_event=rig.events.append).output == "Done."
    assert not rig.facts("process.started")
    assert f"p1 (`{sleep}`) has ended." in shown(rig)
    assert ("half way\n[The run was interrupted" in shown(rig)) == (sent == signal.SIGINT)


def test_what_a_command_printed_before_the_run_timed_out_is_shown_in_the_next_turn(rig):
    result = rig.run(bash("echo half way; sleep 600"), settings={"limits": {"run_seconds": 2}})
    assert result.error.code == "limit"
    rig.run(session=result.session_id)
    assert "half way\n[The run was interrupted" in shown(rig)


@pytest.mark.slow
def test_a_cancelled_exec_has_what_it_printed(rig):
    rig.skill("tool")

    async def main(yard):
        events = asyncio.Queue()
        line = "echo half way; sleep 600"
        running = asyncio.create_task(yard.aexec("tool", line, on_event=events.put_nowait))
        while (event := await events.get()).type != "command.output":
            pass
        await yard.runs.acancel(event.run_id)
        return await running

    with rig.yard() as yard:
        result = asyncio.run(main(yard))
    assert (result.status, result.stdout) == ("cancelled", "half way\n")


@pytest.mark.slow
def test_live_output_is_whole_characters_with_no_secret_and_no_flood(rig, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret-value")
    halves = r"printf '\303'; sleep .2; printf '\251 %s' ${KEY:0:5}; sleep .2; echo ${KEY:5}"
    rig.run(bash(halves), bash("yes | head -c 20000000"), settings={"secrets": ["KEY"]})
    pieces = rig.facts("command.output")
    assert "".join(each.text for each in pieces if each.key == "1.1") == "é [redacted KEY]\n"
    flood = [each.text for each in pieces if each.key == "2.1"]
    assert max(map(len, flood)) < 8300 and "not shown]" in "".join(flood)


def test_background_is_offered_only_with_our_process_tool(rig):
    @tool
    def process(order: str) -> str:
        """The host's own."""
        return f"processed {order}"

    with rig.yard() as yard:
        assert parameters(yard)["process"] == ["id", "stop", "wait_s"]
        assert "background" in parameters(yard)["bash"]
    for settings in ({"disable_tools": ["bash"]}, {"read_only": True}):
        with rig.yard(**settings) as yard:
            assert not {"bash", "process"} & parameters(yard).keys()
    for settings in ({"disable_tools": ["process"]}, {"tools": [process]}):
        rig.run(start("true"), call("process", order="a"), settings=settings)
        assert "unknown field `background`" in rig.texts[0]
    assert rig.texts[1] == "processed a"


def test_a_machines_warning_comes_once_and_before_the_model_is_asked(rig, monkeypatch):
    alone = select.Diagnosis("landlock", True, "", "")
    monkeypatch.setitem(select._verdicts, ("landlock", None), (backend("landlock-alone"), alone))
    rig.settings["sandbox"] = "landlock"
    first = rig.run(bash("true"))
    kinds = [event.type for event in rig.events]
    assert "no namespaces" in first.warnings[0]
    assert kinds.index("warning") < kinds.index("effect.prepared")
    assert rig.run(bash("true")).warnings == []
    assert "LibreOffice do not work" in rig.sent(-1)
