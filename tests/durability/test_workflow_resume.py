"""A workflow cut short by a fault at each append, or by SIGKILL (see KILL_MOMENTS, KILL_SEED)."""

import json
import os
import random
import sys
from itertools import count
from pathlib import Path

import pytest

from skillyard.core.fs.faults import StorageFault
from tests.durability import workflow_sample
from tests.durability.test_appends import newest
from tests.durability.test_kills import KILLS_A_RUN, MOMENTS, SEED, follow
from tests.durability.workflow_sample import Sample, host

EVENTS_A_RUN = 55


@pytest.fixture
def settings(rig):
    return rig.settings | {"base_url": rig.server.url, "skill_dirs": [str(rig.skills)]}


@pytest.fixture
def yard(settings):
    with host(**settings) as yard:
        yield yard


@pytest.mark.slow
def test_a_workflow_resumes_after_a_fault_at_any_append(rig, yard, appends):
    """Before its commit. Set FAULT_COMMITS=1 for a fault after it."""
    known, doubted = set(), set()
    for number in count(1):
        sample = Sample(rig)
        appends.arm(number, commits="FAULT_COMMITS" in os.environ)
        try:
            sample.finish(yard)
        except StorageFault:
            sample.run_id = newest(yard, known)
            doubted |= sample.finish(yard)
            known.add(sample.run_id)
        else:
            break
    assert appends.count == number - 1 > 50  # so no fault was swallowed
    assert doubted == {"fetch a", "fetch bad", "fetch c", "status job"}
    print(f"{appends.count} appends")


@pytest.mark.slow
def test_a_workflow_that_is_killed_at_any_moment_resumes_to_the_same_output(
    rig, yard, settings, spawn, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    program = [sys.executable, "-m", workflow_sample.__name__, json.dumps(settings)]
    chance, kills, runs = random.Random(SEED), 0, 0
    while kills < MOMENTS:
        sample, runs = Sample(rig), runs + 1
        moments = sorted(chance.sample(range(1, EVENTS_A_RUN), min(KILLS_A_RUN, MOMENTS - kills)))
        while moments and not sample.is_over(yard):
            process = spawn([*program, *filter(None, [sample.run_id])])
            if follow(process, sample, moments[0], chance.uniform(0, 0.003)):
                del moments[0]
                kills += not sample.is_over(yard)
        sample.finish(yard)
    print(f"{kills} kills in {runs} runs")
