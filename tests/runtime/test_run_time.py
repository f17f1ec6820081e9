"""`run_seconds` counts time at work, over resumes, whatever the wall clock does."""

import time

import pytest

from tests.support.model_server import call

WRITE = call("write_file", path="a.txt", text="a")


def approved(rig, *replies, seconds):
    waiting = rig.run(
        *replies, settings={"ask": ["write_file"], "limits": {"run_seconds": seconds}}
    )
    with rig.yard() as yard:
        return yard.runs.approve(waiting.run_id)


def jumping(monkeypatch, hours, reply):
    def jump(_):
        real = time.time_ns
        monkeypatch.setattr(time, "time_ns", lambda: real() + hours * 3600 * 10**9)
        return reply

    return jump


def slowly(reply):
    return lambda _: time.sleep(1.1) or reply


@pytest.mark.embedded
def test_a_clock_that_jumps_ahead_does_not_time_a_run_out(rig, monkeypatch):
    assert approved(rig, jumping(monkeypatch, 1, WRITE), seconds=60).status == "completed"


@pytest.mark.embedded
def test_the_limit_holds_over_a_resume_though_the_clock_went_back(rig, monkeypatch):
    back = jumping(monkeypatch, -1, call("list_files"))
    result = approved(rig, back, slowly(WRITE), slowly(call("list_files")), seconds=2)
    assert result.error.reason == "run_seconds"
