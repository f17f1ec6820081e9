"""A lock's file goes with its last holder, and that never lets two hold the lock."""

import fcntl
import os

import pytest

from skillyard.core.fs.locks import is_locked, try_lock
from tests.support.rig import bash


def test_one_who_opened_the_file_just_before_its_removal_does_not_lock_that(tmp_path, monkeypatch):
    path, flock = tmp_path / "lock", fcntl.flock
    holders = [try_lock(path, temporary=True)]

    def overtaken(descriptor, operation):
        monkeypatch.setattr(fcntl, "flock", flock)
        holders.pop().close()
        holders.append(try_lock(path, temporary=True))
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", overtaken)
    assert try_lock(path, temporary=True) is None
    with holders.pop():
        assert is_locked(path)
    assert not is_locked(path) and not path.exists()


def test_a_shared_lock_keeps_its_file_until_the_last_lets_go(tmp_path):
    path = tmp_path / "lock"
    with try_lock(path, shared=True, temporary=True):
        try_lock(path, shared=True, temporary=True).close()
        assert try_lock(path, temporary=True) is None
    assert not path.exists()


@pytest.mark.embedded
def test_runs_leave_no_lock_file(rig, home):
    rig.run(bash("true"), bot="default")
    with rig.yard() as yard:
        yard.runs.cancel(yard.submit("Later.").run_id)
    assert os.listdir(home / "locks") == [] == list(home.glob("*.lock"))
