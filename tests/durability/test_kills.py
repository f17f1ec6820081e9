"""SIGKILL to real processes. KILL_MOMENTS says how many times, and KILL_SEED which."""

import json
import os
import random
import select
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.durability.sample import Sample, files_in

MOMENTS = int(os.environ.get("KILL_MOMENTS", "12"))
SEED = int(os.environ.get("KILL_SEED", "1"))
KILLS_A_RUN = 4
EVENTS_A_RUN = 55

# The command line, killed once it has written a file and before that has its name.
DIES_AT_RENAME = """
import os, sys
from skillyard.cli.main import main
name = sys.argv.pop(1)
sys.addaudithook(lambda e, args: e == "os.rename" and args[1] == name and os.kill(os.getpid(), 9))
main()
"""


def kill(process):
    """Returns once its sandbox has gone too, which takes a moment and would race with a resume."""
    os.kill(process.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    children = [os.pidfd_open(int(pid)) for each in lists for pid in each.read_text().split()]
    os.kill(process.pid, signal.SIGKILL)
    for child in children:
        select.select([child], [], [])
        os.close(child)


def follow(process, sample, kill_at=None, delay=0):
    """Whether it was killed, `delay` after it reported the event numbered `kill_at`."""
    for line in process.stdout:
        if line.endswith("\n"):
            sample.see(event := json.loads(line))
            if kill_at and (event.get("seq") or 0) >= kill_at:
                time.sleep(delay)
                kill(process)
                kill_at = None
    assert process.wait() in (0, 3, -signal.SIGKILL), process.stderr.read()
    return process.returncode == -signal.SIGKILL


@pytest.mark.slow
def test_a_run_that_is_killed_at_any_moment_resumes_to_its_end(rig, yard, spawn):
    chance, kills, runs, doubts = random.Random(SEED), Counter(), 0, 0
    while kills.total() < MOMENTS:
        runs += 1
        sample = Sample(rig, f"out{runs}")
        wanted = min(KILLS_A_RUN, MOMENTS - kills.total())
        moments = sorted(chance.sample(range(1, EVENTS_A_RUN), wanted))
        while moments and (verb := sample.verb(yard)):
            process = spawn(rig.command(*sample.words(verb)))
            if follow(process, sample, moments[0], chance.uniform(0, 0.02)):
                del moments[0]
                kills[verb] += bool(sample.verb(yard))  # one after the end does not count
        doubts += len(sample.finish(yard))
    print(f"{kills.total()} kills {dict(kills)} in {runs} runs; {doubts} outcomes unknown")


@pytest.mark.parametrize(
    ("name", "verb", "unknown"),
    [
        ("data.csv", "run", set()),  # an input
        ("baseline", "run", set()),
        ("tally.sh", "run", set()),  # a skill's copy
        ("plan.md", "run", {"3.1"}),
        ("tally-2.txt", "approve", set()),  # delivery, beside the user's own file
        ("log.txt", "approve", set()),  # delivery, after that one
    ],
)
def test_a_kill_in_the_middle_of_a_write_leaves_no_stray_file(
    rig, yard, spawn, name, verb, unknown
):
    sample = Sample(rig)
    while (next_verb := sample.verb(yard)) != verb:
        sample.step(yard, next_verb)
    assert follow(spawn([sys.executable, "-c", DIES_AT_RENAME, name, *sample.words(verb)]), sample)
    assert sample.finish(yard) == unknown


def test_a_kill_while_delivering_into_the_users_workspace_makes_no_second_copy(rig, yard, spawn):
    rig.skill("maker")
    (work := rig.folder / "work").mkdir()
    line = 'cd "$SKILL_DIR"; echo a > a.txt; echo b > b.txt'
    words = ["exec", "maker", "--skills-dir", rig.skills, "--workspace", work, "--shell", line]
    assert spawn([sys.executable, "-c", DIES_AT_RENAME, "b.txt", *words]).wait() == -signal.SIGKILL
    result = yard.runs.resume(yard.runs.list()[0].run_id)
    assert [each.path for each in result.artifacts] == ["maker/a.txt", "maker/b.txt"]
    assert files_in(work) == {"maker/a.txt": "a\n", "maker/b.txt": "b\n"}
