"""Ctrl-C, `runs cancel` and `runs resolve`, with a real command under way."""

import fcntl
import json
import signal
import time

import pytest

from skillyard.core.fs.safe_dir import remove_tree
from tests.durability.sample import files_in
from tests.support.model_server import say
from tests.support.rig import bash

# The first time, it holds a lock on log.txt for as long as it lives.
STUCK = """[ -e log.txt ] && echo again >> log.txt && exit
flock log.txt sh -c 'echo ran >> log.txt; sleep 600'"""


def under_way(process, home):
    """Gives the command's log, once it has written to it."""
    while not (logs := [p for p in home.glob("sessions/*/workspace/log.txt") if p.read_text()]):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    return logs[0]


def assert_stopped(log):
    with log.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.fixture
def stuck(rig, spawn, home):
    rig.server.script(bash(STUCK), say("Done."))
    process = spawn(rig.command("run", "Do it.", "--out", "out", "--json", *rig.flags))
    return process, under_way(process, home)


def test_ctrl_c_stops_the_command_and_leaves_a_run_to_resume(rig, stuck):
    process, log = stuck
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate()
    assert (process.returncode, json.loads(stdout)["status"]) == (130, "interrupted")
    assert "Traceback" not in stderr
    assert_stopped(log)

    result = rig.json("runs", "resume", json.loads(stdout)["run_id"])
    assert (result["status"], result["output"]) == ("completed", "Done.")
    assert "outcome is unknown" in rig.server.requests[-1]["messages"][-1]["content"]
    assert any("step 1.1 is unknown" in text for text in result["warnings"])
    assert files_in("out") == {"log.txt": "ran\n"}


def test_another_process_cancels_a_run_for_good(rig, yard, stuck):
    process, log = stuck
    run_id = yard.runs.list()[0].run_id
    rig.json("runs", "cancel", run_id)
    result = json.loads(process.communicate()[0])
    assert (process.returncode, result["status"]) == (1, "cancelled")
    assert_stopped(log)
    assert any("step 1.1 is unknown" in text for text in result["warnings"])
    assert files_in("out") == {"log.txt": "ran\n"}
    assert (yard.runs.resume(run_id).status, len(rig.server.requests)) == ("cancelled", 1)


def test_a_killed_run_can_be_cancelled_even_without_its_folder(yard, stuck, home):
    stuck[0].kill()
    stuck[0].wait()
    remove_tree(home / "sessions")
    result = yard.runs.cancel(yard.runs.list()[0].run_id)
    assert (result.status, result.artifacts) == ("cancelled", [])
    assert any("No files were delivered" in text for text in result.warnings)


@pytest.mark.parametrize(
    ("answer", "status", "stdout", "log"),
    [
        (["--retry"], 0, "", "ran\nagain\n"),
        (["--result", '{"exit_code": 0, "stdout": "given"}'], 0, "given", "ran\n"),
        (["--fail"], 125, "", "ran\n"),
    ],
)
def test_a_killed_exec_waits_to_be_resolved(rig, yard, spawn, home, answer, status, stdout, log):
    rig.skill("plain")
    words = ["exec", "plain", "--skills-dir", rig.skills, "--out", "out", "--shell", STUCK]
    under_way(process := spawn(rig.command(*words, "--no-stdin")), home)
    process.kill()
    process.wait()
    waiting = yard.runs.resume(yard.runs.list()[0].run_id)
    assert [request.reason for request in waiting.waiting] == ["outcome_unknown"]
    assert rig.json("runs", "resolve", waiting.run_id, *answer, status=status)["stdout"] == stdout
    assert files_in("out") == {"log.txt": log}
