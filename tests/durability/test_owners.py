"""Several processes, one ledger."""

import asyncio
import json
import os
import signal
import sys
import threading

import pytest

from skillyard import SkillyardError
from skillyard.api.yard import services_of
from skillyard.core.events import Answered
from skillyard.runtime.resume import hand_over
from skillyard.storage.ledger import Ledger
from tests.durability.sample import Sample, files_in
from tests.support.model_server import say
from tests.support.rig import bash

# The command line, held back after its imports so that several can be let go together.
ON_A_SIGNAL = """
import skillyard.cli.run, skillyard.cli.runs, skillyard.api.runs
from skillyard.cli.main import main
print(flush=True); input(); main()
"""

# Forked after the imports, which would spread sixteen processes over seconds.
SIXTEEN = """
import multiprocessing, sys
from skillyard import Skillyard
from skillyard.testing import ScriptedModel

def one():
    yard = Skillyard(ScriptedModel("Done."), skill_dirs=sys.argv[1:], read_only=True)
    barrier.wait()
    assert yard.run("Do it.").output == "Done."

context = multiprocessing.get_context("fork")
barrier = context.Barrier(16)
processes = [context.Process(target=one) for _ in range(16)]
for process in processes:
    process.start()
for process in processes:
    process.join()
print([process.exitcode for process in processes])
"""


def together(spawn, *commands):
    processes = [spawn([sys.executable, "-c", ON_A_SIGNAL, *words]) for words in commands]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    return [json.loads(process.communicate()[0]) for process in processes]


def code(result):
    return result["error"]["code"] if result["error"] else result["status"]


def test_two_processes_that_resume_one_run_act_once(rig, yard, spawn, appends):
    rig.server.script(bash("echo ran >> log.txt"), say("Done."))
    appends.arm(2)
    with pytest.raises(SkillyardError):
        yard.run("Do it.", out="out")
    run_id = yard.runs.list()[0].run_id
    results = together(spawn, *[["runs", "resume", run_id, "--json"]] * 2)
    assert sorted(map(code, results)) in (["completed"] * 2, ["completed", "session_busy"])
    assert [event.type for event in yard.runs.events(run_id)].count("run.resumed") == 1
    assert (files_in("out"), len(rig.server.requests)) == ({"log.txt": "ran\n"}, 2)


def test_two_processes_that_approve_one_call_act_once(rig, yard, spawn):
    sample = Sample(rig)
    sample.step(yard, "run")
    sample.step(yard, "deny")
    results = together(spawn, *[["runs", "approve", sample.run_id, "--json"]] * 2)
    done, refused = sorted(map(code, results))
    assert done == "completed" and refused in ("session_busy", "not_waiting")
    assert sample.check(yard) == set()


def test_an_answer_that_comes_second_is_not_taken_for_the_next_request(rig, yard, monkeypatch):
    sample = Sample(rig)
    sample.step(yard, "run")
    lease = Ledger.lease

    def overtaken(*args):
        rig.json("runs", "deny", sample.run_id, status=3)
        return lease(*args)

    monkeypatch.setattr(Ledger, "lease", overtaken)
    with pytest.raises(SkillyardError) as caught:  # as a server does it, which holds no run
        asyncio.run(hand_over(services_of(yard), sample.run_id, Answered("", "approve")))
    assert (caught.value.code, sample.verb(yard)) == ("not_waiting", "approve")


def test_a_paused_owner_that_wakes_after_a_takeover_cannot_append(rig, yard, spawn, home):
    asked, paused = threading.Event(), threading.Event()

    def late(_):
        asked.set()
        paused.wait()
        return bash("echo stale >> log.txt")

    rig.server.script(late, bash("echo ran >> log.txt"), say("Done."))
    owner = spawn(rig.command("run", "Do it.", "--out", "out", "--json", *rig.flags))
    assert asked.wait(120)
    owner.send_signal(signal.SIGSTOP)
    os.waitpid(owner.pid, os.WUNTRACED)
    paused.set()
    [run] = yard.runs.list()
    with pytest.raises(SkillyardError) as caught:
        yard.runs.resume(run.run_id)
    assert (run.status, caught.value.code) == ("running", "session_busy")

    (home / "locks" / run.session_id).unlink()  # now the fence is all that stands in its way
    assert yard.runs.resume(run.run_id).status == "completed"
    events = yard.runs.events(run.run_id)
    owner.send_signal(signal.SIGCONT)
    assert code(json.loads(owner.communicate()[0])) == "lease_lost"
    assert yard.runs.events(run.run_id) == events
    assert files_in(home / "sessions" / run.session_id / "workspace") == {"log.txt": "ran\n"}


def test_sixteen_processes_start_together_on_a_new_database(rig, yard, spawn, home):
    assert not (home / "ledger.db").exists()
    assert spawn([sys.executable, "-c", SIXTEEN, rig.skills]).communicate() == (f"{[0] * 16}\n", "")
    assert [run.status for run in yard.runs.list()] == ["completed"] * 16
