"""SIGKILL to real processes. KILLS says how many for each sample, and KILL_SEED which.

A sample has `command(yard)`, which a user would give next, or None at the end; `see(event)`, for
what that prints; and `check(yard)`, which gives the steps whose outcome is unknown.
"""

import json
import os
import random
import signal
import sys
from pathlib import Path

import pytest

from skillyard.core.paths import data_dir
from tests.durability import background_sample, eval_sample, subagent_sample, workflow_sample
from tests.durability.killing import SEED, follow, kill
from tests.durability.sample import Sample, files_in
from tests.support.waiting import eventually

KILLS = int(os.environ.get("KILLS", "4"))
KILLS_A_RUN = 4
SAMPLES = {
    "turns": Sample,
    "workflows": workflow_sample.Sample,
    "background commands": background_sample.Sample,
    "subagents": subagent_sample.Sample,
    "evals": eval_sample.Sample,
}

# The command line, killed before a file gets its name, or once it has made an empty one.
DIES_IN_A_WRITE = """
import os, sys
from skillyard.cli.main import main
name = sys.argv.pop(1)
def die(event, args):
    is_new = event == "open" and isinstance(args[0], int) and args[1] == "w"
    is_empty = is_new and os.readlink(f"/proc/self/fd/{args[0]}").endswith(f"/{name}")
    if is_empty or (event == "os.rename" and args[1] == name):
        os.kill(os.getpid(), 9)
sys.addaudithook(die)
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", SAMPLES)
def test_work_that_is_killed_at_any_moment_loses_nothing_and_repeats_nothing(
    rig, spawn, monkeypatch, kind
):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    chance, kills, runs, unknown = random.Random(SEED), 0, 0, 0
    with SAMPLES[kind].host(rig) as yard:
        while kills < KILLS:
            runs += 1
            sample = SAMPLES[kind](rig, f"out{runs}")
            moments = chance.sample(range(1, sample.events), min(KILLS_A_RUN, KILLS - kills))
            while command := sample.command(yard):
                moment, delay = min(moments, default=0), chance.uniform(0, sample.seconds_between)
                if follow(spawn(command), sample, moment, delay):
                    moments.remove(moment)
                    kills += bool(sample.command(yard))  # one after the end does not count
            unknown += len(sample.check(yard))
    print(f"{kind}: {kills} kills in {runs} runs, which left {unknown} outcomes unknown")


@pytest.mark.slow
def test_an_mcp_call_that_a_kill_cut_short_is_not_made_again(rig, yard, spawn):
    sample, cut = subagent_sample.Sample(rig, "out", seconds=600), ["serve.txt", "lead.txt"]
    while command := sample.command(yard):
        process = spawn(command)
        for line in process.stdout:
            sample.see(event := json.loads(line))
            if event["type"] == "effect.prepared" and '"mcp_call"' in line:
                pattern = f"sessions/*/workspace/{cut.pop(0)}"
                eventually(lambda p=pattern: any(f.read_text() for f in data_dir().glob(p)))
                kill(process)
                break
        process.wait()
    assert sample.check(yard) >= {"2.1/subagent/1.1", "3.1"}
    assert files_in(sample.out).items() >= {("serve.txt", "once\n"), ("lead.txt", "once\n")}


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
    assert follow(spawn([sys.executable, "-c", DIES_IN_A_WRITE, name, *sample.words(verb)]), sample)
    assert sample.finish(yard) == unknown


def test_a_kill_while_delivering_into_the_users_workspace_makes_no_second_copy(rig, yard, spawn):
    rig.skill("maker")
    (work := rig.folder / "work").mkdir()
    line = 'cd "$SKILL_DIR"; echo a > a.txt; echo b > b.txt'
    words = ["exec", "maker", "--skills-dir", rig.skills, "--workspace", work, "--shell", line]
    assert spawn([sys.executable, "-c", DIES_IN_A_WRITE, "b.txt", *words]).wait() == -signal.SIGKILL
    result = yard.runs.resume(yard.runs.list()[0].run_id)
    assert [each.path for each in result.artifacts] == ["maker/a.txt", "maker/b.txt"]
    assert files_in(work) == {"maker/a.txt": "a\n", "maker/b.txt": "b\n"}
