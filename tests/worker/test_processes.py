"""Real workers, stopped and killed."""

import random
import signal
import subprocess
import time
from datetime import datetime

import pytest

from tests.support.model_server import say
from tests.support.rig import bash
from tests.support.waiting import eventually


@pytest.fixture
def start_worker(rig):
    started = []

    def start():
        started.append(subprocess.Popen(rig.command("worker"), stderr=subprocess.DEVNULL))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_two_workers_and_sigkill_give_one_run_for_each_due_time(rig, start_worker, monkeypatch):
    monkeypatch.setenv("SKILLYARD_LIMITS_LEASE_SECONDS", "4")  # a cluster waits it out
    rig.server.script(*[lambda _: time.sleep(0.3) or say("Went.")] * 500)
    chance, workers = random.Random(7), [start_worker(), start_worker()]
    with rig.yard() as yard:
        added = {}
        for name in ("ada", "bob", "cy"):
            rig.bot(name)
            added[name] = yard.schedules.add("Go.", every="1s", schedule_id="job", bot=name)
        for _ in range(8):
            so_far = len(yard.runs.list(limit=1000))
            eventually(lambda: len(yard.runs.list(limit=1000)) > so_far + 2)  # noqa: B023
            time.sleep(chance.random() / 3)
            victim = workers.pop(0)
            victim.kill()
            workers.append(start_worker())
        for name in added:
            yard.schedules.pause("job", bot=name)
        eventually(lambda: {run.status for run in yard.runs.list(limit=1000)} == {"completed"})

        runs = yard.runs.list(limit=1000)[::-1]
        events = {run: yard.runs.events(run.run_id) for run in runs}
        assert any(each.type == "run.resumed" for run in runs for each in events[run])
        for name, schedule in added.items():
            due = int(datetime.fromisoformat(schedule.next_run_at).timestamp() * 1000)
            for fired in (events[run][1].data for run in runs if run.bot == name):
                assert fired.due_at == due  # each time has one run, or is counted as skipped
                due += 1000 * (1 + fired.skipped)


def test_sigterm_lets_a_command_end_and_the_next_worker_goes_on(rig, start_worker):
    rig.server.script(
        bash("echo ran >> log; until [ -e go ]; do sleep 0.02; done"),
        *[say("Done.")] * 2,
    )
    folder = rig.folder / "own"
    folder.mkdir()
    with rig.yard() as yard:
        run_id, worker = yard.submit("Go.", workspace=folder).run_id, start_worker()
        eventually((folder / "log").exists)
        worker.send_signal(signal.SIGTERM)
        eventually(lambda: not yard.schedules.has_worker())
        (folder / "go").touch()
        assert worker.wait(60) == 0
        assert rig.cli("worker", "--once").returncode == 0
        result = yard.runs.result(run_id)
    assert (result.output, (folder / "log").read_text()) == ("Done.", "ran\n")
    assert rig.server.requests[-1]["messages"][-1]["content"] == "[exit code 0]"


def test_a_persons_interrupted_run_is_not_the_workers_to_resume(rig):
    rig.interrupt_a_command()
    assert rig.cli("worker", "--once").returncode == 0
    assert rig.json("runs", "list")["runs"][0]["status"] == "interrupted"


def test_the_command_line_adds_and_shows_schedules_and_misses_the_worker(rig, start_worker):
    when = ("--cron", "0 9 * * 1-5", "--tz", "America/New_York", "--id", "daily")
    assert rig.json("schedule", "add", "Go.", *when, *rig.flags)["schedule_id"] == "daily"
    times = rig.json("schedule", "next", "daily", "--after", "2027-03-12", "--count", "2")
    assert times == {"times": ["2027-03-12T09:00:00-05:00", "2027-03-15T09:00:00-04:00"]}
    assert "No worker is running" in rig.cli("schedule", "list").stderr

    rig.server.script(say("Rang."))
    rig.json("schedule", "add", "Ring.", "--at", "in 3s", "--id", "soon", *rig.flags)
    start_worker()
    eventually(lambda: " completed" in rig.cli("schedule", "list").stdout)
    assert rig.json("schedule", "list")["warnings"] == []
    assert rig.json("schedule", "remove", "daily") == {"removed": "daily"}
    assert (
        rig.json("schedule", "remove", "daily", status=2)["error"]["code"] == "schedule_not_found"
    )
