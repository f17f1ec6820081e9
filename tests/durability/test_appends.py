"""A fault at every append of a run, before its commit and after it."""

import asyncio
from contextlib import suppress
from itertools import count

import pytest

from skillyard import SkillyardError
from skillyard.core.events import Settled
from skillyard.core.fs.faults import StorageFault
from skillyard.storage.append import Lease
from tests.durability.sample import WRITES, Sample, files_in
from tests.support.model_server import say
from tests.support.rig import delivered

both_sides = pytest.mark.parametrize("commits", [False, True], ids=["before", "after"])


def newest(yard, known):
    """A run whose first append failed is found by listing, if it was made at all."""
    return next((run.run_id for run in yard.runs.list(limit=1) if run.run_id not in known), None)


@pytest.mark.slow
@both_sides
def test_a_turn_resumes_after_a_fault_at_any_append(rig, yard, appends, commits):
    known, doubted = set(), []
    for number in count(1):
        sample = Sample(rig, f"out{number}")
        appends.arm(number, commits)
        try:
            sample.finish(yard)
        except StorageFault:
            sample.run_id = newest(yard, known)
            doubted += sample.finish(yard)
            known.add(sample.run_id)
        else:
            break
    assert appends.count == number - 1 > 35  # so no fault was swallowed
    assert set(doubted) == set(WRITES)
    print(f"{appends.count} appends")


@both_sides
@pytest.mark.parametrize("how", ["retry", "result", "fail"])
def test_exec_resumes_or_asks_after_a_fault_at_any_append(rig, yard, appends, commits, how):
    rig.skill("tally", files={"scripts/tally.sh": "echo ran >> log.txt; echo real\n"})
    known, asked = set(), set()
    for number in count(1):
        appends.arm(number, commits)
        with suppress(StorageFault):
            yard.exec("tally", "bash scripts/tally.sh", out=f"out{number}")
            break
        if not (run_id := newest(yard, known)):
            continue
        known.add(run_id)
        types = [event.type for event in yard.runs.events(run_id)]
        result = yard.runs.resume(run_id)
        expected = ("completed", "real\n", 1)
        if types.count("effect.prepared") == 2 and types.count("effect.settled") == 1:
            assert [request.reason for request in result.waiting] == ["outcome_unknown"]
            assert yard.runs.resume(run_id) == result
            ran = int(not commits)  # Nothing is appended between its start and its result.
            asked.add(ran)
            result = yard.runs.resolve(run_id, how, {"exit_code": 0, "stdout": "given"})
            expected = {
                "retry": ("completed", "real\n", ran + 1),
                "result": ("completed", "given", ran),
                "fail": ("failed", "", ran),
            }[how]
            assert any("unknown" in text for text in result.warnings) == (how != "result")
        made = files_in(f"out{number}")
        assert made == delivered(result) and made.keys() <= {"log.txt"}
        assert (result.status, result.stdout, made.get("log.txt", "").count("ran")) == expected
    assert appends.count == number - 1
    assert asked == {int(not commits)}


def test_a_fault_says_how_to_go_on(rig, yard, appends):
    appends.arm(2)
    with pytest.raises(SkillyardError) as caught:
        yard.run("Do it.")
    assert caught.value.fix.endswith(f"skillyard runs resume {yard.runs.list()[0].run_id}")


def test_an_append_under_way_never_lands_after_a_cancelled_runs_end(rig, yard, monkeypatch):
    insert, cancels = Lease.insert, []

    async def slow(lease, run_id, facts, *args, **kwargs):
        if isinstance(facts[-1], Settled):
            cancels.append(asyncio.create_task(yard.runs.acancel(run_id)))
            await asyncio.wait(cancels, timeout=1)  # time for the end to overtake, if it can
        return await insert(lease, run_id, facts, *args, **kwargs)

    async def main():
        result = await yard.arun("Do it.")
        await asyncio.gather(*cancels)
        return result

    monkeypatch.setattr(Lease, "insert", slow)
    rig.server.script(say("Done."))
    types = [event.type for event in yard.runs.events(asyncio.run(main()).run_id)]
    assert types[-2:] == ["effect.settled", "run.ended"]
